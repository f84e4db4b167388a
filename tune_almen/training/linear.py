"""A linear layer on fixed features, fitted to a task's loss: what an n-gram model and a probe learn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from torch import Tensor
from torch.nn import functional

from almen_runtime.arrays import runs
from almen_runtime.readout.encoded import Encoded
from almen_runtime.readout.lines import flat_labels
from almen_runtime.readout.outputs import Outputs, SequenceOutputs
from almen_runtime.readout.pools import NO_POOL, PassagePool, Pool, Pooling
from tune_almen.training.batches import by_row, pooled
from tune_almen.training.checkpoints import os_errors
from tune_almen.training.lbfgs import dot, minimize
from tune_almen.training.losses import LOSSES
from tune_almen.training.targets import Scale

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BIAS_UNIT = 0.3
"""Every row pulls on the bias. In this unit it is about as stiff as the weights, which saves iterations."""
_SPREAD_FLOOR = 0.1
"""This share of the mean spread is added to each feature's, so that one that is almost constant is not blown up."""


@dataclass(frozen=True, eq=False)
class Features:
    values: "np.ndarray | csr_array"
    """float32, with a row for each output."""
    counts: np.ndarray
    """How many outputs each row of the data has."""
    outputs: type[Outputs] = SequenceOutputs
    pool: Pool = NO_POOL
    scaled: int = 0
    """So many of the last columns have a fitting scale already."""

    @classmethod
    def of(cls, values: np.ndarray, data: Encoded) -> Self:
        return cls(values, data.outputs_a_row, type(data.outputs), data.pool)

    def take(self, rows: np.ndarray) -> "Features":
        sequences = runs((np.cumsum(self.counts) - self.counts)[rows], self.counts[rows])
        return Features(self.values[sequences], self.counts[rows], self.outputs, self.pool.take(sequences), self.scaled)

    def pooled_by(self, pooling: Pooling) -> "Features":
        assert isinstance(self.pool, PassagePool)
        return replace(self, pool=replace(self.pool, pooling=pooling))

    def joined(self, other: "Features") -> "Features":
        from scipy.sparse import vstack  # Fine-tuning does without SciPy.

        stack = np.vstack if isinstance(self.values, np.ndarray) else partial(vstack, format="csr")
        values, counts = stack([self.values, other.values]), np.append(self.counts, other.counts)
        return Features(values, counts, self.outputs, self.pool.joined(other.pool), self.scaled)


@dataclass(frozen=True, eq=False)
class Linear:
    weight: np.ndarray
    """float32, features by outputs."""
    bias: np.ndarray

    def save(self, path: Path) -> None:
        with os_errors(path):
            save_file({"weight": np.ascontiguousarray(self.weight), "bias": self.bias}, path)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**load_file(path))

    def logits(self, features: Features) -> np.ndarray:
        """As `Scorer.logits` gives them."""
        outputs = features.pool.pooled(features.values @ self.weight + self.bias)
        return features.outputs.logits(outputs, features.pool.answers(features.counts))


class LinearProblem:
    """Minimises the loss summed over rows, plus `penalty / 2` times the squared weights.

    Dense features are centred and scaled to a mean length of 1 first, so that a penalty means the same for any encoder.
    """

    def __init__(
        self, features: Features, labels: np.ndarray, outputs: int, loss: str, stiffnesses: np.ndarray | None = None
    ) -> None:
        """`stiffnesses` multiply the penalty of the last columns."""
        self._units, self._loss = Scale.of(labels, loss), LOSSES[loss]
        self._labels = torch.tensor(self._units.standardized(flat_labels(labels)))
        self._pool, self._options = features.pool, features.outputs.in_a_line(features.pool.answers(features.counts))
        values, width = features.values, features.values.shape[1]
        self._centre, self._scale = np.zeros(width, np.float32), np.ones(width, np.float32)
        if stiffnesses is not None:
            self._scale[-len(stiffnesses) :] = stiffnesses**0.5
        if isinstance(values, np.ndarray):
            spread = values[:, : width - features.scaled].std(axis=0)
            self._centre = values.mean(axis=0)
            self._scale[: len(spread)] = (spread + _SPREAD_FLOOR * spread.mean() + 1e-12) * len(spread) ** 0.5
            values = (values - self._centre) / self._scale
        elif stiffnesses is not None:
            values = values.multiply(1 / self._scale)
        self._times, self._transposed_times = _product(values), _product(values.T)
        self._solution = torch.zeros(width + 1, outputs)
        """The weights, and then the bias."""
        if self._loss.first_bias is not None:
            self._solution[-1] = torch.from_numpy(self._loss.first_bias(labels) / _BIAS_UNIT)

    def solve(self, penalty: float, iterations: int = 30, start: Linear | None = None) -> Linear:
        """Without a `start` it goes on from its last solution, so a path of falling penalties is cheap."""
        centre, spread = self._units.centre, self._units.spread
        if start is not None:
            start = Linear(start.weight / spread, (start.bias - centre) / spread)
            rescaled = [start.weight * self._scale[:, None], (start.bias + self._centre @ start.weight) / _BIAS_UNIT]
            self._solution = torch.from_numpy(np.vstack(rescaled))
        self._solution = minimize(partial(self._loss_and_gradient, penalty), self._solution, iterations)
        weight = self._solution[:-1].numpy() / self._scale[:, None]
        bias = _BIAS_UNIT * self._solution[-1].numpy() - self._centre @ weight
        return Linear(spread * weight, centre + spread * bias)

    def _loss_and_gradient(self, penalty: float, solution: Tensor) -> tuple[float, Tensor]:
        weight, gradient = solution[:-1], torch.empty_like(solution)
        with torch.enable_grad():
            scores = (self._times(weight) + _BIAS_UNIT * solution[-1]).requires_grad_()
            loss = self._loss.of_rows(by_row(pooled(scores, self._pool), self._options), self._labels).sum()
            (slopes,) = torch.autograd.grad(loss, scores)
        torch.add(self._transposed_times(slopes), weight, alpha=penalty, out=gradient[:-1])
        gradient[-1] = _BIAS_UNIT * slopes.sum(dim=0)
        return loss.item() + penalty / 2 * dot(weight, weight), gradient


def _product(values: "np.ndarray | csr_array") -> Callable[[Tensor], Tensor]:
    """Multiplies by `values`. For sparse ones, an embedding bag is several times as fast as a sparse product."""
    if isinstance(values, np.ndarray):
        return torch.from_numpy(values).matmul
    rows = values.tocsr()
    columns, starts, entries = map(torch.from_numpy, (rows.indices, rows.indptr[:-1], rows.data))
    return lambda dense: functional.embedding_bag(columns, dense, starts, mode="sum", per_sample_weights=entries)
