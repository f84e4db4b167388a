import numpy as np
import pytest
import torch

from tests.tiny_models import FAMILIES
from tests.tune_almen.training.samples import COMPARABLE, keyword_rows, tuner
from tune_almen.training.packed import dense
from tune_almen.training.selective import Selection

DATA = keyword_rows(40, choice=True)


def weights_by_draw(selection, losses):
    """A row that is not read has a draw above its chance, and so no weight."""
    chances = selection.chances_to_read(np.arange(len(losses)))
    draws = (np.arange(1000) + 0.5) / 1000
    return torch.stack([selection.weights(torch.tensor(losses), chances, np.full(len(losses), u)) for u in draws])


def test_hard_rows_always_count_once_and_every_row_does_on_average():
    weights = weights_by_draw(Selection(0.25, 5), [0.0, 0.01, 0.1, 0.25, 3.0])
    torch.testing.assert_close(weights.mean(0), torch.ones(5))
    assert (weights > 0).float().mean(0).tolist() == pytest.approx([0.02, 0.04, 0.4, 1, 1])


def test_a_row_that_was_easy_is_seldom_read_and_still_counts_once_on_average():
    selection = Selection(0.25, 5)
    selection.remember(np.arange(5), np.array([0.0, 0.0, 0.0625, 0.25, np.nan]))
    assert selection.chances_to_read(np.arange(5)).tolist() == pytest.approx([0.1, 0.1, 0.5, 1, 1])
    weights = weights_by_draw(selection, [0.0, 3.0, 0.2, 0.1, 1.0])
    torch.testing.assert_close(weights.mean(0), torch.ones(5))
    assert (weights > 0).float().mean(0).tolist() == pytest.approx([0.02, 0.1, 0.5, 0.4, 1])


def test_over_many_draws_the_loss_and_the_gradient_are_those_of_all_rows(backbone):
    def mean_of(threshold, steps):
        trial, loss = tuner(backbone(), DATA, 1, selective_backprop=threshold, **COMPARABLE), 0
        for trial.step in range(steps):
            if threshold:
                trial._selection.percent_read[:] = np.resize([50, 100, 25], len(DATA))
            loss += trial._gradient(np.arange(len(DATA))).item()
        gradients = [each.grad.flatten() for each in trial._parameters if each.grad is not None]
        return loss / steps, torch.cat(gradients) / steps

    (loss, gradient), (exact_loss, exact) = mean_of(2.5, 150), mean_of(0, 1)
    assert loss == pytest.approx(exact_loss, rel=0.05)
    assert (gradient - exact).norm() < 0.15 * exact.norm()


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_step_that_reads_no_row_changes_nothing(backbone, precision):
    trial = tuner(backbone(), DATA, 1, selective_backprop=0.25, precision=precision, warmup_steps=0)
    before = trial.logits(DATA)
    trial._selection.percent_read[:] = 1
    progress = trial.train(2)
    assert (progress.loss, progress.share_read) == (0, pytest.approx(0.01))
    np.testing.assert_array_equal(trial.logits(DATA), before)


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
    assert totals[1] < 0.6 * totals[0]


def test_the_draws_depend_on_neither_micro_batches_nor_a_checkpoint(backbone, tmp_path):
    whole, first, second = (tuner(backbone(), DATA, 1, selective_backprop=3.0, **COMPARABLE) for _ in range(3))
    whole.train(8)
    first.limit_micro_batch(3)
    first.train(5)
    first.save_checkpoint(tmp_path / "checkpoint")
    second.load_checkpoint(tmp_path / "checkpoint")
    second.train(8)
    np.testing.assert_allclose(second.logits(DATA), whole.logits(DATA), atol=1e-5)


def test_a_checkpoint_from_before_rows_were_remembered_reads_them_all(backbone, tmp_path):
    plain, selective = (tuner(backbone(), DATA, 1, selective_backprop=each) for each in (0, 3.0))
    plain.train(5)
    plain.save_checkpoint(tmp_path / "checkpoint")
    selective.load_checkpoint(tmp_path / "checkpoint")
    assert selective.train(6).loss == plain.train(6).loss


def test_the_first_epoch_reports_the_loss_of_all_rows(backbone):
    plain, selective = (tuner(backbone(), DATA, 1, selective_backprop=each).train(1).loss for each in (0, 3.0))
    assert selective == plain


def test_where_it_would_save_nothing_every_row_is_trained_on(backbone):
    plain, asked = (tuner(backbone(), DATA, 1, forward="stock", selective_backprop=each) for each in (0, 3.0))
    assert plain.train(4) == asked.train(4)
    assert "needs the packed pass on a CPU" in asked.notes[0]


def test_a_loss_that_is_not_finite_is_never_skipped():
    assert weights_by_draw(Selection(0.25, 2), [np.nan, np.inf]).ne(0).all()
