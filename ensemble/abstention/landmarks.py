"""Landmarks: the centres of small clusters of rows. They stand in for the rows, which an export must not hold."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from almen_runtime.answers.novelty import likeness
from almen_runtime.arrays import Array, unit_rows

LEAST_GROUPS = 5
"""A landmark is the mean of so many independent rows, or more."""
LEAST_GROUPS_A_WORD = 3
"""A place of its vector is 0 unless so many of them fill it, so that no one row's words show."""
_ROWS_A_LANDMARK, _ROUNDS = 8, 3
_OF_A_CLASS = 0.2
"""With a larger share of its groups from one class, a landmark would not be there without that class."""


@dataclass(frozen=True, eq=False)
class Landmarks:
    points: Array
    """Rounded as their file holds them."""
    classes: Array
    """Classes by landmarks: whether the one has a part in the other."""

    @classmethod
    def of(cls, vectors: Array, groups: Array, strata: Array, classes: int, most: int) -> Self | None:
        """By spherical k-means, in which a group weighs as one row. None if there are too few independent rows."""
        vectors, groups = unit_rows(vectors.astype(np.float32)), np.unique(groups, return_inverse=True)[1]
        count = min(most, len(np.unique(groups)) // _ROWS_A_LANDMARK)
        points = vectors[np.random.default_rng(0).permutation(len(vectors))[:count]]
        for _ in range(_ROUNDS):
            if not len(points):
                return None
            nearest = (vectors @ points.T).argmax(axis=1)
            pairs, pair_of_row = np.unique(nearest * len(groups) + groups, return_inverse=True)
            by_group, by_landmark = unit_rows(_sums(pair_of_row) @ vectors), _sums(pairs // len(groups))
            is_shared = by_landmark @ (by_group != 0).astype(np.float32) >= LEAST_GROUPS_A_WORD
            is_kept = by_landmark.sum(axis=1) >= LEAST_GROUPS
            points = unit_rows((by_landmark @ by_group) * is_shared)[is_kept]
        shares, weights = np.zeros((classes, len(is_kept))), 1 / np.bincount(pair_of_row)[pair_of_row]
        np.add.at(shares, (strata, nearest), weights / np.bincount(nearest, weights)[nearest])
        rounded = points.astype(np.float16).astype(np.float32)
        return cls(rounded, shares[:, is_kept] > _OF_A_CLASS) if len(points) else None

    def nearest(self, vectors: Array, strata: Array) -> Array:
        """Two columns: each row's cosine with its nearest landmark, and the same had its class not been known."""
        cosines = likeness(vectors, self.points)
        return np.column_stack([cosines.max(axis=1), np.where(self.classes[strata], 0, cosines).max(axis=1)])


def _sums(numbers: Array) -> csr_array:
    """It adds up the lines that have the same number."""
    return csr_array((np.ones(len(numbers), np.float32), (numbers, np.arange(len(numbers)))))
