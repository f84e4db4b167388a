import numpy as np

from tests.tune_almen.training.samples import keyword_rows
from tune_almen.training.hardness import hardness


def test_the_hardest_rows_are_those_that_look_like_another_class():
    rows, odd = keyword_rows(200), [3, 50, 51, 199]
    rows.labels[odd] = 1 - rows.labels[odd]
    assert sorted(np.argsort(-hardness(rows))[:4]) == odd
