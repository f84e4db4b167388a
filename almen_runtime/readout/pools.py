"""Pooling the outputs of a long text's passages into one answer for the text."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array

Pooling = Callable[[Array, Array], tuple[Array, Array]]
"""From the passages' outputs and how many passages each text has, to the texts' outputs and their slope in each
passage's. With the slopes, training needs no second definition in torch."""
_LEAST_SQUARES = 1e-12
"""Passages that all agree give their mean."""


def mean(outputs: Array, counts: Array) -> tuple[Array, Array]:
    """Every passage counts alike, which suits the general tone."""
    slopes = np.ones_like(outputs) / np.repeat(counts, counts)[:, None].astype(outputs.dtype)
    return _sums(slopes * outputs, counts), slopes


def log_mean_exp(outputs: Array, counts: Array) -> tuple[Array, Array]:
    """Near the mean where the passages differ little, and near the maximum where one stands out."""
    highest = np.maximum.reduceat(outputs, np.cumsum(counts) - counts)
    powers = np.exp(outputs - np.repeat(highest, counts, axis=0))
    totals = _sums(powers, counts)
    pooled = highest + np.log(totals / counts[:, None].astype(outputs.dtype))
    return pooled, powers / np.repeat(totals, counts, axis=0)


def outlier_mean(outputs: Array, counts: Array) -> tuple[Array, Array]:
    """For numbers, which have a unit and stand out either way. Each counts by its squared distance from the mean."""
    centres, even = mean(outputs.astype(np.float64), counts)
    distances = outputs - np.repeat(centres, counts, axis=0)
    squares = _sums(distances**2, counts)
    shifts = _sums(distances**3, counts) / (squares + _LEAST_SQUARES)
    square, shift = np.repeat(squares, counts, axis=0), np.repeat(shifts, counts, axis=0)
    slopes = even + (3 * (distances**2 - even * square) - 2 * shift * distances) / (square + _LEAST_SQUARES)
    return (centres + shifts).astype(outputs.dtype), slopes.astype(outputs.dtype)


def _sums(values: Array, counts: Array) -> Array:
    return np.add.reduceat(values, np.cumsum(counts) - counts)


class Pool:
    """Which outputs are pooled. In this one none are, since each text is one sequence."""

    def pooled(self, outputs: Array) -> Array:
        return outputs

    def answers(self, counts: Array) -> Array:
        """From how many outputs each row has, to how many are left after pooling."""
        return counts

    def take(self, sequences: Array) -> "Pool":
        """They are all the sequences of some rows."""
        return self

    def joined(self, other: "Pool") -> "Pool":
        return self


@dataclass(frozen=True, eq=False)
class PassagePool(Pool):
    """A text's passages are sequences that follow each other."""

    is_first: Array
    """Whether each sequence is the first passage of its text."""
    pooling: Pooling

    @classmethod
    def of(cls, counts: Array, pooling: Pooling) -> "PassagePool":
        is_first = np.zeros(counts.sum(), bool)
        is_first[np.cumsum(counts) - counts] = True
        return cls(is_first, pooling)

    @property
    def counts(self) -> Array:
        """Of each text's passages."""
        return np.diff(np.flatnonzero(self.is_first), append=len(self.is_first))

    def pooled(self, outputs: Array) -> Array:
        return self.pooling(outputs, self.counts)[0]

    def answers(self, counts: Array) -> Array:
        return _sums(self.is_first.astype(np.int64), counts)

    def take(self, sequences: Array) -> "PassagePool":
        return PassagePool(self.is_first[sequences], self.pooling)

    def joined(self, other: Pool) -> "PassagePool":
        assert isinstance(other, PassagePool)
        return PassagePool(np.append(self.is_first, other.is_first), self.pooling)


NO_POOL = Pool()
