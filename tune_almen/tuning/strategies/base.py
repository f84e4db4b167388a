"""What the pipeline asks of a strategy, in the order in which it asks."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from almen_runtime.command import Notify
from search_spaces.schema import Space
from tune_almen.data.ancestry import Ancestry
from tune_almen.store.run import Run
from tune_almen.store.trials import Trial
from tune_almen.store.writer import RunWriter
from tune_almen.task import Task
from tune_almen.tuning.jobs import QuickJob
from tune_almen.tuning.planning.hardware import Machine
from tune_almen.tuning.planning.plan import Plan, Planner
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.scheduling.estimate import estimate
from tune_almen.tuning.scheduling.proposer import Proposer
from tune_almen.tuning.scheduling.trial_queue import Draw, TrialQueue
from tune_almen.tuning.strategies.quick_jobs import lacking_members


@dataclass(frozen=True)
class Setup:
    space: Space
    """As `Strategy.with_defaults` gave it."""
    planner: Planner
    earlier: Run | None
    """The run that is being continued."""
    began: float
    """When the time budget began, as `time.time` gives it."""
    notify: Notify
    draw: Draw | None
    """From the user's own sampler."""
    ancestry: Ancestry | None = None
    """Of the run that `--from` names."""


class Strategy(Proposer, ABC):
    """Proposes the next work from the records so far. The defaults suit a space that names all that is to be tried."""

    estimate_needs_weights: ClassVar[bool] = True
    every_group_must_train: ClassVar[bool] = True
    """Whether a group that ends without a member fails the search, or only earns a warning."""
    writes_its_grid: ClassVar[bool] = False
    threads_a_trial: ClassVar[int] = 1
    """On CPUs, a further trial runs at once only if each can have so many."""

    @staticmethod
    def with_defaults(space: Space) -> Space:
        """The user's space, with the strategy's own values where it is silent."""
        return space

    @staticmethod
    def default_folds(rows: int) -> int:
        """For a new run with so many rows, and no word on how dev is held out."""
        return 1

    @staticmethod
    def affordable_folds(task: Task, space: Space, machines: list[Machine]) -> int:
        """The same once the machines are known, where that has given a dev split."""
        return 1

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @property
    def is_over(self) -> bool:
        """Whether it is known, without a plan, that the earlier run leaves nothing to do."""
        return False

    def plan(self) -> Plan:
        """The work that is known at the start."""
        return self.setup.planner.plan(self.setup.space)

    def forecast(self) -> Plan:
        """For a dry run: all the work that is expected."""
        return self.plan()

    def record(self) -> dict[str, Any]:
        """Further keys of `run.json`, and of the plan's JSON."""
        return {}

    @abstractmethod
    def queue(self, plan: Plan, recorded: list[Trial]) -> TrialQueue:
        """The plan's trials, among them those that the run has `recorded`."""

    def estimate(self, plan: Plan, queue: TrialQueue) -> float | None:
        """For a dry run: the seconds that the search should take, if that can be told."""
        if plan.problems:
            return None
        self.setup.notify("Timing a few training steps")
        return round(min(estimate(queue, plan.allocation), plan.space.search.time_budget or math.inf), 1)

    def begin(self, plan: Plan, writer: RunWriter) -> list[QuickJob]:
        """Asked once there is a run. Returns the jobs that come before any trial."""
        if not plan.space.search.quick_members:
            return []
        jobs = list(lacking_members(plan.space, self.setup.planner, writer.run))
        writer.update(revisions=dict(self.setup.planner.revisions))
        return jobs

    def needs_workers(self, plan: Plan) -> bool:
        """On one machine, quick members alone are not worth the seconds that Ray takes to start."""
        return bool(plan.groups) or plan.on_cluster

    def budget(self, plan: Plan) -> Budget | None:
        seconds = plan.space.search.time_budget
        return Budget(self.setup.began, seconds, plan.allocation.at_once) if seconds else None

    def most_at_once(self, plan: Plan) -> int:
        """How many trials are worth running at once on a cluster that grows."""
        return plan.allocation.most

    def end(self, queue: TrialQueue) -> None:
        """Told when the workers are done."""

    def save(self, writer: RunWriter, seconds: float) -> None:
        """Asked however the search ends. `seconds` are those of all its commands."""
        writer.update(seconds=seconds)
