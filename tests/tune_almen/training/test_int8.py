import numpy as np
import pytest
import torch

from tests.tiny_models import FAMILIES
from tests.tune_almen.training.samples import COMPARABLE, keyword_rows, tuner
from tune_almen.training import finetuner
from tune_almen.training.finetuner import Diverged
from tune_almen.training.packed import int8
from tune_almen.training.packed.dense import dense

DATA = keyword_rows(96)
IN_INT8 = {"int8": True, "precision": "fp32", "batch_size": 48}


@pytest.fixture
def products(monkeypatch):
    """The sizes of the integer products. Any CPU can compute them, if slowly."""
    sizes, product = [], int8.int8_product
    monkeypatch.setattr(finetuner, "cpu_has_int8", lambda: True)
    monkeypatch.setattr(int8, "int8_product", lambda a, b: (sizes.append(a.shape), product(a, b))[1])
    return sizes


def distance(found, exact):
    return float((found - exact).norm() / exact.norm())


@pytest.mark.parametrize("has_bias", [True, False])
def test_each_token_and_output_is_as_exact_as_any_other_whatever_its_size(monkeypatch, has_bias):
    monkeypatch.setattr(int8, "_CELLS_AT_ONCE", 1000)
    generator = torch.Generator().manual_seed(0)
    rows, weight, upstream = (torch.randn(size, generator=generator) for size in [(200, 64), (48, 64), (200, 48)])
    rows[0] *= 1000
    rows[1] = 0
    weight[0] *= 10
    given = [rows, weight, torch.randn(48, generator=generator)][: 2 + has_bias]

    def computed(enabled):
        leaves = [each.clone().requires_grad_() for each in given]
        with int8.multiplying_in_int8(enabled):
            outputs = dense(*(*leaves, None)[:3])
        return outputs.detach(), *torch.autograd.grad(outputs, leaves, upstream)

    found, exact = computed(True), computed(False)
    assert 0 < distance(found[0][1:, 1:], exact[0][1:, 1:]) < 0.02
    assert 0 < distance(found[1], exact[1]) < 0.03
    torch.testing.assert_close(found[2:], exact[2:])


@pytest.mark.parametrize("tokens", [0, 1, 2])
def test_a_gradient_may_have_hardly_any_tokens(tokens):
    generator = torch.Generator().manual_seed(0)
    gradient, weight = (torch.randn(size, generator=generator) for size in [(tokens, 48), (48, 64)])
    found = int8.input_gradient(gradient, int8.Rounded.of(weight))
    torch.testing.assert_close(found, gradient @ weight, atol=0.3, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_step_has_nearly_the_gradient_of_float32(backbone, products, family):
    def gradient(enabled):
        trial = tuner(backbone(family), DATA, **IN_INT8 | COMPARABLE | {"int8": enabled})
        trial._gradient(np.arange(48))
        return torch.cat([each.grad.flatten() for each in trial._parameters if each.grad is not None])

    assert 0 < distance(gradient(True), gradient(False)) < 0.1


@pytest.mark.parametrize(
    "settings", [{}, {"frozen_layers": 1, "head": "probe"}, {"lora_rank": 1}, {"selective_backprop": 0.5}], ids=str
)
def test_it_learns_and_scores_in_float32(backbone, products, settings):
    trial, unseen = (
        tuner(backbone(), DATA, total_steps=60, learning_rate=1e-2, **IN_INT8 | settings),
        keyword_rows(50, seed=1),
    )
    trial.train(60)
    assert products
    products.clear()
    assert (trial.logits(unseen).argmax(1) == unseen.labels).mean() >= 0.9
    assert not products


def test_rounded_outputs_of_frozen_layers_never_serve_for_scoring(backbone, products):
    rounded, exact = (
        tuner(backbone(), DATA, frozen_layers=1, learning_rate=0, **IN_INT8 | {"int8": each}) for each in (True, False)
    )
    rounded.train(2)
    np.testing.assert_array_equal(rounded.logits(DATA), exact.logits(DATA))


def test_weights_that_are_not_finite_are_not_rounded_away(backbone, products):
    trial = tuner(backbone(), DATA, **IN_INT8)
    next(each for name, each in trial._model.named_parameters() if "intermediate" in name).data[0, 0] = torch.nan
    with pytest.raises(Diverged):
        trial.train(1)


@pytest.mark.parametrize(
    ("has_int8", "settings"), [(False, {}), (True, {"precision": "bf16"}), (True, {"forward": "stock"})], ids=str
)
def test_where_it_would_save_nothing_training_is_as_without_it(backbone, monkeypatch, has_int8, settings):
    monkeypatch.setattr(finetuner, "cpu_has_int8", lambda: has_int8)
    asked, plain = (tuner(backbone(), DATA, **IN_INT8 | settings | {"int8": each}) for each in (True, False))
    assert asked.train(3) == plain.train(3)
    assert "Not training in int8" in asked.notes[0]
