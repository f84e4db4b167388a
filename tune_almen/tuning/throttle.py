"""Keeping work that grows with a search, such as redrawing a table of all trials, to a fixed share of the time."""

import time
from collections.abc import Callable

_SHARE = 0.01


class Throttle:
    def __init__(self, seconds: float) -> None:
        """At most once in so many seconds, and more rarely if the work is slow."""
        self._seconds, self._due = seconds, 0.0

    def run(self, work: Callable[[], None], *, now: bool = False) -> None:
        if now or time.monotonic() >= self._due:
            began = time.thread_time()
            work()
            self._due = time.monotonic() + max(self._seconds, (time.thread_time() - began) / _SHARE)
