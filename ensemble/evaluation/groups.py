"""Rows that are not independent, such as near-duplicates or those of one customer, count as one group."""

import numpy as np

from almen_runtime.arrays import Array


def numbered_groups(groups: Array | None) -> Array | None:
    """A number from 0 for each row, or None if every row stands alone."""
    if groups is None:
        return None
    names, numbers = np.unique(groups, return_inverse=True)
    return None if len(names) == len(groups) else numbers


def effective_count(groups: Array) -> float:
    """Kish's: how many groups of one size would tell as much. A few large ones leave the small ones little say."""
    sizes = np.unique(groups, return_counts=True)[1].astype(float)
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def error_of_mean(values: Array, groups: Array | None) -> float:
    """The cluster-robust standard error. `groups` are numbered from 0."""
    deviations = values - values.mean()
    sums = deviations if groups is None else np.bincount(groups, deviations)
    return float(np.sqrt(sums @ sums) / len(values))
