"""Trying every point of the grid."""

from tune_almen.kinds import metric_of
from tune_almen.store.trials import Trial
from tune_almen.tuning.planning.plan import Plan
from tune_almen.tuning.scheduling.trial_queue import TrialQueue
from tune_almen.tuning.strategies.base import Strategy


class GridSearch(Strategy):
    def queue(self, plan: Plan, recorded: list[Trial]) -> TrialQueue:
        return TrialQueue(plan.groups, metric_of(plan.task.info), recorded)
