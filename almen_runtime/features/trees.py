"""Gradient-boosted trees as plain arrays, and their answers."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array

_PLACES_AT_ONCE = 200_000
"""Rows times trees."""


@dataclass(frozen=True, eq=False)
class Trees:
    """The nodes of all trees lie end to end. A leaf is its own child, and any other node comes before its children."""

    roots: Array
    """Rounds by outputs."""
    inputs: Array
    thresholds: Array
    children: Array
    """For each node: where a row goes if its input is at most the threshold, and where it goes otherwise."""
    leaf_values: Array

    def first(self, rounds: int) -> "Trees":
        end = self.roots[rounds, 0] if rounds < len(self.roots) else len(self.inputs)
        nodes = (self.inputs, self.thresholds, self.children, self.leaf_values)
        return Trees(self.roots[:rounds], *(each[:end] for each in nodes))

    def outputs(self, inputs: Array) -> Array:
        step = max(1, _PLACES_AT_ONCE // self.roots.size)
        return np.concatenate([self._summed(inputs[start : start + step]) for start in range(0, len(inputs), step)])

    def _summed(self, inputs: Array) -> Array:
        nodes = np.tile(self.roots.ravel(), len(inputs))
        moving = np.arange(len(nodes))
        while len(moving):
            at = nodes[moving]
            is_above = inputs[moving // self.roots.size, self.inputs[at]] > self.thresholds[at]
            nodes[moving] = self.children[at, is_above.astype(int)]
            moving = moving[nodes[moving] > at]
        return self.leaf_values[nodes].reshape(len(inputs), *self.roots.shape).sum(axis=1)
