"""Each member's share of the answer: how much of the movement in the merged outputs comes from it.

A weight alone does not tell, since a member whose logits are small needs a large weight to count at all. A share
depends on a member's scale only as far as the answers do: logits ten times as large at a tenth of the weight have the
same share, and in a plain mean the member with the larger logits really has more say.
"""

from collections.abc import Callable

import numpy as np

from almen_runtime.answers.merges import Merge, count_votes, largest_probability, sum_logits, sum_probabilities
from almen_runtime.arrays import Array, log_softmax


def influences(merge: Merge, logits: Array, weights: Array) -> Array:
    """For each member, in no unit. `logits` are members by rows by any further axes, with the classes last."""
    return _INFLUENCES[merge](logits, weights)


def shares_from(influences: Array, weights: Array) -> Array:
    """They add up to 1. If no member's outputs move at all, only the weights are left to tell."""
    if influences.sum() > 0:
        return influences / influences.sum()
    return weights / weights.sum()


def _centred(values: Array, present: Array, axis: int) -> Array:
    filled = np.where(present, values, 0.0)
    counts = np.maximum(present.sum(axis=axis, keepdims=True), 1)
    return np.where(present, filled - filled.sum(axis=axis, keepdims=True) / counts, 0.0)


def _spread(values: Array, present: Array) -> float:
    """Without what all classes of a row have, which a softmax ignores, and what a class has in all rows."""
    within_rows = _centred(values, present, axis=-1)
    return float(_centred(within_rows, present, axis=0).std())


def _in_sum_of_logits(logits: Array, weights: Array) -> Array:
    return weights * [_spread(member, member > -np.inf) for member in logits]


def _in_sum_of_probabilities(logits: Array, weights: Array) -> Array:
    return weights * [_spread(np.exp(log_softmax(member)), member > -np.inf) for member in logits]


def _in_vote(logits: Array, weights: Array) -> Array:
    return np.ones(len(logits))


def _as_most_confident(logits: Array, weights: Array) -> Array:
    """How many answers each member gives. Those that are equally sure split one."""
    confidences = np.array([log_softmax(member).max(axis=-1).ravel() for member in logits])
    is_surest = confidences == confidences.max(axis=0)
    return (is_surest / is_surest.sum(axis=0)).sum(axis=1)


_INFLUENCES: dict[Merge, Callable[[Array, Array], Array]] = {
    sum_logits: _in_sum_of_logits,
    sum_probabilities: _in_sum_of_probabilities,
    count_votes: _in_vote,
    largest_probability: _as_most_confident,
}
