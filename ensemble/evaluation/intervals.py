"""95% intervals from resampled scores. They allow for few groups, and have a width even if every row is right."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from almen_runtime.arrays import Array
from ensemble.evaluation.bootstrap import interval
from ensemble.evaluation.groups import effective_count, numbered_groups
from ensemble.methods.calibration import Objective

Z = 1.96
"""The standard errors on either side of a 95% interval."""


@dataclass(frozen=True)
class Intervals:
    """For scores on one set of labelled rows. Their draws come from `resampled_scores`, with the same groups."""

    is_loss: bool
    cases: float
    """How many independent chances the rows give to be wrong."""
    scale: float
    """About what one unforeseen mistake would change in a score of that row alone."""
    groups: float | None = None
    """Their effective count, unless every row stands alone."""

    @classmethod
    def of(cls, objective: Objective, labels: Array, groups: Array | None = None) -> Self:
        """`labels` has one for each line of logits, and `groups` a number for each row."""
        is_loss, cases = not objective.metric.higher_is_better, max(1, objective.cases(labels))
        scale = (float(labels.std()) or 1.0) if is_loss else 1.0
        if (groups := numbered_groups(groups)) is None:
            return cls(is_loss, cases, scale)
        count = effective_count(groups)
        return cls(is_loss, min(cases, count), scale, count)

    def of_score(self, score: float, draws: Array) -> tuple[float, float]:
        """Percentiles run narrow with few groups, and have no width where the draws do not differ."""
        percentiles = interval(draws)
        if self.groups is None and _differ(np.array(percentiles)):
            return percentiles
        return self.of_new_score(score, draws)

    def of_difference(self, difference: float, draws: Array) -> tuple[float, float]:
        """Between two candidates' scores, from the differences of their draws."""
        low, high = interval(draws)
        if not _differ(np.array([low, high])):
            return difference - self._unforeseen(1), difference + self._unforeseen(1)
        if self.groups is None:
            return low, high
        half = self._errors * float(draws.std())
        return difference - half, difference + half

    def of_new_score(
        self, score: float, draws: Array, size_ratio: float = 0.0, doubt: float = 0.0
    ) -> tuple[float, float]:
        """Where the score on new rows should fall.

        Few new rows have noise of their own. `size_ratio` is the count of these rows over theirs, so 0 for very many.
        `doubt` is a further standard error of `score`.
        """
        widening = 1 + size_ratio
        variance = float(draws.var()) * widening + doubt**2 if _differ(draws) else 0.0
        if not self.is_loss and 0 <= draws.min() <= draws.max() <= 1:
            if variance and 0 < score < 1:
                return _wilson(score, self._errors**2 * variance / (score * (1 - score)))
            return _wilson(score, Z**2 * widening / self.cases)
        half = self._errors * variance**0.5 or self._unforeseen(widening)
        if self.is_loss:
            return max(0.0, score - half), score + half
        return max(-1.0, score - half), min(1.0, score + half)

    @property
    def _errors(self) -> float:
        """Student's quantile. The bootstrap's variance is also too small by one group's part."""
        if self.groups is None:
            return Z
        freedom = max(1.0, self.groups - 1)
        return float(stdtrit(freedom, 0.975) * np.sqrt(1 + 1 / freedom))

    def _unforeseen(self, widening: float) -> float:
        """Though all rows agree, a share of new ones may not, which is at most that of Wilson's interval."""
        return self.scale * _wilson(0.0, Z**2 * widening / self.cases)[1]


def _differ(scores: Array) -> bool:
    """By more than rounding."""
    return bool(np.ptp(scores) > 1e-9 * np.abs(scores).max())


def _wilson(share: float, weight: float) -> tuple[float, float]:
    """`weight` is the squared quantile over the number of trials."""
    middle = share + weight / 2
    half = (weight * share * (1 - share) + weight**2 / 4) ** 0.5
    low, high = (middle - half) / (1 + weight), (middle + half) / (1 + weight)
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))
