import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForSequenceClassification

from tests.tiny_models import FAMILIES
from tests.tune_almen.training.samples import COMPARABLE, keyword_rows, row_logits, tuner

pytest.importorskip("peft")


@pytest.mark.parametrize("family", FAMILIES)
def test_adapters_learn_as_in_the_stock_pass_and_are_merged_into_a_stock_checkpoint(backbone, tmp_path, family):
    data = keyword_rows()
    fast, stock = (tuner(backbone(family), data, lora_rank=2, forward=way, **COMPARABLE) for way in ("auto", "stock"))
    assert not fast.notes
    fast.save_model(tmp_path / "before")
    assert fast.train(8).loss == pytest.approx(stock.train(8).loss, abs=1e-5)
    fast.save_model(tmp_path / "after")
    plain = AutoModelForSequenceClassification.from_pretrained(tmp_path / "after")
    expected = torch.stack([row_logits(plain, data, row) for row in range(len(data))]).detach()
    np.testing.assert_allclose([fast.logits(data), stock.logits(data)], [expected] * 2, atol=1e-4)

    before, after = (load_file(tmp_path / name / "model.safetensors") for name in ("before", "after"))
    assert not [name for name in after if "lora" in name or "base_layer" in name]
    changes = {name: after[name] - before[name] for name in before if not torch.equal(before[name], after[name])}
    in_layers = [change for name, change in changes.items() if ".0." in name]
    assert len(in_layers) >= 4 and {int(torch.linalg.matrix_rank(each, atol=1e-6)) for each in in_layers} <= {1, 2}
    assert not [name for name in changes if "embeddings." in name]


def test_a_checkpoint_holds_the_adapters_of_the_unfrozen_layers_and_saving_changes_nothing(backbone, tmp_path):
    data = keyword_rows()
    whole, resumed = (tuner(backbone(), data, lora_rank=4, frozen_layers=1) for _ in "ab")
    whole.train(3)
    whole.save_checkpoint(tmp_path / "state")
    whole.save_model(tmp_path / "model")
    resumed.load_checkpoint(tmp_path / "state")
    assert resumed.train(8) == whole.train(8)
    in_layers = [name for name in load_file(tmp_path / "state") if ".layer." in name]
    assert in_layers and all(".1." in name and "lora_" in name for name in in_layers)
