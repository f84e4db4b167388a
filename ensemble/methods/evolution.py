"""ALMEn's weights: SciPy's differential evolution on the dev score of a weighted sum of logits."""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.optimize import OptimizeResult, differential_evolution

from almen_runtime.answers.merges import sum_logits
from almen_runtime.arrays import Array
from ensemble.methods.dominance import undominated_scores
from ensemble.methods.many_classes import ManyClasses
from ensemble.methods.sample import Sample
from tune_almen.metrics import class_counts

PAPER_SETTINGS = {"maxiter": 10_000, "tol": 1e-7}
"""As the ALMEn paper gives them."""
PATIENCE = 30
"""The search ends once this many generations have together gained less than `LEAST_GAIN`."""
LEAST_GAIN = 1e-5
"""Less than one row's worth on any dev set of up to 100,000 rows."""
LEAST_SMOOTH_GAIN = 1e-3
"""The same for ROC AUC and log loss, which go on creeping by far less than their standard error."""
CELLS_AT_ONCE = 1_000_000
"""Candidates are scored in blocks of about this many logits, which bounds the memory and suits the cache."""

Errors = Callable[[Array], Array]
"""From candidates by members, to each candidate's error."""
_LEAST_BLOCK = 30
"""A kind's own scoring reads only a part of the logits, so it takes at least so many candidates at once."""


def evolved_weights(sample: Sample, seed: int) -> Array:
    members = sample.members
    if members == 1:
        return np.ones(1)
    errors = population_errors(sample)
    baselines = np.array([np.full(members, 0.5), np.eye(members)[sample.best_member]])
    least_gain = LEAST_SMOOTH_GAIN if sample.objective.metric.from_counts is None else LEAST_GAIN
    recent: deque[float] = deque(maxlen=PATIENCE + 1)

    def has_stalled(intermediate_result: OptimizeResult) -> bool:
        recent.append(intermediate_result.fun)
        return len(recent) > PATIENCE and recent[0] - recent[-1] < least_gain

    found = differential_evolution(
        lambda population: errors(population.T),
        bounds=[(0, 1)] * members,
        x0=baselines[errors(baselines).argmin()],
        rng=seed,
        vectorized=True,
        updating="deferred",
        polish=False,
        callback=has_stalled,
        **PAPER_SETTINGS,
    )

    if isinstance(sample, ManyClasses) and sample.objective.metric.from_counts is not None:
        return found.x  # There is no threshold, and a temperature changes no answer.

    def final_score(weights: Array) -> float:
        return sample.fitness(sample.merged(sum_logits, weights / weights.sum()))[0]

    # The search saw neither threshold nor temperature, and with those a baseline may be ahead again.
    return max([found.x, *baselines], key=final_score)


def population_errors(sample: Sample) -> Errors:
    cells = sample.logits[0].size
    if own := sample.objective.weighing_scores(sample.logits, sample.labels):
        of_block, cells = own, min(cells, CELLS_AT_ONCE // _LEAST_BLOCK)
    elif sample.objective.metric.from_counts is None:
        of_block = _from_logits(sample)
    elif isinstance(sample, ManyClasses):
        of_block = undominated_scores(sample.logits, sample.undominated, sample.labels, sample.objective, np.float32)
        cells = int(sample.undominated.sum())
    else:
        of_block = counted_scores(sample)
    block = max(1, CELLS_AT_ONCE // cells)

    def errors(population: Array) -> Array:
        scores = np.concatenate([of_block(population[at : at + block]) for at in range(0, len(population), block)])
        # SciPy's tolerance is relative, so it has to see an error and not a negated score.
        return 1 - scores if sample.objective.metric.higher_is_better else scores

    return errors


def _from_logits(sample: Sample) -> Errors:
    # Rows come last in memory, since NumPy is slow to reduce along a short last axis.
    transposed = np.ascontiguousarray(sample.logits.swapaxes(1, 2))
    present = transposed[0] > -np.inf
    filled, mask = np.where(present, transposed, 0.0), np.where(present, 0.0, -np.inf)
    return lambda weights: sample.objective.metric.scores(
        (np.tensordot(weights, filled, axes=1) + mask).swapaxes(1, 2), sample.labels
    )


def counted_scores(sample: Sample) -> Errors:
    """Where all members give one answer, so does every weighting. Those rows are counted once."""
    classes = sample.logits.shape[-1]
    answers = sample.logits.argmax(axis=-1)
    agreed = (answers == answers[0]).all(axis=0)
    actual = np.bincount(sample.labels, minlength=classes)
    settled_right = settled_given = np.zeros(classes, dtype=int)
    if agreed.any():
        settled_right, settled_given, _ = class_counts(answers[0, agreed], sample.labels[agreed], classes)

    logits = sample.logits[:, ~agreed].transpose(2, 0, 1)
    present = logits[:, 0] > -np.inf
    filled = np.where(present[:, None], logits, 0.0)
    leads = np.ascontiguousarray(filled - filled[0], dtype=np.float32)
    mask = np.where(present, 0, -np.inf).astype(np.float32)
    # Sets of rows are kept as bits, which NumPy counts several times as fast as booleans.
    has_label = np.packbits(sample.labels[~agreed] == np.arange(classes)[:, None], axis=1)[:, None]
    all_rows = np.bitwise_or.reduce(has_label)

    def scores(weights: Array) -> Array:
        weights = weights.astype(np.float32)
        answered = np.repeat(all_rows[None], len(weights), axis=1).repeat(classes, axis=0)
        top = mask[0]
        for label in range(1, classes):
            lead = weights @ leads[label]
            if not present[label].all():
                lead += mask[label]
            answered[label] = np.packbits(lead > top, axis=1)
            answered[:label] &= ~answered[label]
            if label < classes - 1:
                top = np.maximum(top, lead)
        right, given = (np.bitwise_count(rows).sum(axis=2, dtype=int).T for rows in (answered & has_label, answered))
        return sample.objective.from_counts(right + settled_right, given + settled_given, actual)

    return scores
