"""Fitting an ensemble to rows with several labels: a sigmoid for each label, and a threshold for each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array

from almen_runtime.answers.calibrations import Answers, Calibration, Thresholds
from almen_runtime.answers.merges import Merge
from almen_runtime.arrays import Array
from ensemble.methods.calibration import LEAST_SCALE, Objective, Resampler
from ensemble.methods.log_loss import NO_BOUND, LogLoss
from ensemble.methods.shares import influences
from tune_almen.kinds.multi_label import F1_OF_COUNTS, label_counts, macro_f1, row_losses

SHRINKAGE = 20.0
"""A label with this many dev rows gets a threshold halfway between its own best and the one that all share."""
_STEP = 0.125
_EDGES = np.arange(-7, 4.01, _STEP)
"""The thresholds that are tried, as calibrated log-odds."""
_SMOOTHING = 3
"""The kernel's width in steps, about that of the threshold for two classes."""
_MOST_CELLS = 100_000
"""So many cells without their label are plenty for fitting a few weights."""
_STRIDES = (1, 3, 11, 31, 101, 307, 1009)
"""Primes, since those fall on every label alike."""


@dataclass(frozen=True, eq=False)
class BinaryLoss(LogLoss):
    """Over the `cells` of rows by labels. Among very many, a sample of those without the label stands for all such.

    `mask` says how many each stands for.
    """

    cells: Array

    @classmethod
    def of(cls, logits: Array, labels: Array) -> Self:
        flat = labels.ravel()
        stride = next((each for each in _STRIDES if len(flat) <= each * _MOST_CELLS), _STRIDES[-1])
        if stride > 1 and labels.shape[1] % stride == 0:
            stride += 2
        is_taken = flat.copy()
        is_taken[::stride] = True
        cells = np.flatnonzero(is_taken)
        smoothing = 1 / (len(flat) + 2)
        return cls(np.where(flat[cells], 1.0, stride), np.where(flat[cells], 1 - smoothing, smoothing), cells)

    def features(self, logits: Array) -> Array:
        return logits.reshape(len(logits), 1, -1).take(self.cells, axis=2)

    def at(self, features: Array, weights: Array) -> tuple[float, Array]:
        scores = weights @ features[:, 0]
        odds = np.exp(-np.abs(scores))
        losses = np.log1p(odds) + np.maximum(scores, 0) - scores * self.targets
        return float(self.mask @ losses), np.where(scores > 0, 1, odds) / (1 + odds)

    def slopes(self, features: Array, probabilities: Array) -> tuple[Array, Array]:
        flat = features[:, 0]
        curvature = self.mask * probabilities * (1 - probabilities)
        return flat @ (self.mask * (probabilities - self.targets)), (flat * curvature) @ flat.T


class SetObjective(Objective):
    calibration, stacking_loss = Thresholds, BinaryLoss

    @property
    def _f1(self) -> Callable[[Array, Array, Array], Array]:
        """What thresholds are fitted for. Average precision needs none, so there it is the macro F1."""
        return F1_OF_COUNTS.get(self.metric.name, macro_f1)

    @property
    def reads_probabilities(self) -> bool:
        return self.metric.name not in F1_OF_COUNTS

    def score(self, answers: Answers, labels: Array) -> float:
        if self.reads_probabilities:
            return self.metric.score(answers.log_probabilities, labels)
        return float(self._f1(*label_counts(answers.predictions, labels)))

    def influences(self, merge: Merge, logits: Array, weights: Array) -> Array:
        """Each label is a choice between two classes, as it is in the merge."""
        return influences(merge, np.stack([np.zeros_like(logits), logits], axis=-1), weights)

    def row_losses(self, answers: Answers, labels: Array) -> Array:
        return row_losses(answers.log_probabilities, labels)

    def calibrate(self, logits: Array, labels: Array) -> Calibration:
        loss = BinaryLoss.of(logits, labels)
        feature = loss.features(logits[None])
        features = np.concatenate([feature, np.ones_like(feature)])
        scale, bias = loss.minimise(features, np.array([1.0, 0.0]), np.array([LEAST_SCALE, NO_BOUND])).tolist()
        thresholds = self._thresholds(logits * scale + bias, labels)
        return Thresholds(1 / scale, None, bias, details=tuple(thresholds.tolist()))

    def _thresholds(self, log_odds: Array, labels: Array) -> Array:
        """The peaks of smoothed curves of F1 against the threshold. A raw curve's peak follows single rows."""
        width, bins = labels.shape[1], len(_EDGES) + 1
        own_bins = np.ceil((log_odds - _EDGES[0]) / _STEP).clip(0, bins - 1).astype(np.int32)
        places = own_bins + bins * np.arange(width, dtype=np.int32)

        def above(cells: Array) -> Array:
            counts = np.bincount(cells, minlength=bins * width).reshape(width, bins)
            from_the_top = counts[:, :0:-1].cumsum(axis=1)
            return gaussian_filter1d(from_the_top[:, ::-1].astype(float), _SMOOTHING, mode="nearest").T

        right, given, actual = above(places[labels]), above(places.ravel()), labels.sum(axis=0)
        own_f1 = 2 * right / np.maximum(given + actual, 1)
        together = own_f1.sum(axis=1) if self._f1 is macro_f1 else self._f1(right, given, actual)
        # In a micro F1, a label does best where each row that it is given is right at least half as often as that F1.
        gains = own_f1 if self._f1 is macro_f1 else 2 * right - together.max() * given
        shared, trust = _EDGES[_middle_of_peak(together[:, None])], actual / (actual + SHRINKAGE)
        return shared + trust * (_EDGES[_middle_of_peak(gains)] - shared)

    def weighing_scores(self, logits: Array, labels: Array) -> Callable[[Array], Array]:
        """At the plain mean's thresholds. Where all members agree, so does every weighting."""
        mean = self.calibrate(logits.mean(axis=0), labels)
        leads = logits - (np.array(mean.details) - mean.bias) * mean.temperature
        is_given = (leads > 0).all(axis=0)
        rows, columns = np.nonzero((leads > 0).any(axis=0) & ~is_given)
        contested, (right, given, actual) = leads[:, rows, columns].T.astype(np.float32), label_counts(is_given, labels)
        tallies = [
            csr_array((counted.astype(np.float32), (columns, np.arange(len(rows)))), shape=(len(actual), len(rows)))
            for counted in (labels[rows, columns], np.ones(len(rows)))
        ]

        def scores(weights: Array) -> Array:
            wins = (contested @ weights.T.astype(np.float32) > 0).astype(np.float32)
            return self._f1(right + (tallies[0] @ wins).T, given + (tallies[1] @ wins).T, actual)

        return scores

    def resampler(self, candidates: list[Answers], labels: Array) -> Resampler:
        if self.reads_probabilities:
            return _precision_resampler(candidates, labels)
        given = np.hstack([answers.predictions for answers in candidates])
        tallies = [csr_array(each).T for each in (given & np.tile(labels, len(candidates)), given, labels)]

        def scores(times: Array) -> Array:
            right, given, actual = ((each @ times).reshape(-1, labels.shape[1]) for each in tallies)
            return self._f1(right, given, actual)

        return Resampler(len(labels), scores, sum(each.nnz for each in tallies))


def _middle_of_peak(curves: Array) -> Array:
    """For each column. Where a gap parts the rows, a whole stretch of thresholds is as good."""
    is_peak = curves >= curves.max(axis=0) - 1e-9
    return (is_peak.cumsum(axis=0) >= (is_peak.sum(axis=0) + 1) // 2).argmax(axis=0)


def _precision_resampler(candidates: list[Answers], labels: Array) -> Resampler:
    """Each label's rows are ranked once, and a draw only weighs them."""
    orders = [np.argsort(-answers.log_probabilities.T, axis=1).astype(np.int32) for answers in candidates]
    hits = [np.nonzero(np.take_along_axis(labels.T, order, axis=1)) for order in orders]

    is_never_given = candidates[0].log_probabilities.max(axis=0) == -np.inf

    def score(order: Array, columns: Array, ranks: Array, times: Array) -> float:
        drawn = times[order]
        own, totals = drawn[columns, ranks], np.bincount(columns, drawn[columns, ranks], labels.shape[1])
        found = np.cumsum(own) - (np.cumsum(totals) - totals)[columns]
        sums = np.bincount(columns, own * found / np.maximum(drawn.cumsum(axis=1)[columns, ranks], 1), len(totals))
        sums = np.where(is_never_given, 0, sums)
        return float((sums / np.maximum(totals, 1)).sum() / max(1, (totals > 0).sum()))

    def scores(times: Array) -> Array:
        return np.array([score(order, own[0], own[1], times) for order, own in zip(orders, hits, strict=True)])

    return Resampler(len(labels), scores, labels.size * len(candidates))
