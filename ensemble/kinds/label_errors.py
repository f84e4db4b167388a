"""How likely a label is to be wrong, given probabilities from models that have not learnt it."""

import numpy as np

from almen_runtime.arrays import Array

SMOOTHING = 0.1
"""The share of its probability that a class passes to those like it: enough to rank a near miss below a far one."""
_TINY = 1e-30
"""Keeps a logarithm or a quotient finite where a probability has underflowed."""


def surprisal(probabilities: Array) -> Array:
    return -np.log(np.maximum(probabilities, _TINY))


def class_error_scores(probabilities: Array, labels: Array) -> Array:
    """A model is too sure between classes that are alike, so each is smoothed towards those it shares rows with."""
    shared = probabilities.T @ probabilities
    similarity = shared / np.maximum(shared.sum(axis=1, keepdims=True), _TINY)
    from_similar = np.einsum("rk,kr->r", probabilities, similarity[:, labels])
    own = probabilities[np.arange(len(labels)), labels]
    return surprisal((1 - SMOOTHING) * own + SMOOTHING * from_similar)
