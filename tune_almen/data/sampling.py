"""Evening out the classes of the train split, by sampling its rows or by weighting the loss."""

import numpy as np

from almen_runtime.errors import InputError


def sample_rows(
    labels: np.ndarray, sampling: str, seed: int, *, under_ratio: float = 1.0, over_ratio: float = 1.0
) -> np.ndarray:
    """The rows of one epoch, in ascending order. The seed decides which they are, and never how many.

    "under" keeps at most `under_ratio` rows of each larger class for each row of the smallest. "over" brings each
    smaller class up to `over_ratio` times the largest, by whole copies and a draw without repeats for the remainder.
    """
    if sampling not in ("none", "under", "over"):
        raise InputError(f"There is no sampling {sampling!r}. Use none, under or over.")
    if sampling == "none":
        return np.arange(len(labels))
    counts = np.bincount(labels)
    counts = counts[counts > 0]
    if sampling == "under":
        cap = max(1, round(counts.min() * under_ratio))
        sizes = np.where(counts > counts.min(), np.minimum(counts, cap), counts)
    else:
        sizes = np.where(counts < counts.max(), np.maximum(counts, round(counts.max() * over_ratio)), counts)
    random = np.random.default_rng(seed)
    classes = np.split(np.argsort(labels, kind="stable"), np.cumsum(counts)[:-1])
    picked = [np.resize(random.permutation(rows), size) for rows, size in zip(classes, sizes, strict=True)]
    return np.sort(np.concatenate(picked))


def balanced_weights(labels: np.ndarray, classes: int) -> tuple[float, ...]:
    """Loss weights that give each class the same total, and the rows a mean weight of 1. An absent class gets 1."""
    counts = np.bincount(labels, minlength=classes)
    present = np.count_nonzero(counts)
    return tuple(float(len(labels) / (present * count)) if count else 1.0 for count in counts)
