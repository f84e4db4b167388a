import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from almen_runtime.readout.pools import PassagePool, log_mean_exp, mean, outlier_mean
from almen_runtime.text.passages import in_passages, passages
from tune_almen.training.batches import pooled

COUNTS = np.array([3, 1, 5])


@pytest.mark.parametrize("pooling", [mean, log_mean_exp, outlier_mean])
def test_the_slopes_are_the_gradient_and_agreeing_passages_give_their_own_answer(pooling):
    outputs = torch.randn(9, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(lambda each: pooled(each, PassagePool.of(COUNTS, pooling)), outputs)
    answers = np.array([[1e6], [-3], [0.1]], np.float32)
    values, slopes = pooling(np.repeat(answers, COUNTS, axis=0), COUNTS)
    assert values == pytest.approx(answers) and slopes[:, 0] == pytest.approx(1 / np.repeat(COUNTS, COUNTS), abs=1e-3)


def test_one_passage_can_decide_a_class_or_a_number_in_any_unit():
    outputs, counts = np.zeros((40, 1)), np.array([40])
    outputs[31] = 20
    assert log_mean_exp(outputs, counts)[0] > 15 and mean(outputs, counts)[0] == 0.5
    assert (number := outlier_mean(outputs, counts)[0]) > 19
    assert outlier_mean(7e5 - 1000 * outputs, counts)[0] == pytest.approx(7e5 - 1000 * number)


@given(st.lists(st.sampled_from(["a", "word ", ". ", "\n", " ", "电影很好。", "ก" * 150]), max_size=200).map("".join))
def test_passages_lose_nothing_and_are_short(text):
    assert "".join(passages(text)) == text and max(map(len, passages(text))) <= 203


def test_the_longer_text_of_a_pair_is_cut_at_its_sentences():
    first, second = "This sentence is long enough. ", "And so is this other one!"
    assert in_passages(("Why?", first + second)) == [("Why?", first), ("Why?", second)]
