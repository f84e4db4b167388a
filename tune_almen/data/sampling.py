"""Evening out the classes of the train split, by sampling its rows or by weighting the loss."""

import numpy as np

from almen_runtime.errors import InputError

_HARDEST_SHARE = 2 / 3
"""Of the rows that a class keeps. The others are drawn, so that the model still sees what its plain rows are like."""


def sample_rows(
    labels: np.ndarray,
    sampling: str,
    seed: int,
    *,
    under_ratio: float = 1.0,
    over_ratio: float = 1.0,
    hardness: np.ndarray | None = None,
) -> np.ndarray:
    """The rows of one epoch, in ascending order. The seed and `hardness` decide which they are, and never how many.

    "under" and "hard" keep at most `under_ratio` rows of each larger class for each row of the smallest. "over" brings
    each smaller class up to `over_ratio` times the largest, by whole copies and a draw without repeats for the rest.
    """
    if sampling not in ("none", "under", "hard", "over"):
        raise InputError(f"There is no sampling {sampling!r}. Use none, under, hard or over.")
    if sampling == "none":
        return np.arange(len(labels))
    counts = np.bincount(labels)
    counts = counts[counts > 0]
    if sampling == "over":
        sizes = np.where(counts < counts.max(), np.maximum(counts, round(counts.max() * over_ratio)), counts)
    else:
        cap = max(1, round(counts.min() * under_ratio))
        sizes = np.where(counts > counts.min(), np.minimum(counts, cap), counts)
    random, picked = np.random.default_rng(seed), []
    for rows, size in zip(np.split(np.argsort(labels, kind="stable"), np.cumsum(counts)[:-1]), sizes, strict=True):
        order = random.permutation(rows)
        if hardness is not None:
            hardest = rows[np.argsort(-hardness[rows], kind="stable")[: int(_HARDEST_SHARE * size)]]
            order = np.append(hardest, order[~np.isin(order, hardest)])
        picked.append(np.resize(order, size))
    return np.sort(np.concatenate(picked))


def balanced_weights(labels: np.ndarray, classes: int) -> tuple[float, ...]:
    """Loss weights that give each class the same total, and the rows a mean weight of 1. An absent class gets 1."""
    counts = np.bincount(labels, minlength=classes)
    present = np.count_nonzero(counts)
    return tuple(float(len(labels) / (present * count)) if count else 1.0 for count in counts)
