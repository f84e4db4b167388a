"""Scores on resampled rows. All candidates meet the same draws, so their differences are paired."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from almen_runtime.answers.calibrations import Answers
from almen_runtime.arrays import Array
from ensemble.evaluation.groups import numbered_groups
from ensemble.methods.calibration import Objective, Resampler

CELLS_AT_ONCE = 2_000_000
"""Draws are scored in blocks of about this many counts, which bounds the memory."""
_LEAST_DRAWS, _MOST_CELLS = 100, 10**9
"""Where draws are dear, there are fewer different ones."""
INTERVAL_DRAWS = 1000
"""For the percentiles of an interval, each end of which then rests on 25 draws."""
ERROR_DRAWS = 200
"""For a standard error, which so many give to within 5%."""


def resampled_scores(
    candidates: list[Answers], labels: Array, objective: Objective, draws: int, seed: int, groups: Array | None = None
) -> Array:
    """Candidates by draws. `groups` has a number for each row, and the rows of a group are drawn together."""
    rows, classes = candidates[0].log_probabilities.shape
    if own := objective.resampler(candidates, labels):
        affordable = _affordable(own, draws)
        scored = [own.scores(times) for times in islice(_times_drawn(own.rows, groups, seed), affordable)]
        return np.array(scored)[np.arange(draws) % affordable].T
    drawn = _times_drawn(rows, groups, seed)
    if objective.metric.from_counts is None:
        stack = np.array([answers.log_probabilities.T for answers in candidates])
        picks = (np.repeat(np.arange(rows), times) for times in islice(drawn, draws))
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
        times = np.ascontiguousarray(np.array(list(islice(drawn, count))).T, dtype=float)
        counts = ((tally @ times).reshape(-1, classes, count).swapaxes(1, 2) for tally in tallies)
        scores.append(objective.from_counts(*counts))
    return np.concatenate(scores, axis=1)


def paired_scores(sides: list[tuple[Objective, Answers, Array]], draws: int, seed: int, groups: Array) -> list[Array]:
    """For candidates on the same rows that each have labels of their own, such as other classes."""
    draws = min(_affordable(objective.resampler([answers], labels), draws) for objective, answers, labels in sides)
    return [resampled_scores([own], labels, objective, draws, seed, groups)[0] for objective, own, labels in sides]


def _affordable(resampler: Resampler | None, draws: int) -> int:
    return draws if resampler is None else min(draws, max(_LEAST_DRAWS, _MOST_CELLS // max(1, resampler.cells)))


def _times_drawn(rows: int, groups: Array | None, seed: int) -> Iterator[Array]:
    """Draw after draw: how often it has each row."""
    random, groups = np.random.default_rng(seed), numbered_groups(groups)
    count = rows if groups is None else int(groups.max()) + 1
    while True:
        times = np.bincount(random.integers(count, size=count), minlength=count)
        yield times if groups is None else times[groups]


def _tally(answers: Array, counted: Array, classes: int) -> csr_array:
    """The matrix that turns how often each row was drawn into a count for each candidate and class."""
    candidates, rows = answers.shape
    cells = answers + classes * np.arange(candidates)[:, None]
    places = (cells.ravel(), np.tile(np.arange(rows), candidates))
    return csr_array((counted.ravel().astype(float), places), shape=(candidates * classes, rows))


def interval(scores: Array) -> tuple[float, float]:
    """The 95% percentile interval. What users see goes through `Intervals`."""
    low, high = np.percentile(scores, [2.5, 97.5])
    return float(low), float(high)
