"""Choosing the scale of numbers by the likelihood of a model's errors on dev, as Box and Cox (1964) choose a power."""

from collections.abc import Callable
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from almen_runtime.answers.scales import NumberScale
from almen_runtime.arrays import Array
from almen_runtime.errors import InputError

LEAST_SKEW = 0.75
"""Under this, a logarithm would change little. Ratings, and scores that fill their range, stay far below it."""
_SHIFT_QUANTILES = (0.05, 0.25, 0.5)


def scales_for(labels: Array, asked: str = "auto") -> list[NumberScale]:
    """Those worth trying. A shift makes room for zeros, and keeps the smallest labels from standing far out."""
    least, largest = _rounded(labels.min(), ROUND_FLOOR), _rounded(labels.max(), ROUND_CEILING)
    if least < 0:
        if asked == "log":
            raise InputError(f"--scale log takes no negative numbers, and a label is {labels.min():g}. Leave it out.")
        return [NumberScale()]
    skew = ((labels - labels.mean()) ** 3).mean() / (labels.std() or 1) ** 3
    if asked == "plain" or (asked == "auto" and skew < LEAST_SKEW):
        return [NumberScale(least)]
    shifts = {float(f"{each:.1g}") for each in np.quantile(labels[labels > 0], _SHIFT_QUANTILES)}
    if least > 0:
        shifts.add(0.0)
    logs = [NumberScale(least, shift, largest) for shift in sorted(shifts)]
    return logs if asked == "log" else [NumberScale(least), *logs]


def _rounded(label: float, rounding: str) -> float:
    """To two digits, since an export holds the scale and must give no row's label away."""
    return float(Context(prec=2, rounding=rounding).create_decimal(str(label)))


def likeliest(scales: list[NumberScale], labels: Array, guesses_on: Callable[[NumberScale], Array]) -> NumberScale:
    """`guesses_on` gives the logits of one or more models for these labels, which they have not seen."""

    def log_likelihood(scale: NumberScale) -> float:
        targets = scale.logits(labels)
        variance = min(_unexplained(guesses, targets) for guesses in np.atleast_2d(guesses_on(scale)))
        stretch = -targets.mean() if scale.is_log else 0.0  # The mean logarithm of the scale's slope.
        return float(stretch - np.log(max(variance, 1e-300)) / 2)

    best = max(scales, key=log_likelihood)
    # A plain logarithm is simpler to undo, and its answers never reach 0. So a shift has to gain more than by chance.
    unshifted = replace(best, log_shift=0.0)
    if best.log_shift and unshifted in scales and (log_likelihood(best) - log_likelihood(unshifted)) * len(labels) < 2:
        return unshifted
    return best


def _unexplained(guesses: Array, targets: Array) -> float:
    """The variance that is left after the best rising line, which the ensemble fits too."""
    if not np.isfinite(guesses).all() or not np.ptp(guesses) or not np.ptp(targets):
        return float(targets.var())
    return float(targets.var() * (1 - max(0.0, np.corrcoef(guesses, targets)[0, 1]) ** 2))
