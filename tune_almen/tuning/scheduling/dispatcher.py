"""The driver's decisions: which job runs next, and what follows from each report."""

import copy
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from almen_runtime.command import Notify
from almen_runtime.errors import WorkError
from tune_almen.store.tensorboard_log import TensorBoardLog
from tune_almen.store.trials import Status, Trial
from tune_almen.store.writer import RunWriter
from tune_almen.tuning.jobs import Job, RefitJob, Report, ScoreJob, Timing, TrainJob
from tune_almen.tuning.planning.groups import Group
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.scheduling.pruning import Pruner
from tune_almen.tuning.scheduling.trial_queue import TrialQueue
from tune_almen.tuning.throttle import Throttle

RETRIES = 2
_TABLE_SECONDS = 2.0
_IDLE_SECONDS = 1.0

More = Callable[[TrialQueue, dict[str, Timing], int], TrialQueue | None]
"""Asked when all is done, with each group's timing and how many jobs can run at once. It gives a queue with further
trials, or None to end."""


class Dispatcher:
    """It writes each decision to the run before a worker acts on it."""

    def __init__(
        self,
        queue: TrialQueue,
        writer: RunWriter,
        folders: dict[str, Path],
        budget: Budget | None,
        notify: Notify,
        at_once: int,
        more: More | None = None,
    ) -> None:
        self.budget, self._more, self.at_once = budget, more, at_once
        self.live: dict[str, Job] = {}
        self.wanted = 0
        """How many jobs could run now, if there were room."""
        self.newly_ended: list[Trial] = []
        """For the display to take."""
        self.timings: dict[str, Timing] = {}
        """The latest of each group."""
        self.unscorable: dict[str, str] = {}
        """Groups whose member could not be scored on test or refitted, with the cause."""
        self._writer, self._run, self._folders, self._notify = writer, writer.run, folders, notify
        self._take(queue)
        self._tensorboard = TensorBoardLog(self._run.tensorboard_folder, queue.metric)
        self._trials: dict[str, Trial] = {}
        self._turns: Counter[str] = Counter()
        self._deaths: Counter[str] = Counter()
        self._halvings: Counter[str] = Counter()
        self._said: set[str] = set()
        self._idle_until = 0.0
        self._table = Throttle(_TABLE_SECONDS)
        self._next_order = max((trial.order or 0 for trial in queue.all()), default=0) + 1

    def _take(self, queue: TrialQueue) -> None:
        self.queue = queue
        self._groups = {group.name: group for group in queue.groups}
        self._pruners = {name: Pruner(g.grid, queue.metric, queue.of(g)) for name, g in self._groups.items()}
        self._open = list(queue.groups)
        """Those that may still have a job to give."""
        self._with_member: set[str] = set()
        self._awaiting_closing: set[str] = set()
        for group in queue.groups:
            self._look_at_member(group)

    def _look_at_member(self, group: Group) -> None:
        """A member changes only when a job of its group ends, so it is read then and not for each decision."""
        self._awaiting_closing.discard(group.name)
        if (member := self._run.member(group.name)) is not None:
            self._with_member.add(group.name)
            if not member.has_logits("test") or (group.grid.search.refit and self._run.refit_of(member) is None):
                self._awaiting_closing.add(group.name)

    def record_of(self, job: TrainJob) -> Trial:
        return self._trials[job.name]

    def next_job(self) -> Job | None:
        """None if nothing can start now. If no job is live either, the search is over."""
        if self.live and time.monotonic() < self._idle_until:  # Tune asks at each of its steps.
            return None
        if self.budget:
            self.budget.at_once = self.at_once
        if (job := self._next_job()) is None:
            self._idle_until = time.monotonic() + _IDLE_SECONDS
        return job

    def _next_job(self) -> Job | None:
        running = Counter(job.group for job in self.live.values())
        scoring = {job.group for job in self.live.values() if not isinstance(job, TrainJob)}
        trainable = [group for group in self._open if group.name not in scoring and self._may_train(group)]
        self.wanted = len(self.live) + sum(map(self.queue.unstarted, trainable))
        busy = {*running, *(group.name for group in trainable)}
        for group in [group for group in self._open if group.name not in busy]:
            if job := self._closing_job(group):
                return self._launch(job)
            if not self.queue.unstarted(group):
                self._open.remove(group)
        if self.budget:
            trainable.sort(key=self._place_in_turn)
        else:  # Seed by seed, so that later ones learn the order; dear backbones first, so that workers end together.
            trainable.sort(key=lambda g: (g.seed_index, running[g.name], -g.grid.backbone.flops_per_token))
        for group in trainable:
            if trial := self.queue.next_trial(group):
                return self._launch(self._train_job(group, trial))
        # A group that turned out to have nothing left may now await scoring.
        more = self._more if not trainable and not self.live else None
        if more and (longer := more(self.queue, self.timings, self.at_once)):
            self._take(longer)
        elif not trainable:
            return None
        return self._next_job()

    def _place_in_turn(self, group: Group) -> tuple[int, ...]:
        """The turns go on across commands. Cheap backbones go first, so that the time they leave goes to dear ones."""
        ended = sum(trial.ended for trial in self.queue.planned(group))
        return (
            self._has_member(group),
            self._turns[group.name],
            ended,
            group.seed_index,
            group.grid.backbone.flops_per_token,
        )

    def _has_member(self, group: Group) -> bool:
        return group.name in self._with_member

    def _closing_job(self, group: Group) -> Job | None:
        """What is left to do for the member of a group that trains no more."""
        member = self._run.member(group.name) if self._has_member(group) else None
        backbone, search = group.grid.backbone, group.grid.search
        if member is None or group.name in self.unscorable:
            return None
        if "test" in group.grid.data.ids and not member.has_logits("test"):
            return ScoreJob(group.name, backbone.tokenizer_digest)
        refit = self._run.refit_of(member)
        if search.refit and refit is None:
            return RefitJob(group.name, backbone.tokenizer_digest, self._folders[backbone.name])
        if not search.keep_weights:
            for each in filter(None, (member, refit)):
                self._writer.drop_weights(each)
        return None

    def _may_train(self, group: Group) -> bool:
        if not self.queue.unstarted(group):
            return False
        if group.reuses_best and not self._has_best_setting(self.queue.first_seed(group)):
            return False
        if self.budget is None:
            return True
        if self.budget.slack is not None or not (self._has_member(group) or self._turns[group.name]):
            return time.time() < self.budget.end
        return self.budget.allows_another_trial(self.timings.get(group.name), self._unscored_besides(group))

    def _has_best_setting(self, first_seed: Group) -> bool:
        """Under a budget the other seeds cannot wait for the first one's whole search, or they might get no member."""
        return self.queue.is_over(first_seed) or (self.budget is not None and self._has_member(first_seed))

    def _unscored_besides(self, group: Group) -> list[Timing]:
        others = {*self._awaiting_closing, *(job.group for job in self.live.values())} - {group.name}
        return [self.timings[name] for name in sorted(others) if name in self.timings]

    def _stages_without_member(self, starting: Group) -> list[int]:
        """How many groups without a member can start now, and how many wait for their first seed's."""
        if self._has_member(starting):
            return []
        lacking = [group for group in self.queue.groups if not self._has_member(group)]
        held = sum(group.reuses_best and not self._has_best_setting(self.queue.first_seed(group)) for group in lacking)
        return [len(lacking) - held, held]

    def _train_job(self, group: Group, trial: Trial) -> TrainJob:
        share = (
            self.budget.share(self._stages_without_member(group), self._unscored_besides(group))
            if self.budget
            else None
        )
        if trial.order is None:
            trial.order, self._next_order = self._next_order, self._next_order + 1
        trial.status, trial.reason = "running", ""
        self._trials[trial.name] = trial
        self._turns[group.name] += 1
        self._writer.save(trial)
        self._tensorboard.begin(trial)
        backbone = group.grid.backbone
        return TrainJob(
            trial=copy.deepcopy(trial),
            backbone_folder=self._folders[backbone.name],
            tokenizer_digest=backbone.tokenizer_digest,
            flops_per_token=backbone.flops_per_token,
            separate=group.grid.separate,
            share=share,
            halvings=self._halvings[backbone.name],
        )

    def _launch(self, job: Job) -> Job:
        self.live[job.name] = job
        return job

    def _release(self, job: Job | Trial) -> None:
        del self.live[job.name]
        self._idle_until = 0.0
        self._look_at_member(self._groups[job.group])

    def on_report(self, job: Job, report: Report) -> bool:
        """Record a report, and say whether the job goes on."""
        self._say_once(report.notes)
        if report.disk_full:
            raise WorkError(
                f"The disk is full: {report.failure}. Free some space at {self._run.folder}, then run the same "
                "command again to continue."
            )
        if not isinstance(job, TrainJob):
            if cause := report.failure or report.diverged:
                self.unscorable[job.group] = f"{'scored on test' if isinstance(job, ScoreJob) else 'refitted'}: {cause}"
            elif isinstance(job, RefitJob) and not report.goes_on:
                self._writer.adopt_refit(job.name)
            if not report.goes_on:
                self._release(job)
            return report.goes_on
        trial = self._trials[job.name]
        if report.total_steps:
            trial.end_at(report.total_steps)
        trial.seconds += report.seconds
        if report.timing:
            self.timings[trial.group] = report.timing
        if report.evaluation:
            trial.evaluations.append(report.evaluation)
        self._tensorboard.add(trial, report.step, report.loss, report.learning_rate, report.evaluation)
        trial.step = report.step or trial.step
        outcome = self._outcome(trial, report)
        if outcome is not None:
            self._end(trial, *outcome)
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
        return ("pruned", reason) if reason and not self._must_complete(trial) else None

    def _must_complete(self, trial: Trial) -> bool:
        """A group must end with a fully trained candidate, even if its other trials stayed at chance or diverged."""
        group = self._groups[trial.group]
        has_completed = any(other.status == "completed" for other in self.queue.of(group))
        if self.queue.unsampled(group) or (has_completed and self._has_member(group)):
            return False
        return all(other.ended for other in self.queue.planned(group) if other is not trial)

    def on_death(self, job: Job, cause: str, out_of_memory: bool) -> None:
        """A worker died. Its job is tried again, from the last checkpoint."""
        self._deaths[job.name] += 1
        if self._deaths[job.name] > RETRIES:
            self.on_report(job, Report(0, failure=f"its worker died {RETRIES + 1} times: {cause}"))
            return
        self._notify(f"Warning: the worker of {job.name} died, and it is tried again: {cause}")
        if not isinstance(job, TrainJob):
            self._release(job)
            return
        # The operating system kills for lack of memory without saying so, so a second death is taken for that.
        if out_of_memory or self._deaths[job.name] > 1:
            self._halvings[job.trial.backbone] += 2
        self._turns[job.group] -= 1
        self._end(self._trials[job.name], "pending", "its worker died")

    def _end(self, trial: Trial, status: Status, reason: str) -> None:
        trial.status, trial.reason = status, reason.replace(str(self._run.folder), "RUN")
        self._writer.save(trial)
        if status == "pending" and self.budget:
            self._writer.promote(trial)
        if not trial.can_win:
            group = self._groups[trial.group]
            self._pruners[group.name] = Pruner(group.grid, self.queue.metric, self.queue.of(group))
        self._tensorboard.end(trial)
        self.newly_ended += [trial] * trial.ended
        self._release(trial)

    def _say_once(self, notes: Iterable[str]) -> None:
        for note in notes:
            if note not in self._said:
                self._said.add(note)
                self._notify(note)

    def write_table(self, *, now: bool = False) -> None:
        self._table.run(lambda: self._writer.write_table(self.queue.all()), now=now)

    def close(self) -> None:
        """Leave the records true, however the search ended."""
        for job in list(self.live.values()):
            if isinstance(job, TrainJob):
                # An interruption may have come between an evaluation and its decision, so only the record counts.
                trial, stored = self._trials[job.name], self._run.trial(job.name)
                trial.evaluations, trial.step = stored.evaluations, stored.step
                self._end(trial, *((stored.status, stored.reason) if stored.ended else ("pending", "interrupted")))
        self.write_table(now=True)
