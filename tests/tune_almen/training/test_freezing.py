import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from search_spaces.errors import InputError
from tests.tiny_models import FAMILIES, tiny_backbone
from tests.tune_almen.training.samples import COMPARABLE, keyword_rows, random_rows, tuner
from tune_almen.training.packed import frozen_cache
from tune_almen.training.scoring import score_saved

LAYERED = [family for family in FAMILIES if family != "albert"]


def count_frozen_tokens(trial):
    seen = []
    trial._model.bert.encoder.layer[0].output.register_forward_hook(lambda _, inputs, rows: seen.append(len(rows)))
    return seen


@pytest.mark.parametrize(
    ("family", "changes"), [*((family, {}) for family in LAYERED), ("deberta-v2", {"conv_kernel_size": 3})], ids=str
)
def test_only_the_upper_layers_change_and_the_member_is_a_stock_model(backbone, tmp_path, family, changes):
    data = keyword_rows()
    trial = tuner(backbone(family, num_hidden_layers=3, **changes), data, frozen_layers=2, dropout=0.3)
    trial.save_model(tmp_path / "before")
    trial.train(8)
    trial.save_model(tmp_path / "after")
    before, after = (load_file(tmp_path / name / "model.safetensors") for name in ("before", "after"))
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert not [name for name in changed if any(part in name for part in ("embeddings", "conv", ".0.", ".1."))]
    assert {name for name in before if ".2." in name and name.endswith("weight")} <= changed
    # Dropout in the frozen layers would have left its mark on what is remembered of these rows.
    np.testing.assert_allclose(trial.logits(data), score_saved(tmp_path / "after", data, forward="stock"), atol=1e-5)


@pytest.mark.parametrize("family", LAYERED)
def test_remembered_outputs_give_the_updates_of_the_stock_model(backbone, family):
    data = keyword_rows(choice=True)
    fast, stock = (
        tuner(backbone(family), data, 1, frozen_layers=1, forward=way, **COMPARABLE) for way in ("auto", "stock")
    )
    assert fast.train(8).loss == pytest.approx(stock.train(8).loss, abs=1e-5)
    np.testing.assert_allclose(fast.logits(data), stock.logits(data), atol=1e-4)


def test_a_text_passes_the_frozen_layers_once_for_all_epochs_and_trials(tmp_path):
    folder, data = str(tiny_backbone(tmp_path)), random_rows([5, 9, 7, 30] * 5)
    first, second = (tuner(folder, data, frozen_layers=1, seed=seed) for seed in (1, 2))
    seen = [count_frozen_tokens(trial) for trial in (first, second)]
    for trial in (first, second):
        trial.train(8)
        trial.logits(data)
    assert [sum(each) for each in seen] == [len(data.token_ids), 0]


def test_other_weights_or_token_types_are_not_taken_for_what_is_remembered(tmp_path):
    data = random_rows([5, 9, 7], pairs=True)
    for spread in (0.1, 0.2):
        folder = str(tiny_backbone(tmp_path, initializer_range=spread))
        frozen, stock = tuner(folder, data, frozen_layers=1), tuner(folder, data, forward="stock")
        for _ in range(2):
            np.testing.assert_allclose(frozen.logits(data), stock.logits(data), atol=1e-5)
            data.type_ids[:] = 1 - data.type_ids


def test_what_does_not_fit_is_computed_again(tmp_path, monkeypatch):
    monkeypatch.setattr(frozen_cache, "FROZEN_CACHE_BYTES", 50 * 32 * 4)
    trial = tuner(str(tiny_backbone(tmp_path)), random_rows([5] * 20), frozen_layers=1)
    seen = count_frozen_tokens(trial)
    trial.train(4)
    assert sum(seen) == 150


def test_a_checkpoint_holds_the_trained_layers_alone(backbone, tmp_path):
    data = keyword_rows()
    whole, resumed = (tuner(backbone(), data, frozen_layers=1) for _ in "ab")
    whole.train(3)
    whole.save_checkpoint(tmp_path / "state")
    resumed.load_checkpoint(tmp_path / "state")
    assert resumed.train(8) == whole.train(8)
    assert not [name for name in load_file(tmp_path / "state") if "embeddings" in name or ".0." in name]


@pytest.mark.parametrize(("family", "count", "advice"), [("bert", 2, "1 or fewer"), ("albert", 1, "frozen_layers = 0")])
def test_a_layer_must_be_left_to_train(backbone, family, count, advice):
    with pytest.raises(InputError, match=advice):
        tuner(backbone(family), keyword_rows(), frozen_layers=count)
