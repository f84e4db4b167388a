"""Fitting an ensemble to numbers: squared error, a straight line for calibration, and prediction intervals."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from almen_runtime.answers.calibrations import Answers, Calibration, Line
from almen_runtime.answers.merges import Merge
from almen_runtime.answers.scales import NumberScale
from almen_runtime.arrays import Array
from ensemble.methods.calibration import LEAST_SCALE, Objective, Resampler
from ensemble.methods.log_loss import LogLoss

COVERAGE = 0.9
"""Of a prediction interval. At 95%, each end would rest on two or three rows of a small dev set."""


@dataclass(frozen=True, eq=False)
class SquaredError(LogLoss):
    """In units of about a residual, so that it weighs against the stack's penalty as a log loss does."""

    unit: float = 1.0

    @classmethod
    def of(cls, logits: Array, labels: Array) -> Self:
        unit = float(labels.std()) / 2 or 1.0
        return cls(np.zeros(0), (labels - labels.mean()) / unit, unit)

    def features(self, logits: Array) -> Array:
        return (logits - logits.mean(axis=-2, keepdims=True)).swapaxes(-1, -2) / self.unit

    def at(self, features: Array, weights: Array) -> tuple[float, Array]:
        errors = weights @ features[:, 0] - self.targets
        return float(errors @ errors) / 2, errors

    def slopes(self, features: Array, probabilities: Array) -> tuple[Array, Array]:
        return features[:, 0] @ probabilities, features[:, 0] @ features[:, 0].T


@dataclass(frozen=True)
class NumberObjective(Objective):
    """Members are weighed and calibrated on the `scale`. The metric takes answers, in the labels' own unit."""

    scale: NumberScale = field(default_factory=NumberScale)
    calibration, stacking_loss = Line, SquaredError

    def targets(self, labels: Array) -> Array:
        return self.scale.logits(labels)

    def influences(self, merge: Merge, logits: Array, weights: Array) -> Array:
        """Every method takes the weighted mean of numbers."""
        return weights * logits.std(axis=(1, 2))

    def row_losses(self, answers: Answers, labels: Array) -> Array:
        return (self.targets(answers.predictions) - self.targets(labels)) ** 2

    def calibrate(self, logits: Array, labels: Array) -> Calibration:
        """The interval is a split-conformal one: the quantiles of the residuals, widened for their number."""
        values, targets = logits[:, 0], self.targets(labels)
        covariance = ((values - values.mean()) * (targets - targets.mean())).mean()
        slope = max(LEAST_SCALE, covariance / values.var()) if np.ptp(values) else 1.0
        bias = float(targets.mean() - slope * values.mean())
        residuals = np.sort(targets - (slope * values + bias))
        tail = max(0, int((len(labels) + 1) * (1 - COVERAGE) / 2 + 1e-9) - 1)
        low, high = float(residuals[tail]), float(residuals[-1 - tail])
        lift = min(high, self._lift(residuals))
        return Line(1 / float(slope), None, bias + lift, details=(low - lift, high - lift, *self.scale.figures))

    def _lift(self, residuals: Array) -> float:
        """Undoing a logarithm gives about the median, which suits MAE. Duan's smearing (1983) makes that the mean."""
        if not self.scale.is_log:
            return 0.0
        if self.metric.name == "mae":
            return float(np.median(residuals))
        return float(np.logaddexp.reduce(residuals) - np.log(len(residuals)))

    def weighing_scores(self, logits: Array, labels: Array) -> Callable[[Array], Array]:
        """On the scale of the logits, where a few large labels don't decide everything."""
        targets = self.targets(labels)

        def scores(weights: Array) -> Array:
            values = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12) @ logits[..., 0]
            centred = values - values.mean(axis=1, keepdims=True) + targets.mean()
            found = self.metric.scores(centred[..., None], targets)
            return found if self.metric.higher_is_better else found / (targets.std() or 1)

        return scores

    def resampler(self, candidates: list[Answers], labels: Array) -> Resampler:
        values = np.array([answers.predictions for answers in candidates])[..., None]

        def scores(times: Array) -> Array:
            rows = np.repeat(np.arange(len(labels)), times)
            return self.metric.scores(values[:, rows], labels[rows])

        return Resampler(len(labels), scores, 20 * values.size)
