"""Weights that minimise the log loss of a weighted sum of logits. Calibration and stacking both use it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, solve_triangular
from scipy.optimize import nnls

from almen_runtime.arrays import Array

NO_BOUND = -1e4
"""A lower bound that no useful bias reaches."""
LEAST_PROBABILITY = 1e-15
"""A row's loss is cut off here, so that one sure mistake cannot make a mean infinite."""
_MOST_STEPS, _MOST_HALVINGS = 50, 30
"""Of Newton's method and of its line search. Both are far beyond what it takes, and only make sure that it ends."""
_RIDGE = 1e-9
"""Keeps the Hessian positive definite when two members are the same."""
_TOLERANCE = 1e-3
"""It ends when a step would gain less than this in the loss summed over all rows, which no sample can tell from 0."""


def centred(logits: Array) -> Array:
    """Logits less their row's mean, with zero for absent options, and with rows last, where NumPy is fastest."""
    transposed = np.ascontiguousarray(np.swapaxes(logits, -1, -2))
    present = transposed > -np.inf
    filled = np.where(present, transposed, 0.0)
    means = filled.sum(axis=-2, keepdims=True) / present.sum(axis=-2, keepdims=True)
    return np.where(present, filled - means, 0.0)


def with_bias(features: Array, positive: int | None) -> Array:
    """Append a feature whose weight is added to the positive class's logit, if there is such a class."""
    if positive is None:
        return features
    bias = np.zeros((1, *features.shape[1:]))
    bias[0, positive] = 1
    return np.concatenate([features, bias])


@dataclass(frozen=True, eq=False)
class LogLoss:
    """The log loss summed over rows. Features have the shape (features, classes, rows)."""

    mask: Array
    """The log of how many classes each stands for: zero as a rule, and minus infinity for an absent option."""
    targets: Array
    features = staticmethod(centred)

    @classmethod
    def of(cls, logits: Array, labels: Array) -> Self:
        present = np.ascontiguousarray(-np.inf < logits.T)
        # Platt's smoothing keeps the weights finite when every row is right.
        smoothing = 2 / (len(labels) + 2)
        targets = np.where(present, smoothing / present.sum(axis=0), 0.0)
        targets[labels, np.arange(len(labels))] += 1 - smoothing
        return cls(np.where(present, 0.0, -np.inf), targets)

    def at(self, features: Array, weights: Array) -> tuple[float, Array]:
        """The loss, and the probabilities."""
        scores = (weights @ features.reshape(len(weights), -1)).reshape(self.mask.shape)
        masked = scores + self.mask
        top = masked.max(axis=0)
        odds = np.exp(masked - top)
        total = odds.sum(axis=0)
        return float((np.log(total) + top).sum() - np.vdot(scores, self.targets)), odds / total

    def slopes(self, features: Array, probabilities: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian."""
        flat = features.reshape(len(features), -1)
        weighted = features * probabilities
        means = weighted.sum(axis=1)
        hessian = weighted.reshape(flat.shape) @ flat.T - means @ means.T
        return flat @ (probabilities - self.targets).ravel(), hessian

    def minimise(self, features: Array, start: Array, lower: Array, penalty: Array | None = None) -> Array:
        """Newton's method under lower bounds, with `w @ penalty @ w / 2` added to the loss.

        It takes about 5 passes over the rows where L-BFGS-B takes 30, and one `fit` solves about a thousand of these.
        """
        size = len(start)
        penalty = np.zeros((size, size)) if penalty is None else penalty
        weights = start
        loss, probabilities = self.at(features, weights)
        loss += weights @ penalty @ weights / 2
        for _ in range(_MOST_STEPS):
            gradient, hessian = self.slopes(features, probabilities)
            gradient, hessian = gradient + penalty @ weights, hessian + penalty
            hessian += _RIDGE * (1 + np.trace(hessian)) * np.eye(size)
            root = np.triu(cho_factor(hessian, check_finite=False)[0])
            target = root @ (weights - lower) - solve_triangular(root, gradient, trans="T", check_finite=False)
            step = nnls(root, target, maxiter=30 * size)[0] + lower - weights
            if -gradient @ step < _TOLERANCE:
                return np.maximum(weights + step, lower)
            for length in 0.5 ** np.arange(_MOST_HALVINGS):
                tried = np.maximum(weights + length * step, lower)
                tried_loss, probabilities = self.at(features, tried)
                tried_loss += tried @ penalty @ tried / 2
                if tried_loss < loss:
                    break
            else:
                break
            weights, loss = tried, tried_loss
        return weights
