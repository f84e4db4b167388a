"""Sharing a time budget among groups."""

import math
import time

from tune_almen.tuning.jobs import TimeShare, Timing


class Budget:
    """Every group first gets an equal share, to make a member. What is left goes to further trials, in turns.

    Times are as `time.time` gives them, since workers on other nodes keep the deadlines.
    """

    def __init__(self, began: float, seconds: float, at_once: int, *, fits_trials: bool = False) -> None:
        """With `fits_trials`, a trial is shortened to fit its time, where it would otherwise be paused."""
        self.end = began + seconds - min(3, seconds / 10)  # Stopping Ray and Python can take that long.
        self._planned_end = self.end - min(0.04 * seconds, 60)
        self.at_once = at_once
        self.slack = 0.04 * seconds if fits_trials else None
        if fits_trials:  # Ending a little late is better than losing the last model.
            self._planned_end, self.end = self.end, self.end + 0.1 * seconds

    @property
    def seconds_left(self) -> float:
        return self._planned_end - time.time()

    def _usable(self, unscored: list[Timing]) -> float:
        """Seconds from now that are not needed to score other groups' members on test."""
        scoring = [timing.test for timing in unscored]
        return self.seconds_left - max([sum(scoring) / self.at_once, *scoring])

    def allows_another_trial(self, own: Timing | None, unscored: list[Timing]) -> bool:
        needed = 2 * own.load + 10 * own.step + 2 * own.dev + own.test if own else 0
        return self._usable(unscored) > needed

    def share(self, stages: list[int], unscored: list[Timing]) -> TimeShare:
        """`stages` counts the groups without a member. Those of one stage cannot start before the stage ahead ends."""
        waves = sum(math.ceil(groups / self.at_once) for groups in stages)
        return TimeShare(time.time() + self._usable(unscored), max(1, waves), self.slack)
