"""The threshold between two classes, as calibrated log-odds. Few dev rows move it little from where it would be."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from almen_runtime.arrays import Array

SHRINKAGE = 300
"""With so many rows of the rarer class, a row counts half by its label and half by its calibrated probability."""
_LARGEST_LOG_ODDS = 10
"""No useful threshold lies beyond, and a few very sure rows would stretch the bins."""
_KERNEL_SHARE, _WIDEST_KERNEL = 0.2, 0.5
"""The curve is smoothed over this share of the log-odds' spread, up to a width at which its peak would shift."""
_BINS = 256
"""Enough for a bin to be narrower than the kernel."""

Scorer = Callable[[Array, Array, Array], Array]
"""From the counts of each class, as `class_counts` has them, to the score."""


def peak_threshold(log_odds: Array, chances: Array, positive: int, score: Scorer) -> float:
    """The peak of the smoothed curve of score against threshold. The raw curve's peak follows single rows.

    `chances` says how far each row counts as positive.
    """
    log_odds = np.clip(log_odds, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
    width = min(_WIDEST_KERNEL, _KERNEL_SHARE * float(log_odds.std())) + 1e-6
    edges = np.linspace(log_odds.min() - 4 * width, log_odds.max() + 4 * width, _BINS + 1)
    is_positive = np.arange(2) == positive
    by_class = (chances if own else 1 - chances for own in is_positive)
    counts = np.array([np.histogram(log_odds, edges, weights=weights)[0] for weights in by_class])
    below = gaussian_filter1d(counts, width / (edges[1] - edges[0]), mode="constant").cumsum(axis=1).T
    actual = below[-1]
    above = actual - below
    right = np.where(is_positive, above, below)
    given = np.where(is_positive, above.sum(axis=1, keepdims=True), below.sum(axis=1, keepdims=True))
    scores = score(right, given, actual)
    peak = np.flatnonzero(scores >= scores.max() - 1e-12)
    return float(edges[1 + peak[len(peak) // 2]])


def shrunk_threshold(log_odds: Array, is_positive: Array, plain: float, positive: int, score: Scorer) -> float:
    """`plain` is the threshold of the model's own answer, which holds unless dev shows well that another is better."""
    rarer, probabilities = min(is_positive.sum(), (~is_positive).sum()), expit(log_odds)
    # The probabilities rest on all the rows, and the labels near a threshold on a few.
    chances = probabilities + rarer / (rarer + SHRINKAGE) * (is_positive - probabilities)
    peak = peak_threshold(log_odds, chances, positive, score)
    step = peak - plain
    return plain + step * step**2 / (step**2 + _variance_at(peak, log_odds, probabilities))


def _variance_at(place: float, log_odds: Array, probabilities: Array) -> float:
    """Of the log-odds that a logistic regression on these rows gives there."""
    information = np.maximum(probabilities * (1 - probabilities), 1e-12)
    centre = np.average(log_odds, weights=information)
    spread = information @ (log_odds - centre) ** 2
    return float(1 / information.sum() + ((place - centre) ** 2 / spread if spread else 0))
