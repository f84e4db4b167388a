"""A stratified sampled softmax: the log loss over many classes, from a few of each row's.

A row keeps its label and its likeliest classes. The others are cut by rank into bands, and the middle class of a band
stands in for all of it. One lump for the rest would not do, since its share moves with the weights and the temperature.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from almen_runtime.arrays import Array, log_softmax
from ensemble.methods.calibration import LEAST_SCALE
from ensemble.methods.log_loss import LEAST_PROBABILITY, LogLoss, centred

KEPT = 16
"""A row's likeliest classes, which hold nearly all of its probability and so are taken exactly."""
BANDS = 8
"""For the rest. With them, a row costs as much as one of 24 classes, however many it has."""
ROWS_TO_START = 250
"""Enough for a rough temperature, from which Newton's method on all rows takes a step or two."""


@dataclass(frozen=True, eq=False)
class SampledClasses:
    """Both arrays are sampled classes by rows. The first of a row is the label."""

    classes: Array
    counts: Array
    """How many classes each stands for, which is none for an option that the row lacks."""

    @classmethod
    def of(cls, logits: Array, labels: Array) -> Self:
        present, rows = logits[0] > -np.inf, np.arange(len(labels))
        rank = np.where(present, _plausibility(logits), -np.inf)
        rank[rows, labels] = np.inf
        order = np.argsort(-rank, axis=1, kind="stable")
        edges = _edges(present.shape[1])[:, None]
        has_label = present[rows, labels]
        # The label takes the first rank even in a row that lacks that option.
        ranked = present.sum(axis=1) + np.where(has_label, 0, 1)
        starts, stops = edges[:-1], np.minimum(edges[1:], ranked)
        counts = np.maximum(stops - starts, 0)
        middles = starts + np.maximum(counts - 1, 0) // 2
        counts[0] = has_label
        return cls(order[rows, middles], counts.astype(float))

    def rows(self, rows: Array) -> "SampledClasses":
        return SampledClasses(self.classes.take(rows, axis=1), self.counts.take(rows, axis=1))

    @cached_property
    def _shares(self) -> Array:
        return self.counts / self.counts.sum(axis=0)

    @cached_property
    def loss(self) -> LogLoss:
        smoothing = 2 / (self.counts.shape[1] + 2)
        targets = smoothing * self._shares
        targets[0] += 1 - smoothing
        with np.errstate(divide="ignore"):
            return LogLoss(np.log(self.counts), targets)

    def features(self, logits: Array) -> Array:
        """As `centred`, for the sampled classes of a stack of logits."""
        _, rows, classes = logits.shape
        present = self.counts > 0
        picked = logits.reshape(len(logits), -1).take(self.classes + classes * np.arange(rows), axis=1)
        filled = np.where(present, picked, 0.0)
        means = (filled * self._shares).sum(axis=1, keepdims=True)
        return np.where(present, filled - means, 0.0)

    def row_losses(self, feature: Array) -> Array:
        return -np.maximum(log_softmax((feature + self.loss.mask).T)[:, 0], np.log(LEAST_PROBABILITY))

    def temperature(self, feature: Array) -> float:
        spread = float(feature.std()) or 1.0
        feature, scale, lower = feature[None] / spread, np.ones(1), np.array([LEAST_SCALE])
        # Newton's first steps are rough anyway, so they are taken on a few rows.
        if (step := feature.shape[-1] // ROWS_TO_START) > 2:
            few = np.arange(0, feature.shape[-1], step)
            scale = self.rows(few).loss.minimise(feature.take(few, axis=2), scale, lower)
        return spread / float(self.loss.minimise(feature, scale, lower)[0])


def _plausibility(logits: Array) -> Array:
    """High for a class that any member favours, or all do. A member's scale has no say."""
    _, rows, classes = logits.shape
    highest, total = np.full((classes, rows), -np.inf), np.zeros((classes, rows))
    for member in map(centred, logits):
        member /= np.maximum(member.std(axis=0), 1e-30)
        highest, total = np.maximum(highest, member), total + member
    return (highest + total / len(logits)).T


def _edges(classes: int) -> Array:
    """The rank at which each band starts, and the end. Bands widen as their classes matter less."""
    if classes <= KEPT + BANDS:
        return np.arange(classes + 1)
    spare = np.geomspace(KEPT, classes - BANDS, BANDS + 1).round().astype(int)
    return np.concatenate([np.arange(KEPT), spare + np.arange(BANDS + 1)])
