"""Following trials from start to end: their records, their curves, and whether each goes on."""

from tune_almen.store.tensorboard_log import TensorBoardLog
from tune_almen.store.trials import Status, Trial
from tune_almen.store.writer import RunWriter
from tune_almen.tuning.jobs import Report
from tune_almen.tuning.planning.groups import Group
from tune_almen.tuning.scheduling.members import GroupMembers
from tune_almen.tuning.scheduling.proposer import Proposer
from tune_almen.tuning.scheduling.pruning import Pruner
from tune_almen.tuning.scheduling.trial_queue import TrialQueue


class TrialRecorder:
    """It writes each decision to the run before a worker acts on it."""

    def __init__(
        self, queue: TrialQueue, writer: RunWriter, members: GroupMembers, proposer: Proposer, *, has_budget: bool
    ) -> None:
        self._proposer = proposer
        self._writer, self._run, self._members, self._has_budget = writer, writer.run, members, has_budget
        self.begun: dict[str, Trial] = {}
        self.newly_ended: list[Trial] = []
        """For the display to take."""
        self._tensorboard = TensorBoardLog(self._run.tensorboard_folder, queue.metric)
        self._next_order = max((trial.order or 0 for trial in queue.all()), default=0) + 1
        self.follow(queue)

    def follow(self, queue: TrialQueue) -> None:
        self._queue = queue
        self._pruners = {group.name: self._pruner(group) for group in queue.groups}

    def _pruner(self, group: Group) -> Pruner:
        return Pruner(group.grid, self._queue.metric, self._queue.rivals(group))

    def begin(self, trial: Trial) -> None:
        if trial.order is None:
            trial.order = self._next_order
            self._next_order += 1
        trial.status, trial.reason = "running", ""
        self.begun[trial.name] = trial
        self._writer.save(trial)
        self._tensorboard.begin(trial)

    def record(self, trial: Trial, report: Report) -> bool:
        """Says whether the trial goes on."""
        if report.total_steps:
            trial.end_at(report.total_steps)
        trial.seconds += report.seconds
        if report.evaluation:
            trial.evaluations.append(report.evaluation)
        self._tensorboard.add(trial, report.step, report.loss, report.learning_rate, report.evaluation)
        trial.step = report.step or trial.step
        outcome = self._outcome(trial, report)
        if outcome is not None:
            self.end(trial, *outcome)
        elif report.evaluation:
            self._writer.save(trial)
        return outcome is None

    def _outcome(self, trial: Trial, report: Report) -> tuple[Status, str] | None:
        if report.failure:
            return "failed", report.failure
        if report.diverged:
            return "diverged", report.diverged
        if report.out_of_time:
            return "pending", "the time budget ran out"
        if report.evaluation is None:
            return None
        reason = self._pruners[trial.group].reason_to_stop(trial)
        if trial.step == trial.total_steps:
            return "completed", ""
        if reason and not self._must_complete(trial):
            return "pruned", reason
        reason = self._proposer.reason_to_stop(trial, self._queue)
        return ("pruned", reason) if reason else None

    def _must_complete(self, trial: Trial) -> bool:
        """A group must end with a fully trained candidate, even if its other trials stayed at chance or diverged."""
        group = self._queue.group(trial.group)
        has_completed = any(other.status == "completed" for other in self._queue.rivals(group))
        if self._queue.unsampled(group) or (has_completed and self._members.has(group)):
            return False
        return all(other.ended for other in self._queue.planned(group) if other is not trial)

    def end(self, trial: Trial, status: Status, reason: str) -> None:
        trial.status, trial.reason = status, reason.replace(str(self._run.folder), "RUN")
        self._writer.save(trial)
        if status == "pending" and self._has_budget:
            self._writer.promote(trial)
        if not trial.can_win:  # Its scores must set no bar for the others.
            self._pruners[trial.group] = self._pruner(self._queue.group(trial.group))
        self._tensorboard.end(trial)
        if trial.ended:
            self.newly_ended.append(trial)

    def interrupt(self, trial: Trial) -> None:
        """An interruption may have come between an evaluation and its decision, so only what is stored counts."""
        stored = self._run.trial(trial.name)
        trial.evaluations, trial.step = stored.evaluations, stored.step
        if stored.ended:
            self.end(trial, stored.status, stored.reason)
        else:
            self.end(trial, "pending", "interrupted")
