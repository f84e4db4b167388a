"""What is shown during a search: a line for each trial that ends and, on a terminal or in a notebook, a live table."""

import time
from collections import Counter
from typing import TextIO

from almen_runtime.command import Notify
from almen_runtime.wording import counted, duration
from tune_almen.formatting import TextTable
from tune_almen.store.trials import Trial
from tune_almen.tuning.display.screens import screen_for
from tune_almen.tuning.jobs import GroupJob, QuickJob, RefitJob, ScoreJob, TrainJob
from tune_almen.tuning.scheduling.dispatcher import Dispatcher
from tune_almen.tuning.scheduling.estimate import seconds_left
from tune_almen.tuning.scheduling.trial_queue import TrialQueue
from tune_almen.tuning.throttle import Throttle

_REFRESH_SECONDS = 0.5
_HEARTBEAT_SECONDS = 60.0
_MOST_RUNNING_SHOWN = 8


class LiveView:
    """`terminal` is where the live table is drawn, or None for plain lines alone."""

    def __init__(self, notify: Notify, log: Notify, terminal: TextIO | None) -> None:
        """`log` takes the lines that a notebook's table makes needless."""
        self._notify, self._screen = notify, screen_for(terminal)
        self._announce = log if self._screen and self._screen.stays else notify
        self._began = self._announced = time.monotonic()
        self._drawing, self._estimating = Throttle(_REFRESH_SECONDS), Throttle(0.0)
        self._end: float | None = None
        """When the search is expected to be over."""
        self._queue: TrialQueue | None = None
        self._ended = self._total = 0

    def close(self) -> None:
        """The table makes way for a message, and comes back below it at the next update."""
        if self._screen:
            self._screen.make_way()

    def update(self, dispatcher: Dispatcher, *, now: bool = False) -> None:
        ended, dispatcher.recorder.newly_ended = dispatcher.recorder.newly_ended, []
        lines = [self._outcome(dispatcher, trial) for trial in ended]
        if not lines and time.monotonic() - self._announced >= _HEARTBEAT_SECONDS:
            lines = ["; ".join(self._running(dispatcher))]
        self._ended += len(ended)
        if lines or self._queue is not dispatcher.queue:
            self._estimating.run(lambda: self._estimate(dispatcher), now=self._queue is not dispatcher.queue)
        for line in lines:
            self._announce(f"[{self._progress()}] {line}")
            self._announced = time.monotonic()
        if self._screen:
            self._drawing.run(lambda: self._draw(dispatcher), now=now)

    def _outcome(self, dispatcher: Dispatcher, trial: Trial) -> str:
        metric = dispatcher.queue.metric
        best = trial.best(metric)
        if best is None or not trial.can_win:
            return f"{trial.name} {trial.status}: {trial.reason}"
        return f"{trial.name} {trial.status} at step {trial.step}, best dev {metric.title} {metric.show(best.score)}"

    def _estimate(self, dispatcher: Dispatcher) -> None:
        self._queue = queue = dispatcher.queue
        self._ended = sum(trial.ended for group in queue.groups for trial in queue.planned(group))
        self._total, left = queue.size, seconds_left(queue, dispatcher.timings, dispatcher.at_once)
        if left is not None and dispatcher.budget is not None:
            left = min(left, dispatcher.budget.end - time.time())
        self._end = None if left is None else time.monotonic() + left

    def _progress(self) -> str:
        text = f"{self._ended}/{counted(self._total, 'trial')}, {duration(time.monotonic() - self._began)}"
        left = (self._end or 0) - time.monotonic()
        return f"{text}, about {duration(left)} left" if left >= 1 and self._ended < self._total else text

    def _running(self, dispatcher: Dispatcher) -> list[str]:
        jobs = dispatcher.live.values()
        trials = [dispatcher.record_of(job) for job in jobs if isinstance(job, TrainJob)]
        lines = [f"{trial.name} step {trial.step}/{trial.total_steps}" for trial in trials]
        lines += [f"{job.group} scoring test" for job in jobs if isinstance(job, ScoreJob)]
        lines += [f"{job.group} refitting" for job in jobs if isinstance(job, RefitJob)]
        lines += [f"{job.name} under way" for job in jobs if isinstance(job, QuickJob)]
        more = len(lines) - _MOST_RUNNING_SHOWN
        return lines if more <= 1 else [*lines[:_MOST_RUNNING_SHOWN], f"and {more} more"]

    def _draw(self, dispatcher: Dispatcher) -> None:
        assert self._screen is not None
        self._estimate(dispatcher)
        queue, running = dispatcher.queue, self._running(dispatcher)
        live = {job.group for job in dispatcher.live.values() if isinstance(job, GroupJob)}
        room = max(3, self._screen.height - len(running) - 8)
        shown = set(sorted(queue.groups, key=lambda group: (group.name not in live, queue.is_over(group)))[:room])
        rows = []
        for group in (group for group in queue.groups if group in shown):
            trials = queue.planned(group)
            counts = Counter(trial.status for trial in trials)
            scores = [each.score for trial in queue.of(group) if trial.can_win for each in trial.evaluations]
            best = max(scores, key=lambda score: queue.metric.sign * score, default=None)
            rows.append(
                {
                    "group": group.name,
                    "ended": f"{sum(trial.ended for trial in trials)}/{len(trials) + queue.unsampled(group)}",
                    "pruned": str(counts["pruned"]),
                    "failed": str(counts["diverged"] + counts["failed"]),
                    f"best dev {queue.metric.title}": queue.metric.show(best),
                }
            )
        self._screen.draw(TextTable(self._progress(), rows), running)
