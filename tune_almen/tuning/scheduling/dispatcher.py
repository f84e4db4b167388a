"""Handing out jobs, and taking in their reports."""

import copy
import time
from collections import Counter, deque
from collections.abc import Iterable

from almen_runtime.command import Notify
from almen_runtime.errors import WorkError
from almen_runtime.wording import duration
from tune_almen.store.trials import Trial
from tune_almen.store.writer import RunWriter
from tune_almen.tuning.jobs import GroupJob, Job, NgramJob, QuickJob, Report, Timing, TrainJob
from tune_almen.tuning.planning.allocation import Allocation
from tune_almen.tuning.planning.groups import Group
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.scheduling.gpu_shares import GpuShares
from tune_almen.tuning.scheduling.members import GroupMembers
from tune_almen.tuning.scheduling.proposer import Proposer
from tune_almen.tuning.scheduling.recorder import TrialRecorder
from tune_almen.tuning.scheduling.trial_queue import TrialQueue
from tune_almen.tuning.scheduling.turns import Turns
from tune_almen.tuning.throttle import Throttle

RETRIES = 2
_TABLE_SECONDS = 2.0
_IDLE_SECONDS = 1.0


class Dispatcher:
    def __init__(
        self,
        queue: TrialQueue,
        writer: RunWriter,
        budget: Budget | None,
        notify: Notify,
        allocation: Allocation,
        proposer: Proposer,
        quick_jobs: Iterable[QuickJob],
    ) -> None:
        """The `quick_jobs` come before any trial."""
        self.budget, self.at_once = budget, allocation.at_once
        self.shares = GpuShares(allocation)
        self.live: dict[str, Job] = {}
        self.wanted = 0
        """How many jobs could run now, if there were room."""
        self.members = GroupMembers(writer)
        self.recorder = TrialRecorder(queue, writer, self.members, proposer, has_budget=budget is not None)
        self._turns = Turns(queue, self.members, budget)
        self._writer, self._notify, self._proposer = writer, notify, proposer
        self._waiting = deque(quick_jobs)
        self._has_news = True
        """Whether a job has ended since the proposer last had nothing to offer."""
        self._deaths: Counter[str] = Counter()
        self._halvings: Counter[str] = Counter()
        self._said: set[str] = set()
        self._idle_until = 0.0
        self._table = Throttle(_TABLE_SECONDS)
        self._take(queue)

    def _take(self, queue: TrialQueue) -> None:
        self.queue = self._turns.queue = queue
        self.recorder.follow(queue)
        self._open = list(queue.groups)
        """Those that may still have a job to give."""
        for group in queue.groups:
            self.members.read(group)

    @property
    def timings(self) -> dict[str, Timing]:
        return self._turns.timings

    @property
    def is_out_of_time(self) -> bool:
        """The first n-gram model is never cut off, so that there is a model."""
        if self.budget is None or time.time() <= self.budget.end:
            return False
        has_ngram_job = any(isinstance(job, NgramJob) for job in (*self.live.values(), *self._waiting))
        return not has_ngram_job or bool(self._writer.run.all_members())

    def record_of(self, job: TrainJob) -> Trial:
        return self.recorder.begun[job.name]

    def next_job(self) -> Job | None:
        """None if nothing can start now. If no job is live either, the search is over."""
        if self.live and time.monotonic() < self._idle_until:  # Tune asks at each of its steps.
            return None
        if self.budget:
            self.budget.at_once = self.at_once
        if job := self._next_job():
            self.live[job.name] = job
            self.shares.give(job, self.queue)
        else:
            self._idle_until = time.monotonic() + _IDLE_SECONDS
        return job

    def _next_job(self) -> Job | None:
        if self._waiting:
            return self._waiting.popleft()
        of_groups = [job for job in self.live.values() if isinstance(job, GroupJob)]
        running = Counter(job.group for job in of_groups)
        closing = {job.group for job in of_groups if not isinstance(job, TrainJob)}
        trainable = [g for g in self._open if g.name not in closing and self._turns.may_train(g, running)]
        self.wanted = len(self.live) + sum(map(self.queue.unstarted, trainable))

        busy = {*running, *(group.name for group in trainable)}
        for group in [group for group in self._open if group.name not in busy]:
            if job := self.members.closing_job(group):
                return job
            if not self.queue.unstarted(group):
                self._open.remove(group)

        for group in self._turns.in_order(trainable, running):
            if trial := self.queue.next_trial(group):
                return self._train_job(group, trial, running)
        if trainable:  # They turned out to have no trial left, and so may now await scoring.
            return self._next_job()
        if not self._has_news or (proposal := self._proposer.propose(self.queue)) is None:
            self._has_news = False
            return None
        self._waiting += proposal.jobs
        if proposal.queue is not None:
            self._take(proposal.queue)
        return self._next_job()

    def _train_job(self, group: Group, trial: Trial, running: Counter[str]) -> TrainJob:
        share, backbone = self._turns.share(group, running), group.grid.backbone
        self._turns.taken[group.name] += 1
        self.recorder.begin(trial)
        return TrainJob(
            trial=copy.deepcopy(trial),
            backbone_folder=backbone.folder,
            tokenizer_digest=backbone.tokenizer_digest,
            flops_per_token=backbone.flops_per_token,
            separate=group.grid.separate,
            share=share,
            halvings=self._halvings[backbone.name],
        )

    def _release(self, job: Job) -> None:
        del self.live[job.name]
        self._idle_until, self._has_news = 0.0, True
        if isinstance(job, GroupJob):
            self.members.read(self.queue.group(job.group))

    def on_report(self, job: Job, report: Report) -> bool:
        """Record a report, and say whether the job goes on."""
        self._say_once(report.notes)
        if report.disk_full:
            raise WorkError(
                f"The disk is full: {report.failure}. Free some space at {self._writer.run.folder}, then run the same "
                "command again to continue."
            )
        if report.out_of_memory and (share := self.shares.grow(job)):
            self._notify(f"{job.name} ran out of memory on a shared GPU, and is run again with {share:.0%} of a card.")
            self._try_again(job, "it ran out of memory on a shared GPU")
            return False
        if isinstance(job, TrainJob):
            if report.timing:
                self.timings[job.group] = report.timing
            goes_on = self.recorder.record(self.record_of(job), report)
        elif isinstance(job, QuickJob):
            self._end_quick_job(job, report)
            goes_on = False
        else:
            self.members.record(job, report)
            goes_on = report.goes_on
        if not goes_on:
            self._release(job)
        return goes_on

    def _end_quick_job(self, job: QuickJob, report: Report) -> None:
        metric = self.queue.metric
        for info in [] if report.failure else self._writer.adopt(job.name):
            score = f"dev {metric.title} {metric.show(info.dev_score)}"
            self._notify(f"Quick     {info.name} has {score}, after {duration(report.seconds)}")
        can_do_without = self._proposer.on_quick_job(job, report)
        if report.failure and not can_do_without:
            raise WorkError(f"{job.name} failed: {report.failure}\n{self._writer.run.log_file} has the details.")

    def on_death(self, job: Job, cause: str, out_of_memory: bool) -> None:
        """A worker died. Its job is tried again, from the last checkpoint."""
        self._deaths[job.name] += 1
        if self._deaths[job.name] > RETRIES:
            self.on_report(job, Report(0, failure=f"its worker died {RETRIES + 1} times: {cause}"))
            return
        self._notify(f"Warning: the worker of {job.name} died, and it is tried again: {cause}")
        # The operating system kills for lack of memory without saying so, so a second death is taken for that.
        if isinstance(job, TrainJob) and (out_of_memory or self._deaths[job.name] > 1):
            self._halvings[job.trial.backbone] += 2
        self._try_again(job, "its worker died")

    def _try_again(self, job: Job, cause: str) -> None:
        if isinstance(job, TrainJob):
            self._turns.taken[job.group] -= 1
            self.recorder.end(self.record_of(job), "pending", cause)
        elif isinstance(job, QuickJob):
            self._waiting.append(job)
        self._release(job)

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
                self.recorder.interrupt(self.record_of(job))
                self._release(job)
        self.write_table(now=True)
