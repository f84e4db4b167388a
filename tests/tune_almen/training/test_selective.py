import numpy as np
import pytest
import torch

from tests.tiny_models import FAMILIES
from tests.tune_almen.training.samples import COMPARABLE, keyword_rows, tuner
from tune_almen.training.packed import dense
from tune_almen.training.selective import selection_weights

DATA = keyword_rows(40, choice=True)


def test_hard_rows_always_count_once_and_every_row_does_on_average():
    losses = torch.tensor([0.0, 0.01, 0.1, 0.25, 3.0])
    weights = torch.stack([selection_weights(losses, 0.25, np.full(5, (draw + 0.5) / 1000)) for draw in range(1000)])
    torch.testing.assert_close(weights.mean(0), torch.ones(5))
    assert (weights > 0).float().mean(0).tolist() == pytest.approx([0.02, 0.04, 0.4, 1, 1])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("threshold", [3.0, 1e9], ids=["some rows", "hardly any row"])
def test_leaving_skipped_rows_out_of_the_products_changes_no_update(backbone, monkeypatch, family, threshold):
    def trained():
        trial = tuner(backbone(family), DATA, 1, selective_backprop=threshold, adam_epsilon=1e-3)
        trial.train(4)
        return trial.logits(DATA)

    skipping = trained()
    monkeypatch.setattr(dense, "_MOST_PICKED", -1)
    np.testing.assert_allclose(skipping, trained(), atol=1e-5)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("settings", [{}, {"frozen_layers": 1}, {"lora_rank": 2}], ids=str)
def test_it_learns_with_fewer_multiplications(backbone, monkeypatch, precision, settings):
    work, product = [], dense.product
    monkeypatch.setattr(dense, "product", lambda a, b, *c: (work.append(a.numel() * len(b)), product(a, b, *c))[1])
    totals, data, unseen = [], keyword_rows(96), keyword_rows(50, seed=1)
    for threshold in (0, 0.5):
        recipe = {"total_steps": 60, "batch_size": 16, "learning_rate": 1e-2, "precision": precision} | settings
        trial = tuner(backbone(), data, selective_backprop=threshold, **recipe)
        trial.train(50)
        work.clear()
        trial.train(60)
        totals.append(sum(work))
        assert (trial.logits(unseen).argmax(1) == unseen.labels).mean() >= 0.9
    assert totals[1] < 0.8 * totals[0]


def test_the_draws_depend_on_neither_micro_batches_nor_a_checkpoint(backbone, tmp_path):
    whole, first, second = (tuner(backbone(), DATA, 1, selective_backprop=3.0, **COMPARABLE) for _ in range(3))
    whole.train(6)
    first.limit_micro_batch(3)
    first.train(3)
    first.save_checkpoint(tmp_path / "checkpoint")
    second.load_checkpoint(tmp_path / "checkpoint")
    second.train(6)
    np.testing.assert_allclose(second.logits(DATA), whole.logits(DATA), atol=1e-5)


def test_the_reported_loss_is_that_of_all_rows(backbone):
    plain, selective = (tuner(backbone(), DATA, 1, selective_backprop=each).train(1).loss for each in (0, 3.0))
    assert selective == plain


def test_where_it_would_save_nothing_every_row_is_trained_on(backbone):
    plain, asked = (tuner(backbone(), DATA, 1, forward="stock", selective_backprop=each) for each in (0, 3.0))
    assert plain.train(4) == asked.train(4)
    assert "needs the packed pass on a CPU" in asked.notes[0]


def test_a_loss_that_is_not_finite_is_never_skipped():
    assert selection_weights(torch.tensor([np.nan, np.inf]), 0.25, np.full(2, 0.99)).ne(0).all()
