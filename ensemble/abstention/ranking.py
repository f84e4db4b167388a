"""Some dev rows in the order in which a rule would answer them, and what each threshold would give."""

import numpy as np

from almen_runtime.answers.abstention import AbstentionRule
from almen_runtime.answers.calibrations import Answers
from almen_runtime.arrays import Array
from ensemble.abstention.held_out import HeldOut
from ensemble.evaluation.binomial import passing, running_effective_counts
from ensemble.kinds import ensemble_kind

_MOST_THRESHOLDS = 1000
_MARGIN = 0.01
"""Under the lowest score. A threshold lies between two scores, so that rounding decides no row."""


class Ranking:
    """Each array has a value for each of the `thresholds`, from the strictest down. No label has a say in those."""

    def __init__(self, dev: HeldOut, rule: AbstentionRule, is_used: Array) -> None:
        self._dev, self._rule, self._kind, self._rows = dev, rule, ensemble_kind(dev.task), is_used.sum()
        scores = rule.row_scores(self._kind, dev.task, dev.answers)[dev.claims.rows]
        kept = np.flatnonzero(is_used[dev.claims.rows] & np.isfinite(scores))
        self._order = kept[np.argsort(-scores[kept], kind="stable")]
        ranked = scores[self._order]
        following = np.append(ranked[1:], ranked[-1:] - 2 * _MARGIN)
        ends = np.flatnonzero(following < ranked)
        self._ends = ends[np.linspace(0, len(ends) - 1, min(len(ends), _MOST_THRESHOLDS)).round().astype(int)]
        self.thresholds, self.counts = (ranked + following)[self._ends] / 2, self._ends + 1
        self.precisions, self.expected = self._means(dev.is_right), self._means(dev.claims.chances)
        """By the labels, and by the calibrated probabilities."""

    def _means(self, of_claims: Array) -> Array:
        return np.cumsum(of_claims[self._order], dtype=float)[self._ends] / self.counts

    def passing(self, target: float) -> Array:
        """The places of the thresholds that are shown to keep this precision."""
        if not len(self.counts):
            return self.counts
        counts = running_effective_counts(self._dev.groups[self._dev.claims.rows[self._order]])[self._ends]
        return np.flatnonzero(passing(self.precisions, self.expected, counts, target))

    def diluted(self, precisions: Array, outside: Answers, share: float) -> Array:
        """If this share of all rows were like those `outside`, on which every claim is wrong."""
        scores = self._rule.row_scores(self._kind, self._dev.task, outside)
        ascending = np.sort(scores[self._kind.claims(outside).rows])
        wrong = share * (len(ascending) - np.searchsorted(ascending, self.thresholds)) / len(scores)
        given = (1 - share) * self.counts / self._rows
        return precisions * given / (given + wrong)
