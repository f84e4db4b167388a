"""The ways to merge the members' logits into one set."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array, log_softmax

CELLS_IN_CACHE = 50_000

Merge = Callable[[Array, Array], Array]


def merged(merge: Merge, logits: Array, weights: Array) -> Array:
    """Merge the members that have weight, in blocks of rows that fit the cache."""
    used = weights > 0
    block = max(1, CELLS_IN_CACHE // (int(used.sum()) * logits.shape[-1]))
    starts = range(0, max(1, logits.shape[1]), block)
    return np.concatenate([merge(logits[used, start : start + block], weights[used]) for start in starts])


# Each merge takes the members that have weight, and weights that add up to 1, and returns each row's logits.


def sum_logits(logits: Array, weights: Array) -> Array:
    # Not a matrix product, whose order of addition, and so whose ties, can differ between `fit` and `predict`.
    return (weights[:, None, None] * logits).sum(axis=0)


def sum_probabilities(logits: Array, weights: Array) -> Array:
    return _log(sum_logits(np.exp(log_softmax(logits)), weights), logits)


def largest_probability(logits: Array, weights: Array) -> Array:
    return log_softmax(logits).max(axis=0)


def count_votes(logits: Array, weights: Array) -> Array:
    """The mean probability counts as half a vote, so it only breaks ties."""
    votes = (logits.argmax(axis=-1)[..., None] == np.arange(logits.shape[-1])).sum(axis=0)
    return _log(votes + np.exp(log_softmax(logits)).mean(axis=0) / 2, logits)


def _log(shares: Array, logits: Array) -> Array:
    return np.where(logits[0] > -np.inf, np.log(np.maximum(shares, 1e-300)), -np.inf)


MERGES: dict[str, Merge] = {
    each.__name__: each for each in (sum_logits, sum_probabilities, largest_probability, count_votes)
}
"""By the names that an ONNX export stores."""
