"""Fitting an ensemble to numbers: squared error, a straight line for calibration, and prediction intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from almen_runtime.answers.calibrations import Answers, Calibration, Line
from almen_runtime.answers.merges import Merge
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


class NumberObjective(Objective):
    calibration, stacking_loss = Line, SquaredError

    def influences(self, merge: Merge, logits: Array, weights: Array) -> Array:
        """Every method takes the weighted mean of numbers."""
        return weights * logits.std(axis=(1, 2))

    def row_losses(self, answers: Answers, labels: Array) -> Array:
        return (answers.predictions - labels) ** 2

    def calibrate(self, logits: Array, labels: Array) -> Calibration:
        """The interval is a split-conformal one: the quantiles of the residuals, widened for their number."""
        values = logits[:, 0]
        covariance = ((values - values.mean()) * (labels - labels.mean())).mean()
        slope = max(LEAST_SCALE, covariance / values.var()) if np.ptp(values) else 1.0
        bias = float(labels.mean() - slope * values.mean())
        residuals = np.sort(labels - (slope * values + bias))
        tail = max(0, int((len(labels) + 1) * (1 - COVERAGE) / 2 + 1e-9) - 1)
        return Line(1 / float(slope), None, bias, details=(float(residuals[tail]), float(residuals[-1 - tail])))

    def weighing_scores(self, logits: Array, labels: Array) -> Callable[[Array], Array]:
        def scores(weights: Array) -> Array:
            values = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12) @ logits[..., 0]
            found = self.metric.scores((values - values.mean(axis=1, keepdims=True) + labels.mean())[..., None], labels)
            return found if self.metric.higher_is_better else found / (labels.std() or 1)

        return scores

    def resampler(self, candidates: list[Answers], labels: Array) -> Resampler:
        values = np.array([answers.predictions for answers in candidates])[..., None]

        def scores(times: Array) -> Array:
            rows = np.repeat(np.arange(len(labels)), times)
            return self.metric.scores(values[:, rows], labels[rows])

        return Resampler(len(labels), scores, 20 * values.size)
