"""Higher thresholds for the classes that fall short. The rows that set them take no part in the test of the whole."""

import numpy as np

from almen_runtime.answers.abstention import NEVER, AbstentionRule
from almen_runtime.arrays import Array
from ensemble.abstention.held_out import HeldOut
from ensemble.evaluation.groups import effective_count
from ensemble.kinds import ensemble_kind

_MISTAKES_TO_TEST = 20
"""The test keeps at least so many sure claims that the target would allow this many mistakes in them."""


def _least_claims(target: float) -> int:
    """A class has the rows if the target would allow it one mistake."""
    return max(10, round(1 / (1 - target)))


def rows_to_set_them(dev: HeldOut, target: float, seed: int) -> Array:
    """Up to half of the groups, at random. None, unless most claims are then of classes that have the rows."""
    claims, none = dev.claims, np.zeros(len(dev.groups), bool)
    sure = claims.rows[claims.chances >= target]
    if not ensemble_kind(dev.task).class_names(dev.task) or not len(sure):
        return none
    share = min(0.5, 1 - _MISTAKES_TO_TEST / (1 - target) / effective_count(dev.groups[sure]))
    is_taken = np.random.default_rng(seed).random(dev.groups.max() + 1)[dev.groups] < share
    counts = np.bincount(claims.classes[is_taken[claims.rows]])
    return is_taken if 2 * counts[counts >= _least_claims(target)].sum() > counts.sum() else none


def class_thresholds(dev: HeldOut, rule: AbstentionRule, is_used: Array, target: float) -> dict[str, float]:
    """For each class, the lowest at which its claims in these rows reach the target.

    A few made-up claims, as good as the model expects, keep one early mistake from silencing a class.
    """
    kind, claims, least, found = ensemble_kind(dev.task), dev.claims, _least_claims(target), {}
    scores = rule.claim_scores(kind, dev.answers, claims)
    used = np.flatnonzero(is_used[claims.rows] & np.isfinite(scores))
    ranked = used[np.argsort(-scores[used], kind="stable")]
    for label in np.flatnonzero(np.bincount(claims.classes[used]) >= least):
        own = ranked[claims.classes[ranked] == label]
        counts = np.arange(1, len(own) + 1)
        right = np.cumsum(dev.is_right[own]) + least * np.cumsum(claims.chances[own]) / counts
        kept = counts[right >= target * (counts + least)].max(initial=0)
        if kept < len(own):
            found[kind.class_names(dev.task)[label]] = float(scores[own[kept - 1 : kept + 1]].mean()) if kept else NEVER
    return found
