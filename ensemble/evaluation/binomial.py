"""Exact binomial tests of a precision. The claims of a group count as if they were right or wrong together."""

import numpy as np
from scipy.special import betainc, betaincinv

from almen_runtime.arrays import Array, offsets
from ensemble.evaluation.groups import effective_count

RISK = 0.05
"""The chance that any threshold passes whose true precision is under the target."""
_STARTS = {0.25: 0.1, 0.5: 0.15, 0.75: 0.25, 1.0: 0.5}
"""Where testing begins, on the way to the most promising threshold, and each start's share of the risk."""


def least_count(target: float) -> int:
    """So many independent claims, all of them right, are the fewest that can show this precision."""
    return int(np.ceil(np.log(RISK) / np.log(target)))


def running_effective_counts(groups: Array) -> Array:
    """`effective_count` of the first claim, of the first two, and so on."""
    earlier = np.empty(len(groups))
    earlier[np.argsort(groups, kind="stable")] = offsets(np.bincount(groups))
    return np.arange(1, len(groups) + 1) ** 2 / np.cumsum(2 * earlier + 1)


def p_values(precisions: Array, counts: Array, target: float) -> Array:
    """The chance of so many right claims or more, were the true precision the target."""
    right = precisions * counts
    return betainc(right.clip(min=1e-12), counts - right + 1, target)


def passing(precisions: Array, expected: Array, counts: Array, target: float) -> Array:
    """Which of some thresholds, from the strictest down, are shown to keep the target.

    They are tested in that fixed sequence, each at the risk that the one before it passed at, and a failure spends that
    risk (Wiens's fallback procedure). The starts follow from the `expected` precisions, and from no label.
    """
    best = len(counts) - 1 - int(p_values(expected, counts, target)[::-1].argmin())
    added = np.bincount([round(way * best) for way in _STARTS], list(_STARTS.values()), len(counts)) * RISK
    found, if_flawless = p_values(precisions, counts, target), target**counts
    passes, risk = np.zeros(len(counts), bool), 0.0
    for place in range(len(counts)):
        risk += added[place]
        if if_flawless[place] <= risk:  # With too few claims to pass, nothing is tested or spent.
            passes[place] = found[place] <= risk
            risk *= passes[place]
    return passes


def precision_interval(is_right: Array, groups: Array) -> tuple[float, float]:
    """Clopper and Pearson's, at 95%."""
    count = effective_count(groups)
    right = count * float(is_right.mean())
    low = betaincinv(right, count - right + 1, 0.025) if is_right.any() else 0.0
    high = 1.0 if is_right.all() else betaincinv(right + 1, count - right, 0.975)
    return float(low), float(high)
