"""How much a label is to be doubted, given probabilities from models that have not learnt it."""

import numpy as np

from tune_almen.metrics import Array


def surprise(chances: Array) -> Array:
    return -np.log(np.maximum(chances, 1e-30))


def label_doubts(probabilities: Array, labels: Array) -> Array:
    return surprise(probabilities[np.arange(len(labels)), labels])
