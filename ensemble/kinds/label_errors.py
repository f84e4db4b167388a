"""How much a label is to be doubted, given probabilities from models that have not learnt it."""

import numpy as np

from almen_runtime.arrays import Array

_LENT = 0.1


def surprise(chances: Array) -> Array:
    return -np.log(np.maximum(chances, 1e-30))


def class_error_scores(probabilities: Array, labels: Array) -> Array:
    """A model is too sure between classes that are alike, so each class lends a little to those it shares rows with."""
    shared = probabilities.T @ probabilities
    alike = shared / np.maximum(shared.sum(axis=1, keepdims=True), 1e-30)
    lent = np.einsum("rk,kr->r", probabilities, alike[:, labels])
    return surprise((1 - _LENT) * probabilities[np.arange(len(labels)), labels] + _LENT * lent)
