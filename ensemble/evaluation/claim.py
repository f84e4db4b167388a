"""The score to expect on new rows: that of cross-validation, corrected for what it could not repeat in its folds."""

from dataclasses import dataclass, replace

import numpy as np

from almen_runtime.arrays import Array
from ensemble.evaluation.bootstrap import ERROR_DRAWS, resampled_scores
from ensemble.evaluation.intervals import Intervals
from ensemble.evaluation.luck import luck_of_the_best
from ensemble.evaluation.selection import Validated
from ensemble.methods.sample import Sample
from tune_almen.metrics import Metric

_DOUBT = 0.5
"""The standard error of a correction, as a share of it."""


@dataclass(frozen=True)
class History:
    """What happened to a member, in the metric of its search."""

    metric: Metric
    rivals: tuple[float, ...] = ()
    """The dev scores of the evaluations from which it was picked, its own among them."""
    refit_gain: float = 0.0
    """What it is expected to have gained by learning from the dev rows too."""


@dataclass(frozen=True)
class Claim:
    score: float
    interval: tuple[float, float]
    luck: float
    refit_gain: float
    """`score` is the cross-validated one, made worse by `luck` and better by this. Neither is negative."""


def claim(dev: Sample, chosen: Validated, histories: dict[int, History], size_ratio: float, seed: int) -> Claim:
    """`histories` are by member, and `size_ratio` is as `Intervals.of_new_score` takes it."""
    objective, metric = dev.objective, dev.objective.metric
    draws = resampled_scores(chosen.held_out, dev.labels, objective, ERROR_DRAWS, seed, dev.groups).mean(axis=0)
    shares = chosen.rule.combiner.shares(objective, dev.logits, chosen.rule.weights)
    used = {member: history for member, history in histories.items() if shares[member]}
    luck = float(draws.std() * sum(shares[member] * _luck(dev, member, each, seed) for member, each in used.items()))
    gain = 0.0
    # A search scores with no threshold, and much of what more rows gain there a threshold has gained already.
    if not objective.fits_threshold and not objective.calibration.moves_answers:
        gain = float(sum(shares[member] * each.refit_gain for member, each in used.items() if each.metric is metric))
    score = _possible(chosen.score + metric.sign * (gain - luck), draws, metric)
    intervals = Intervals.of(objective, dev.labels, dev.groups)
    interval = intervals.of_new_score(score, draws, size_ratio, doubt=_DOUBT * float(np.hypot(luck, gain)))
    return Claim(score, interval, luck, gain)


def _luck(dev: Sample, member: int, history: History, seed: int) -> float:
    """In standard errors, which carry over to another metric and to a fitted threshold."""
    if len(history.rivals) < 2:
        return 0.0
    objective = replace(dev.objective, metric=history.metric)
    answers = objective.calibration().answers(dev.logits[member])
    error = float(resampled_scores([answers], dev.labels, objective, ERROR_DRAWS, seed, dev.groups).std())
    return luck_of_the_best(history.metric.sign * np.array(history.rivals), error, seed)


def _possible(score: float, draws: Array, metric: Metric) -> float:
    if not metric.higher_is_better:
        return max(0.0, score)
    return float(np.clip(score, 0 if draws.min() >= 0 else -1, 1))
