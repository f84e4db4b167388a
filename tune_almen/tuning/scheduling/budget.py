"""Sharing a time budget among groups."""

import math
import time

from tune_almen.tuning.jobs import TimeShare, Timing

_STOPPING_SECONDS, _MOST_STOPPING_SHARE = 3, 0.1
"""Stopping Ray and Python can take that long."""
_MARGIN_SHARE, _MOST_MARGIN_SECONDS = 0.04, 60
"""For the error in a trial's forecast of its own time."""
_OVERRUN_SHARE = 0.1
"""A trial that is fitted to its time is stopped only this late, which is better than losing the last model."""


class Budget:
    """Every group first gets an equal share, to make a member. What is left goes to further trials, in turns.

    Times are as `time.time` gives them, since workers on other nodes keep the deadlines.
    """

    def __init__(self, began: float, seconds: float, at_once: int, *, fits_trials: bool = False) -> None:
        """With `fits_trials`, a trial is shortened to fit its time, where it would otherwise be paused."""
        self.at_once, self.fits_trials = at_once, fits_trials
        end = began + seconds - min(_STOPPING_SECONDS, _MOST_STOPPING_SHARE * seconds)
        self.slack = _MARGIN_SHARE * seconds if fits_trials else None
        if fits_trials:
            self.planned_end, self.end = end, end + _OVERRUN_SHARE * seconds
        else:
            self.planned_end, self.end = end - min(_MARGIN_SHARE * seconds, _MOST_MARGIN_SECONDS), end

    def put_off(self, seconds: float) -> None:
        """For work that the budget does not pay for."""
        self.planned_end += seconds
        self.end += seconds

    @property
    def seconds_left(self) -> float:
        return self.planned_end - time.time()

    def _usable(self, unscored: list[Timing]) -> float:
        """Seconds from now that are not needed to score other groups' members on test."""
        scoring = [timing.test for timing in unscored]
        return self.seconds_left - max([sum(scoring) / self.at_once, *scoring])

    def allows_another_trial(self, own: Timing | None, unscored: list[Timing]) -> bool:
        needed = 2 * own.load + 10 * own.step + 2 * own.dev + own.test if own else 0
        return self._usable(unscored) > needed

    def share(self, stages: list[int], unscored: list[Timing]) -> TimeShare:
        """`stages` counts the groups without a member. Those of one stage cannot start before the stage ahead ends."""
        if self.fits_trials:  # The strategy gives a worker one trial at a time, and has chosen its length.
            return TimeShare(self.planned_end, 1, self.slack)
        waves = sum(math.ceil(groups / self.at_once) for groups in stages)
        return TimeShare(time.time() + self._usable(unscored), max(1, waves))
