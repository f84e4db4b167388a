"""The classes that some weighting of the members could make a row's answer, and scores that look at no others."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from almen_runtime.arrays import Array
from ensemble.methods.calibration import Objective


def undominated_classes(logits: Array) -> Array:
    """Rows by classes: false for a class that can lead no weighted sum of logits, and none of probabilities.

    That holds if one rival, or the mean of several, is ahead of it in every member. Since the exponential is convex,
    the mean of those rivals' probabilities is then ahead too. A class that only draws level loses.
    """
    rows = np.arange(logits.shape[1])
    rivals = np.vstack([logits.argmax(axis=-1), logits.sum(axis=0).argmax(axis=-1)])
    of_rivals = logits[:, rows, rivals]
    # The mean of the rivals rules out the most, so the single ones need to meet only what it leaves.
    at, classes = np.nonzero((logits > of_rivals.mean(axis=1)[..., None]).any(axis=0))
    for rival in range(len(rivals)):
        is_ahead = (logits[:, at, classes] > of_rivals[:, rival, at]).any(axis=0)
        at, classes = at[is_ahead], classes[is_ahead]
    undominated = np.zeros(logits.shape[1:], dtype=bool)
    undominated[at, classes] = undominated[rows, rivals] = True
    return undominated


def undominated_scores(
    values: Array, undominated: Array, labels: Array, objective: Objective, dtype: type
) -> Callable[[Array], Array]:
    """From candidates by members, to the score of each weighted sum of `values`, for a metric that counts answers."""
    classes, sizes = undominated.shape[1], undominated.sum(axis=1)
    at, answer = np.nonzero(undominated)
    first = (np.cumsum(sizes) - sizes)[at]
    place = np.arange(len(at)) - first
    # A row's leads over its first undominated class are small, and so keep their order in float32.
    cells = values[:, at, answer]
    leads = cells - cells[:, first]

    # Each row adds one to the count of its answer among the given, and if that is right, among the right.
    is_right = answer == labels[at]
    counters = np.concatenate([answer, classes + answer[is_right]])
    counted = np.concatenate([np.arange(len(at)), np.flatnonzero(is_right)])
    ones = np.ones(len(counted), np.min_scalar_type(len(labels)))  # The narrowest type is the fastest.
    tally = csr_array((ones, (counters, counted)), shape=(2 * classes, len(at)))
    settled = tally @ (sizes[at] == 1)
    actual = np.bincount(labels, minlength=classes)

    # A layer holds every row's n-th undominated class. Rows with the most come first,
    # so its rows start the layer before it.
    order = np.lexsort((at, -sizes[at], place))
    order = order[sizes[at[order]] > 1]
    leads, tally = np.ascontiguousarray(leads.T[order], dtype=dtype), tally[:, order]
    heights = np.bincount(place[order], minlength=1)
    layers = [(slice(stop - height, stop), height) for stop, height in zip(np.cumsum(heights), heights, strict=True)]

    def scores(weights: Array) -> Array:
        sums = leads @ weights.T.astype(dtype)
        top = np.zeros_like(sums[: heights[0]])
        for layer, height in layers[1:]:
            np.maximum(top[:height], sums[layer], out=top[:height])
        wins, is_open = np.empty(sums.shape, dtype=bool), np.ones(top.shape, dtype=bool)
        for layer, height in layers:
            np.logical_and(sums[layer] == top[:height], is_open[:height], out=wins[layer])
            is_open[:height] ^= wins[layer]
        given, right = np.hsplit(((tally @ wins.astype(ones.dtype)).T + settled).astype(int), 2)
        return objective.from_counts(right, given, actual)

    return scores
