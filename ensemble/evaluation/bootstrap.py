"""Scores on resampled rows. All candidates meet the same draws, so their differences are paired."""

import numpy as np
from scipy.sparse import csr_array

from almen_runtime.answers.calibrations import Answers
from almen_runtime.arrays import Array
from ensemble.methods.calibration import Objective

CELLS_AT_ONCE = 2_000_000
"""Draws are scored in blocks of about this many counts, which bounds the memory."""
Z = 1.96
"""The standard errors on either side of a 95% interval."""
_LEAST_DRAWS, _MOST_CELLS = 100, 10**9
"""Where draws are dear, there are fewer different ones."""
INTERVAL_DRAWS = 1000
"""For the percentiles of an interval, each end of which then rests on 25 draws."""
ERROR_DRAWS = 200
"""For a standard error, which so many give to within 5%."""


def resampled_scores(candidates: list[Answers], labels: Array, objective: Objective, draws: int, seed: int) -> Array:
    """Candidates by draws."""
    rows, classes = candidates[0].log_probabilities.shape
    random = np.random.default_rng(seed)
    if own := objective.resampler(candidates, labels):
        affordable = min(draws, max(_LEAST_DRAWS, _MOST_CELLS // max(1, own.cells)))
        drawn = (np.bincount(random.integers(own.rows, size=own.rows), minlength=own.rows) for _ in range(affordable))
        return np.array(list(map(own.scores, drawn)))[np.arange(draws) % affordable].T
    if objective.metric.from_counts is None:
        stack = np.array([answers.log_probabilities.T for answers in candidates])
        picks = (random.integers(rows, size=rows) for _ in range(draws))
        return np.array([objective.metric.scores(stack.take(at, axis=2).swapaxes(1, 2), labels[at]) for at in picks]).T

    predictions = np.array([answers.predictions for answers in candidates])
    tallies = [
        _tally(predictions, predictions == labels, classes),
        _tally(predictions, np.ones(predictions.shape), classes),
        _tally(labels[None], np.ones(rows), classes),
    ]
    block, scores = max(1, CELLS_AT_ONCE // rows), []
    for done in range(0, draws, block):
        count = min(block, draws - done)
        times = np.array([np.bincount(random.integers(rows, size=rows), minlength=rows) for _ in range(count)])
        times = np.ascontiguousarray(times.T, dtype=float)
        counts = ((tally @ times).reshape(-1, classes, count).swapaxes(1, 2) for tally in tallies)
        scores.append(objective.from_counts(*counts))
    return np.concatenate(scores, axis=1)


def _tally(answers: Array, counted: Array, classes: int) -> csr_array:
    """The matrix that turns how often each row was drawn into a count for each candidate and class."""
    candidates, rows = answers.shape
    cells = answers + classes * np.arange(candidates)[:, None]
    places = (cells.ravel(), np.tile(np.arange(rows), candidates))
    return csr_array((counted.ravel().astype(float), places), shape=(candidates * classes, rows))


def interval(scores: Array) -> tuple[float, float]:
    """The 95% percentile interval."""
    low, high = np.percentile(scores, [2.5, 97.5])
    return float(low), float(high)


def expected_interval(
    score: float, draws: Array, rows: int, new_rows: int | None, is_share: bool
) -> tuple[float, float]:
    """Where the score on new rows should fall 95% of the time, given its resampled values on `rows` rows.

    A test set has noise of its own, so the interval is wider for few `new_rows`. None stands for very many.
    """
    widening = 1 + rows / new_rows if new_rows else 1
    variance = float(draws.var()) * widening
    if not is_share:
        return score - Z * variance**0.5, score + Z * variance**0.5
    # Wilson's interval, which has a width even when every dev row is right.
    one_over_rows = widening / rows
    if variance and 0 < score < 1:
        one_over_rows = variance / (score * (1 - score))
    weight = Z**2 * one_over_rows
    middle = score + weight / 2
    half = (weight * score * (1 - score) + weight**2 / 4) ** 0.5
    return max(0.0, (middle - half) / (1 + weight)), min(1.0, (middle + half) / (1 + weight))
