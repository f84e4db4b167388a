import gc
import json
import shutil
import weakref
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from almen_runtime.errors import InputError
from tests.tiny_models import FAMILIES, LIMIT, tiny_backbone
from tests.tune_almen.training.samples import alone, keyword_rows, random_rows, tuner
from tune_almen.training import models
from tune_almen.training.configs import length_limit
from tune_almen.training.loading import load_saved
from tune_almen.training.models import load_backbone


def edit_weights(folder, edit):
    path = Path(folder) / "model.safetensors"
    save_file(edit({name: tensor.clone() for name, tensor in load_file(path).items()}), path, {"format": "pt"})


def edit_config(folder, **changes):
    path = Path(folder) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def differing(first, second):
    theirs = second.state_dict()
    return {name for name, tensor in first.state_dict().items() if not torch.equal(tensor, theirs[name])}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_head_that_fits_by_accident_loses_its_output_layer_and_nothing_else(tmp_path, family):
    folder = tiny_backbone(tmp_path, family, num_labels=3)
    edit_weights(folder, lambda weights: {name: tensor + 0.5 for name, tensor in weights.items()})
    stored = AutoModelForSequenceClassification.from_pretrained(folder)
    model = load_backbone(str(folder), 3, 0, labels=("red", "green", "blue"))
    layer = "classifier.out_proj" if family in ("roberta", "electra") else "classifier"
    assert differing(model, stored) == {f"{layer}.weight", f"{layer}.bias"}
    assert model.config.id2label == {0: "red", 1: "green", 2: "blue"}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_head_depends_on_the_seed_and_not_on_what_ran_before(backbone, family):
    first = load_backbone(backbone(family), 2, 7)
    tuner(backbone(family), keyword_rows(), forward="stock").train(2)
    torch.rand(3)
    state = torch.get_rng_state()
    assert differing(first, load_backbone(backbone(family), 2, 7)) == set()
    reseeded = differing(first, load_backbone(backbone(family), 2, 8))
    assert reseeded
    assert not any(name.startswith(f"{first.base_model_prefix}.") for name in reseeded)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_missing_pooler_is_seeded(tmp_path):
    folder = str(tiny_backbone(tmp_path))
    edit_weights(folder, lambda weights: {name: tensor for name, tensor in weights.items() if "pooler" not in name})
    assert differing(load_backbone(folder, 2, 0), load_backbone(folder, 2, 1)) == {
        "bert.pooler.dense.weight",
        "classifier.weight",
    }


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_checkpoints_load_as_float32(tmp_path, dtype):
    folder = tiny_backbone(tmp_path)
    edit_weights(folder, lambda weights: {name: tensor.to(getattr(torch, dtype)) for name, tensor in weights.items()})
    edit_config(folder, dtype=dtype)
    assert {parameter.dtype for parameter in load_backbone(str(folder), 2, 0).parameters()} == {torch.float32}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: edit_config(folder, num_hidden_layers=3), r"lacks encoder weights.*layer\.2\."),
        (lambda folder: edit_config(folder, intermediate_size=48), "do not fit.*intermediate"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "Cannot load"),
        (lambda folder: (folder / "model.safetensors").unlink(), "Cannot load"),
        (lambda folder: (folder / "config.json").write_text("{"), "Cannot load"),
        (lambda folder: edit_config(folder, model_type="own", auto_map={"AutoConfig": "own.Config"}), "custom code"),
    ],
)
def test_a_damaged_backbone_is_refused(tmp_path, damage, message):
    damage(tiny_backbone(tmp_path))
    with pytest.raises(InputError, match=message):
        load_backbone(str(tmp_path), 2, 0)


def test_weights_are_read_once_until_the_files_change(tmp_path, monkeypatch):
    folder, reads, read = str(tiny_backbone(tmp_path)), [], models.read_model
    monkeypatch.setattr(models, "read_model", lambda *given: reads.append(given) or read(*given))
    before = load_backbone(folder, 2, 0)
    load_backbone(folder, 3, 1, dropout=0.3)
    assert len(reads) == 1
    edit_weights(folder, lambda weights: weights | {"pooler.dense.bias": torch.ones(32)})
    assert differing(before, load_backbone(folder, 2, 0)) == {"bert.pooler.dense.bias"}


def test_only_two_backbones_are_kept(backbone, tmp_path):
    for copy in "abcde":
        load_backbone(str(shutil.copytree(backbone(), tmp_path / copy)), 2, 0)
    assert sum(type(each) is models._Pretrained for each in gc.get_objects()) == 2


@pytest.mark.parametrize("family", FAMILIES)
def test_a_trials_weights_are_freed_without_waiting_for_the_garbage_collector(backbone, family):
    gc.disable()
    try:
        data = keyword_rows()
        trial = tuner(backbone(family), data)
        trial.train(1)
        trial.logits(data)
        weights = [weakref.ref(parameter) for parameter in trial._model.parameters()]
        del trial
        assert not any(weight() is not None for weight in weights)
    finally:
        gc.enable()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_dropout_setting_reaches_every_family(backbone, family):
    data = random_rows([9])
    for dropout in (0, 0.3):
        model = load_backbone(backbone(family), 2, 0, dropout=dropout).train()
        assert torch.equal(alone(model, data, 0), alone(model, data, 0)) == (dropout == 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_length_limit(backbone, family):
    model, tokenizer = load_backbone(backbone(family), 2, 0), AutoTokenizer.from_pretrained(backbone(family))
    tokenizer.model_max_length = int(1e30)
    assert length_limit(model.config, tokenizer) == LIMIT
    assert alone(model, random_rows([LIMIT]), 0).isfinite().all()
    tokenizer.model_max_length = 50
    assert length_limit(model.config, tokenizer) == 50


def test_kernels_from_the_hub_are_off(backbone):
    assert not load_backbone(backbone(), 2, 0).use_kernels
    assert not load_saved(backbone(num_labels=2)).use_kernels
