"""Drawing each setting when its trial is due, from what the trials before it scored."""

from tune_almen.kinds import metric_of
from tune_almen.store.trials import Trial
from tune_almen.tuning.planning.groups import Group
from tune_almen.tuning.planning.plan import Plan
from tune_almen.tuning.planning.trial_data import TrialConfig
from tune_almen.tuning.scheduling.trial_queue import TrialQueue
from tune_almen.tuning.strategies.base import Strategy


class OptunaSearch(Strategy):
    def queue(self, plan: Plan, recorded: list[Trial]) -> TrialQueue:
        return TrialQueue(plan.groups, metric_of(plan.task.info), recorded, propose=self._propose)

    def _propose(self, queue: TrialQueue, group: Group) -> TrialConfig | None:
        if self.setup.draw:
            return self.setup.draw(group, queue.of(group), queue.metric)
        if not queue.planned(group):  # A good first trial lets ASHA prune more of the others.
            return queue.best_of_earlier_seeds(group) or group.grid.likeliest
        from tune_almen.tuning.strategies.optuna_sampler import draw  # Other searches need not import Optuna.

        return draw(group, queue.of(group), queue.metric)
