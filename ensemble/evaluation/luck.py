"""How much of a member's dev score is luck, given that a search picked it on dev from many evaluations."""

import numpy as np

from almen_runtime.arrays import Array

OWN_NOISE = 0.6
"""Of an evaluation's standard error, about this share is its own. Its rivals on the same rows share the rest."""
_BLUR = 0.5
"""Of the own noise, added to the scores. Less would make the estimate noisier, and more would make it too low."""
_DRAWS = 2000


def luck_of_the_best(scores: Array, error: float, seed: int) -> float:
    """By how many standard errors the highest of `scores` is expected to exceed its true value.

    By Stein's lemma, that is the variance of the own noise times how readily a nudge to a score changes the winner. It
    is 0 for a clear winner, and grows with the number of close rivals.
    """
    if len(scores) < 2 or not error:
        return 0.0
    # Rivals that lie far closer together than such noise would leave them are nearly one model.
    noise = min(OWN_NOISE * error, 3 * float(scores.std(ddof=1)))
    nudges = np.random.default_rng(seed).normal(size=(_DRAWS, len(scores)))
    winners = (scores + _BLUR * noise * nudges).argmax(axis=1)
    return max(0.0, float(nudges[np.arange(_DRAWS), winners].mean()) * noise / _BLUR / error)
