import numpy as np
import pytest

from tests.tune_almen.training.samples import keyword_rows
from tune_almen.training import hardness


@pytest.mark.parametrize("tokens_at_once", [10_000, 500])
def test_the_hardest_rows_are_those_that_look_like_another_class(monkeypatch, tokens_at_once):
    monkeypatch.setattr(hardness, "_TOKENS_AT_ONCE", tokens_at_once)
    rows, odd = keyword_rows(400), [3, 50, 51, 399]
    rows.labels[odd] = 1 - rows.labels[odd]
    assert set(odd) <= set(np.argsort(-hardness.hardness(rows))[:8])
