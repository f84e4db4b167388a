"""An automatic search from top to bottom: an n-gram model, a survey, and then one piece after another.

What imports torch is imported late, so that a refusal of the data need not wait for it.
"""

import sys
from dataclasses import asdict
from typing import Any

from search_spaces.schema import Space
from tune_almen.kinds import metric_of
from tune_almen.store.trials import Trial
from tune_almen.store.writer import RunWriter
from tune_almen.task import Task
from tune_almen.tuning.jobs import QuickJob, Report
from tune_almen.tuning.planning.groups import Group
from tune_almen.tuning.planning.hardware import Machine
from tune_almen.tuning.planning.plan import Plan
from tune_almen.tuning.planning.resume import run_record
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.scheduling.proposer import Proposal
from tune_almen.tuning.scheduling.trial_queue import TrialQueue
from tune_almen.tuning.strategies.automatic import defaults
from tune_almen.tuning.strategies.automatic.decisions import with_shared_settings
from tune_almen.tuning.strategies.automatic.state import SearchState
from tune_almen.tuning.strategies.base import Setup, Strategy


class _GrowingQueue(TrialQueue):
    """A further seed keeps the trial that it has had, though its first seed may find a better setting later."""

    def _plan_trials(self, group: Group) -> list[Trial]:
        return list(self.of(group)) if group.reuses_best else super()._plan_trials(group)

    def rivals(self, group: Group) -> list[Trial]:
        """Not the encoder's earlier, shorter trials."""
        return self.planned(group)


class AutomaticSearch(Strategy):
    """A grid that it writes itself, one trial at a time."""

    estimate_needs_weights = False
    every_group_must_train = False
    writes_its_grid = True
    threads_a_trial = defaults.THREADS_A_TRIAL

    @staticmethod
    def with_defaults(space: Space) -> Space:
        return with_shared_settings(space)

    @staticmethod
    def default_folds(rows: int) -> int:
        return defaults.default_folds(rows)

    @staticmethod
    def affordable_folds(task: Task, space: Space, machines: list[Machine]) -> int:
        gpus = sum(each.gpus for each in machines) if space.resources.gpus_per_trial != 0 else 0
        if not gpus or not task.dev_is_held_out or task.folds is not None:
            return 1
        return defaults.affordable_folds(len(task.train) + len(task.dev), space.search.time_budget, gpus)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._state = SearchState(setup)

    @property
    def is_over(self) -> bool:
        return self._state.is_over

    def plan(self) -> Plan:
        return self.setup.planner.plan(self._state.space)

    def forecast(self) -> Plan:
        from tune_almen.tuning.strategies.automatic.dry_run import decide_all

        if not self.is_over:
            decide_all(self._state)
        return self.plan()

    def record(self) -> dict[str, Any]:
        return {"automatic": asdict(self._state.decisions)}

    def queue(self, plan: Plan, recorded: list[Trial]) -> TrialQueue:
        return _GrowingQueue(plan.groups, metric_of(plan.task.info), recorded)

    def estimate(self, plan: Plan, queue: TrialQueue) -> float:
        return 0.0 if self.is_over else self._state.seconds

    def begin(self, plan: Plan, writer: RunWriter) -> list[QuickJob]:
        from tune_almen.tuning.strategies.automatic.chooser import Chooser

        self._state.writer, self._run = writer, writer.run
        self._chooser = Chooser(self._state)
        self._state.store()
        return self._chooser.with_first_piece(super().begin(self.plan(), writer))

    def needs_workers(self, plan: Plan) -> bool:
        return True

    def budget(self, plan: Plan) -> Budget:
        return self._state.budget

    def most_at_once(self, plan: Plan) -> int:
        """It finds work for as many workers as the cluster has at the time."""
        return self.setup.space.resources.max_concurrent or sys.maxsize

    def propose(self, queue: TrialQueue) -> Proposal | None:
        jobs = self._chooser.next_jobs(queue.all())
        if jobs is None:
            return None
        if jobs:
            return Proposal(jobs)
        return Proposal(queue=_GrowingQueue(self._store_plan().groups, queue.metric, queue.all(), retry=False))

    def on_quick_job(self, job: QuickJob, report: Report) -> bool:
        return self._chooser.learn(job, report)

    def reason_to_stop(self, trial: Trial, queue: TrialQueue) -> str | None:
        return self._chooser.reason_to_stop(trial, queue.all())

    def end(self, queue: TrialQueue) -> None:
        self._chooser.conclude(queue.all())
        self._store_plan()

    def save(self, writer: RunWriter, seconds: float) -> None:
        self._state.writer = writer
        self._state.store(seconds=seconds)

    def _store_plan(self) -> Plan:
        plan = self.plan()
        self._state.store(**run_record(plan, self._run.folder, self._run))
        return plan
