"""Arithmetic on logits, and on runs of unequal length that lie end to end."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import count

import numpy as np

Array = np.ndarray


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Where each run begins, and the last one ends: [2, 3] gives [0, 2, 5]."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def offsets(counts: np.ndarray) -> np.ndarray:
    """Count from 0 within each run: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def runs(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So many places from each start, end to end."""
    return np.repeat(starts, counts) + offsets(counts)


def run_means(values: Array, counts: Array) -> Array:
    """The mean of each run of lines."""
    return np.add.reduceat(values, np.cumsum(counts) - counts) / counts[:, None].astype(values.dtype)


def unit_rows(vectors: Array) -> Array:
    """Each scaled to a length of 1, unless it is all zeros."""
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


def length_groups(lengths: np.ndarray, cost: Callable[[np.ndarray], np.ndarray], overhead: float) -> list[slice]:
    """Cut ascending `lengths` into the cheapest groups.

    A group costs `overhead`, plus `cost` of its longest length for each of its sequences.
    """
    widths, counts = np.unique(lengths, return_counts=True)
    edges = np.concatenate([[0], np.cumsum(counts)])
    cheapest = np.zeros(len(edges))
    previous = np.zeros(len(edges), dtype=np.int64)
    for end, each in enumerate(cost(widths), start=1):
        totals = cheapest[:end] + (edges[end] - edges[:end]) * each + overhead
        previous[end] = totals.argmin()
        cheapest[end] = totals[previous[end]]
    groups = []
    end = len(widths)
    while end:
        groups.append(slice(int(edges[previous[end]]), int(edges[end])))
        end = previous[end]
    return groups[::-1]


def numbered(keys: Iterable[Hashable]) -> Array:
    """Equal keys get one number, counting from 0 in the order in which they first come."""
    numbers: dict[Hashable, int] = defaultdict(count().__next__)
    return np.fromiter(map(numbers.__getitem__, keys), np.int64)
