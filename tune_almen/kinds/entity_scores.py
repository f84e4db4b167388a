"""The entities that a sequence of tags gets right."""

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.text.words import entities_of


def entity_marks(answers: Array, labels: Array, types: int) -> tuple[Array, Array, Array]:
    """The words at which these begin: the entities that are exactly right, all that are given, and the true ones."""
    given, actual = entities_of(answers, types), entities_of(labels, types)
    _, at, other = np.intersect1d(given[0], actual[0], assume_unique=True, return_indices=True)
    is_right = (given[1][at] == actual[1][other]) & (answers[given[0][at]] == labels[actual[0][other]])
    return given[0][at[is_right]], given[0], actual[0]


def entity_f1(answers: Array, labels: Array, types: int) -> float:
    right, given, actual = map(len, entity_marks(answers, labels, types))
    return 2 * right / max(given + actual, 1)
