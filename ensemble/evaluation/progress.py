"""A few lines on how far cross-validation has come, for a fit that is slow enough to need them."""

import time
from collections.abc import Callable

from almen_runtime.command import Notify
from almen_runtime.wording import duration

QUIET_SECONDS = 3.0
"""Nothing is said before this much time has passed, or when less than this remains."""
LINES = 4
"""At most so many are said, so that they do not bury the result."""


class Progress:
    def __init__(self, rounds: int, notify: Notify, clock: Callable[[], float] = time.monotonic) -> None:
        self._rounds, self._notify, self._clock = rounds, notify, clock
        self._start, self._done, self._due = clock(), 0, 0.0

    def advance(self) -> None:
        self._done += 1
        spent = self._clock() - self._start
        left = spent / self._done * (self._rounds - self._done)
        if self._done >= self._due and min(spent, left) >= QUIET_SECONDS:
            self._due = self._done + self._rounds / LINES
            self._notify(
                f"Cross-validating: round {self._done} of {self._rounds} is done, about {duration(left)} to go."
            )
