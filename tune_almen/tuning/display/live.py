"""What is shown during a search: a line for each trial that ends and, on a terminal, a live table."""

import time
from collections import Counter
from typing import TextIO

from rich import box
from rich.console import Console, RenderableType
from rich.console import Group as Stack
from rich.live import Live
from rich.table import Table
from rich.text import Text

from tune_almen.command import Notify, duration
from tune_almen.formatting import counted
from tune_almen.store.trials import Trial
from tune_almen.tuning.execution.jobs import RefitJob, ScoreJob
from tune_almen.tuning.scheduling.dispatcher import Dispatcher
from tune_almen.tuning.scheduling.estimate import seconds_left

_REFRESH_SECONDS = 0.5
_HEARTBEAT_SECONDS = 60.0


class LiveView:
    """`terminal` is where the live table is drawn, or None for plain lines alone."""

    def __init__(self, notify: Notify, terminal: TextIO | None, at_once: int) -> None:
        self._notify, self._at_once = notify, at_once
        self._console = Console(file=terminal) if terminal else Console(force_terminal=False)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._began = self._shown = time.monotonic()
        self._announced: set[str] | None = None

    def say(self, message: str) -> None:
        """The table makes way for the message, and comes back below it at the next update."""
        self.close()
        self._notify(message)

    def close(self) -> None:
        self._live.stop()

    def update(self, dispatcher: Dispatcher) -> None:
        since = time.monotonic() - self._shown
        ended = [trial for trial in dispatcher.queue.all() if trial.ended]
        if self._announced is None:
            self._announced = {trial.name for trial in ended}
        lines = [self._outcome(dispatcher, trial) for trial in ended if trial.name not in self._announced]
        self._announced.update(trial.name for trial in ended)
        if not lines and since >= _HEARTBEAT_SECONDS:
            lines = ["; ".join(self._running(dispatcher))]
        for line in lines:
            self.say(f"[{self._progress(dispatcher)}] {line}")
            self._shown = time.monotonic()
        if self._console.is_terminal and (since >= _REFRESH_SECONDS or not self._live.is_started):
            self._live.start()
            self._live.update(self._table(dispatcher), refresh=True)
            self._shown = time.monotonic()

    def _outcome(self, dispatcher: Dispatcher, trial: Trial) -> str:
        metric = dispatcher.queue.metric
        best = trial.best(metric)
        if best is None or not trial.can_win:
            return f"{trial.name} {trial.status}: {trial.reason}"
        return f"{trial.name} {trial.status} at step {trial.step}, best dev {metric.title} {metric.show(best.score)}"

    def _progress(self, dispatcher: Dispatcher) -> str:
        queue = dispatcher.queue
        planned = [trial for group in queue.groups for trial in queue.planned(group)]
        total = len(planned) + sum(map(queue.unsampled, queue.groups))
        left = seconds_left(queue, dispatcher.timings, self._at_once)
        if left is not None and dispatcher.budget is not None:
            left = min(left, dispatcher.budget.end - time.time())
        ended = sum(trial.ended for trial in planned)
        text = f"{ended}/{counted(total, 'trial')}, {duration(time.monotonic() - self._began)}"
        return f"{text}, about {duration(left)} left" if left and left >= 1 else text

    def _running(self, dispatcher: Dispatcher) -> list[str]:
        trials = [trial for trial in dispatcher.queue.all() if trial.status == "running"]
        lines = [f"{trial.name} step {trial.step}/{trial.total_steps}" for trial in trials]
        doing = {ScoreJob: "scoring test", RefitJob: "refitting"}
        return lines + [f"{job.group} {doing[type(job)]}" for job in dispatcher.live.values() if type(job) in doing]

    def _table(self, dispatcher: Dispatcher) -> RenderableType:
        queue, running = dispatcher.queue, self._running(dispatcher)
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        table.add_column("group", overflow="fold")
        for title in ("ended", "pruned", "failed", f"best dev {queue.metric.title}"):
            table.add_column(title, justify="right")
        live = {job.group for job in dispatcher.live.values()}
        room = max(3, self._console.height - len(running) - 8)
        shown = set(sorted(queue.groups, key=lambda group: (group.name not in live, queue.is_over(group)))[:room])
        for group in (group for group in queue.groups if group in shown):
            trials = queue.planned(group)
            counts = Counter(trial.status for trial in trials)
            usable = [trial for trial in queue.of(group) if trial.can_win]
            scores = [each.score for trial in usable for each in trial.evaluations]
            table.add_row(
                Text(group.name),
                f"{sum(trial.ended for trial in trials)}/{len(trials) + queue.unsampled(group)}",
                str(counts["pruned"]),
                str(counts["diverged"] + counts["failed"]),
                queue.metric.show(max(scores, key=lambda score: queue.metric.sign * score, default=None)),
            )
        return Stack(
            table, *(Text(f" {line}") for line in running), Text(f" {self._progress(dispatcher)}", style="bold")
        )
