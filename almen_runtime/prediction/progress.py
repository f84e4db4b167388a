"""How far a prediction has come: a bar on a terminal, and otherwise a plain line now and then."""

import sys
import time

from ..command import Notify, say
from ..wording import duration

SECONDS_BETWEEN_LINES = 15
_BAR = 24


class Progress:
    def __init__(self, total: int, notify: Notify) -> None:
        self._total, self._notify, self._done = total, notify, 0.0
        self._began = self._shown = time.monotonic()
        self._is_bar = notify is say and sys.stderr.isatty()

    def advance(self, rows: float) -> None:
        """With several members, each does a share of a row."""
        self._done, now = self._done + rows, time.monotonic()
        if self._done and now - self._shown > (0.2 if self._is_bar else SECONDS_BETWEEN_LINES):
            left = (now - self._began) * (self._total / self._done - 1)
            self._show(int(self._done), f", about {duration(left)} left")

    def finish(self) -> None:
        self._show(self._total, f" in {duration(time.monotonic() - self._began)}")
        if self._is_bar:
            sys.stderr.write("\n")

    def _show(self, done: int, remark: str) -> None:
        self._shown, line = time.monotonic(), f"{done:,} of {self._total:,} rows{remark}"
        if self._is_bar:
            sys.stderr.write(f"\r[{'#' * (_BAR * done // self._total):<{_BAR}}] {line:<52}")
            sys.stderr.flush()
        else:
            self._notify(line)
