"""A search that starts from an older run: it makes that run's members again, from their weights where it may."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from almen_runtime.errors import InputError
from almen_runtime.wording import counted
from tune_almen.data.stored_rows import write_sides
from tune_almen.store.damage import is_whole
from tune_almen.store.members import PROBE
from tune_almen.store.run import Run
from tune_almen.store.trials import Trial
from tune_almen.store.writer import RunWriter
from tune_almen.tuning.jobs import EncoderJob, QuickJob, TimeShare, Timing
from tune_almen.tuning.planning.groups import Group
from tune_almen.tuning.planning.plan import Plan
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.scheduling.trial_queue import TrialQueue
from tune_almen.tuning.strategies.base import Setup, Strategy
from tune_almen.tuning.strategies.grid_search import GridSearch
from tune_almen.tuning.strategies.old_members import OldMembers
from tune_almen.tuning.strategies.optuna_search import OptunaSearch


class _SharedBudget(Budget):
    """All trials are known at the start, so each is fitted to an equal part of the time that is left."""

    def share(self, stages: list[int], unscored: list[Timing]) -> TimeShare:
        return TimeShare(self.planned_end, max(1, math.ceil(sum(stages) / self.at_once)), self.slack)


class Retraining(Strategy):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert setup.ancestry is not None
        self._rows, self._record = setup.ancestry.rows, setup.ancestry.record
        self._members = OldMembers(self._record, setup.space, setup.planner.task)
        setup.planner.revisions = self._record.revisions | setup.planner.revisions

    @cached_property
    def _old(self) -> Run | None:
        """None if it has been moved or deleted since this run began."""
        with suppress(InputError):
            if (old := Run.open(str(self.setup.space.from_run))).identity == self._record.identity:
                return old
        return None

    def plan(self) -> Plan:
        members = self._members
        plan = self.setup.planner.plan(members.space)
        heirs = [group for group in plan.groups if group.grid.backbone.name in members.trained]
        continued = [group for group in heirs if members.is_continued(group.grid.backbone.name)]
        if self._old is not None:
            for group in continued:
                self._set_start(plan, group, self._old)
        elif continued and not self._is_done(plan):
            raise InputError(
                f"The search still needs the weights of {self.setup.space.from_run}, which is gone. "
                "Give --from the place where that run is now."
            )
        anew = f", and {len(heirs) - len(continued)} trained from the start" if len(continued) < len(heirs) else ""
        self.setup.notify(
            f"From      {self.setup.space.from_run}: {counted(len(continued), 'member')} continued from the old "
            f"weights{anew}"
        )
        return plan

    def _set_start(self, plan: Plan, group: Group, old: Run) -> None:
        from tune_almen.training.folds import fold_folder  # It imports torch.

        backbone = group.grid.backbone
        member = self._members.start_of(backbone.name, group.seed)
        if backbone.weights_digest not in (None, member.weights_digest):
            raise InputError(
                f"The backbone {backbone.name} has other weights than in {old.place}. Restore it, or leave out --from."
            )
        model = (old.member_folder(member.name) / "model").absolute()
        folders = [fold_folder(model, fold) for fold in range(old.folds)] if old.folds > 1 else [model]
        plan.data.starts[backbone.name, group.seed] = folders

    def _is_done(self, plan: Plan) -> bool:
        if (run := self.setup.earlier) is None or not is_whole(run):
            return False
        queue, members = self.queue(plan, run.trials()), run.members(run.trained_kind)
        has_refits = not plan.space.search.refit or all(map(run.refit_of, members))
        return has_refits and all(map(queue.is_over, plan.groups))

    def record(self) -> dict[str, Any]:
        return {"inherited": replace(self._record, keeps_sides=self.setup.planner.task.is_new is not None).to_json()}

    def queue(self, plan: Plan, recorded: list[Trial]) -> TrialQueue:
        """The searcher matters for what the old run has not tried."""
        searching = OptunaSearch if plan.space.search.searcher == "optuna" else GridSearch
        return searching(self.setup).queue(plan, recorded)

    def begin(self, plan: Plan, writer: RunWriter) -> list[QuickJob]:
        write_sides(writer.run.inherited_file, self._rows)
        return list(map(self._with_old_vectors, super().begin(plan, writer)))

    def _with_old_vectors(self, job: QuickJob) -> QuickJob:
        if self._old is None or not isinstance(job, EncoderJob):
            return job
        names = {each.name for each in self._record.members if each.backbone == job.backbone.name}
        probes = [each for each in self._old.members(PROBE) if each.info.name in names]
        return replace(job, old_probe=probes[0].folder.absolute()) if probes else job

    def budget(self, plan: Plan) -> Budget | None:
        seconds = plan.space.search.time_budget
        if seconds and all(group.trial_count == 1 for group in plan.groups):
            return _SharedBudget(self.setup.began, seconds, plan.allocation.at_once, fits_trials=True)
        return super().budget(plan)
