import gc

import numpy as np
import pytest
import torch

from tests.tiny_models import FAMILIES, LIMIT
from tests.tune_almen.training.samples import (
    COMPARABLE,
    alone,
    gradients,
    keyword_rows,
    random_rows,
    tuner,
    with_no_zero_weights,
)
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.finetuner import Diverged
from tune_almen.training.forward import choose_forward
from tune_almen.training.models import load_backbone
from tune_almen.training.packed.families import FAMILIES as PACKED_FAMILIES
from tune_almen.training.scoring import score_saved

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

EXACT = COMPARABLE | {"precision": "fp32"}


def uneven_rows():
    """Batches of ten of them come in several shapes."""
    return random_rows(np.random.default_rng(0).lognormal(3, 0.7, 47).clip(1, LIMIT).astype(int), pairs=True)


@pytest.mark.parametrize("family", PACKED_FAMILIES)
def test_replayed_graphs_give_the_stock_logits_and_gradients(backbone, family):
    stock, model = (with_no_zero_weights(load_backbone(backbone(family), 3, 0, dropout=0)) for _ in "ab")
    device, notes = torch.device("cuda"), []
    forward = choose_forward(model.to(device), "auto", device, notes)
    data = random_rows([1, 2, 3, 9, 17, 18, 40, 60, LIMIT], pairs=stock.config.type_vocab_size > 1, ids=(0, 30))
    tokens = DeviceTokens(data, device)
    model.train()
    for sequences in ([0, 2, 4], [1, 6, 7, 8], [1, 3, 5], [0, 5, 7, 8], [2, 3, 4]):
        expected = torch.stack([alone(stock, data, sequence) for sequence in sequences])
        outputs = forward(tokens, np.array(sequences))
        torch.testing.assert_close(outputs.cpu(), expected, atol=1e-4, rtol=1e-4)
        found = {name: gradient.cpu() for name, gradient in gradients(model, outputs).items()}
        torch.testing.assert_close(found, gradients(stock, expected), atol=1e-4, rtol=1e-3)
    assert notes == []
    assert len(forward._recordings) == 2


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("forward", ["stock", "packed", "auto"])
def test_float32_steps_match_the_cpus(backbone, family, forward):
    data = keyword_rows(choice=True)
    cpu = tuner(backbone(family), data, 1, forward="stock", **EXACT)
    gpu = tuner(backbone(family), data, 1, forward=forward, device="cuda", **EXACT)
    assert gpu.train(8).loss == pytest.approx(cpu.train(8).loss, abs=1e-3)
    np.testing.assert_allclose(gpu.logits(data), cpu.logits(data), atol=1e-3)


@pytest.mark.parametrize("family", ["roberta", "deberta", "deberta-v2"])
def test_steps_over_frozen_layers_match_the_cpus(backbone, family):
    data = keyword_rows()
    cpu, gpu = (tuner(backbone(family), data, frozen_layers=1, device=place, **EXACT) for place in ("cpu", "cuda"))
    assert gpu.train(8).loss == pytest.approx(cpu.train(8).loss, abs=1e-3)
    np.testing.assert_allclose(gpu.logits(data), cpu.logits(data), atol=1e-3)


def test_micro_batches_of_several_shapes_add_up(backbone):
    data = uneven_rows()
    whole, parts = (tuner(backbone(), data, device="cuda", forward=way, **EXACT) for way in ("stock", "auto"))
    parts.limit_micro_batch(3)
    assert parts.train(8).loss == pytest.approx(whole.train(8).loss, abs=1e-4)
    np.testing.assert_allclose(parts.logits(data), whole.logits(data), atol=1e-3)
    assert len(parts._forward._recordings) > 2


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_mixed_precision_learns_across_a_checkpoint(backbone, tmp_path, family, precision):
    data = keyword_rows(96)
    settings = {"precision": precision, "total_steps": 80, "batch_size": 16, "device": "cuda"}
    first, second = (tuner(backbone(family), data, **settings) for _ in "ab")
    first.train(30)
    first.save_checkpoint(tmp_path / "state")
    second.load_checkpoint(tmp_path / "state")
    second.train(80)
    second.save_model(tmp_path / "model")
    assert (score_saved(tmp_path / "model", data, device="cuda").argmax(1) == data.labels).mean() >= 0.9


def test_dropout_follows_the_step_and_not_when_a_graph_was_recorded(backbone, tmp_path):
    settings = {"dropout": 0.3, "learning_rate": 0, "precision": "fp32", "device": "cuda"}
    whole, resumed = (tuner(backbone(), random_rows([9, 20]), **settings) for _ in "ab")
    first = whole.train(1).loss
    whole.save_checkpoint(tmp_path / "state")
    resumed.load_checkpoint(tmp_path / "state")
    second = whole.train(2).loss
    assert abs(second - first) > 1e-3
    assert resumed.train(2).loss == pytest.approx(second, abs=1e-6)


@pytest.mark.parametrize("family", PACKED_FAMILIES)
def test_a_step_never_makes_the_host_wait(backbone, family):
    trial = tuner(backbone(family), keyword_rows(), device="cuda")
    trial.train(3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss, norm = trial._fit_gradient(trial._batch()), trial._update(1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert 0 < float(loss + norm) < 1e3


def test_a_model_that_makes_the_host_wait_trains_without_graphs(backbone):
    data = keyword_rows()
    waiting, plain = (tuner(backbone(), data, device="cuda", **EXACT) for _ in "ab")
    waiting._model.bert.embeddings.register_forward_hook(lambda module, inputs, hidden: hidden.cpu().cuda())
    assert waiting.train(4).loss == pytest.approx(plain.train(4).loss, abs=1e-4)
    assert ["no CUDA graphs" in note for note in waiting.notes] == [True]


def test_large_batches_record_no_graph(backbone):
    trial = tuner(backbone(), random_rows([LIMIT] * 64), batch_size=64, device="cuda")
    assert trial.train(2).tokens == 2 * 64 * LIMIT
    assert not trial._forward._recordings


def test_a_huge_rate_diverges(backbone):
    with pytest.raises(Diverged, match="lower learning rate"):
        tuner(backbone(), keyword_rows(), learning_rate=1e30, device="cuda").train(8)


@pytest.mark.parametrize("short_steps", [0, 1], ids=["at once", "while recording a second shape"])
def test_a_card_that_really_fills_up_gives_the_same_updates(backbone, short_steps):
    folder, data = backbone(intermediate_size=16384), random_rows([4] * 64 + [LIMIT] * 64)
    settings = {"batch_size": 64, "warmup_steps": 0, "device": "cuda", **EXACT}

    def trained():
        trial = tuner(folder, data, rows=np.arange(64), **settings)
        if short_steps:
            trial.train(short_steps)
        trial._rows, trial._shuffled = np.arange(64, 128), None
        return trial.train(4).loss, trial.logits(data), trial.notes

    roomy_loss, roomy_logits, notes = trained()
    assert notes == []
    gc.collect()
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 700 * 2**20
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties(0).total_memory)
    try:
        loss, logits, notes = trained()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "rows at a time" in notes[0]
    assert loss == pytest.approx(roomy_loss, abs=1e-3)
    np.testing.assert_allclose(logits, roomy_logits, atol=1e-2)


def test_one_trial_after_another_holds_no_more_memory(backbone):
    held = []
    for seed in range(5):
        tuner(backbone(), uneven_rows(), seed=seed, device="cuda").train(8)
        gc.collect()
        torch.cuda.empty_cache()
        held.append(torch.cuda.memory_reserved())
    assert held[-1] <= held[1]
