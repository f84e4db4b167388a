import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from almen_runtime.errors import InputError
from tests.tiny_models import FAMILIES, tiny_backbone
from tests.tune_almen.training.samples import COMPARABLE, keyword_rows, random_rows, tuner
from tune_almen.training.frozen_store import DiskStore, MemoryStore, keeping_frozen_outputs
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


def test_a_text_passes_the_frozen_layers_once_for_all_epochs_seeds_and_workers(tmp_path):
    folder, data = str(tiny_backbone(tmp_path / "bert")), random_rows([5, 9, 7, 30] * 5)
    first, second = (tuner(folder, data, frozen_layers=1, seed=seed, dropout=seed / 10) for seed in (1, 2))
    seen = [count_frozen_tokens(trial) for trial in (first, second)]
    for trial in (first, second):
        with keeping_frozen_outputs(DiskStore(tmp_path / "store", workers=2)):
            trial.train(8)
            trial.logits(data)
    assert [sum(each) for each in seen] == [len(data.token_ids), 0]


def test_workers_that_meet_one_batch_together_each_compute_half_of_it(tmp_path):
    folder, data = str(tiny_backbone(tmp_path / "bert")), random_rows([30] * 20)
    trials, both_at_work = [tuner(folder, data, frozen_layers=1) for _ in "ab"], threading.Barrier(2, timeout=30)
    seen = [count_frozen_tokens(trial) for trial in trials]

    def meet(*_):
        both_at_work.wait()

    for trial in trials:
        trial._model.bert.embeddings.register_forward_hook(meet)

    def score(trial):
        with keeping_frozen_outputs(DiskStore(tmp_path / "store", workers=2)):
            return trial.logits(data)

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(score, trials))
    assert seen == [[300], [300]]
    np.testing.assert_allclose(results, [tuner(folder, data, forward="stock").logits(data)] * 2, atol=1e-5)


def test_other_weights_or_token_types_are_not_taken_for_what_is_remembered(tmp_path):
    data = random_rows([5, 9, 7], pairs=True)
    with keeping_frozen_outputs(MemoryStore()):
        for changes in ({}, {"initializer_range": 0.2}, {"initializer_range": 0.2, "hidden_act": "relu"}):
            folder = str(tiny_backbone(tmp_path, **changes))
            frozen, stock = tuner(folder, data, frozen_layers=1), tuner(folder, data, forward="stock")
            for _ in range(2):
                np.testing.assert_allclose(frozen.logits(data), stock.logits(data), atol=1e-5)
                data.type_ids[:] = 1 - data.type_ids


def test_what_does_not_fit_is_computed_again(tmp_path):
    trial = tuner(str(tiny_backbone(tmp_path)), random_rows([5] * 20), frozen_layers=1)
    seen = count_frozen_tokens(trial)
    with keeping_frozen_outputs(MemoryStore(limit=50 * 32 * 4)):
        trial.train(4)
    assert sum(seen) == 150


def test_a_store_on_disk_keeps_to_its_limit_and_makes_room_only_of_what_is_idle(tmp_path, monkeypatch):
    store, keys, value = DiskStore(tmp_path / "store", 1, limit=2**21), [bytes([n]) for n in range(30)], bytes(10**5)

    def fill(source):
        for key in keys:
            store.get(source, [key])
            store.put(source, {key: value})
        return len(store.get(source, keys))

    assert 10 < fill("first") < 21 and fill("second") == 0
    later = time.time() + 1000
    monkeypatch.setattr(time, "time", lambda: later)
    assert fill("second") > 10 and not store.get("first", keys)
    assert sum(file.stat().st_size for file in tmp_path.glob("store/*")) <= 2**21
    store.close()
    assert not list(tmp_path.iterdir())


def test_a_store_that_cannot_be_written_costs_only_time(backbone, tmp_path):
    (tmp_path / "file").touch()
    data = keyword_rows()
    with keeping_frozen_outputs(DiskStore(tmp_path / "file" / "store", workers=2)):
        loss = tuner(backbone(), data, frozen_layers=1).train(8).loss
    assert loss == pytest.approx(tuner(backbone(), data, frozen_layers=1).train(8).loss, abs=1e-5)


def test_training_leaves_the_pretrained_weights_of_the_next_trial_as_they_were(backbone):
    data = keyword_rows()
    before = tuner(backbone(), data).logits(data)
    for settings in ({}, {"frozen_layers": 1}, {"forward": "stock"}, {"head": "probe"}):
        tuner(backbone(), data, **settings).train(4)
    np.testing.assert_array_equal(tuner(backbone(), data).logits(data), before)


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


def test_the_store_of_a_killed_worker_goes_and_one_in_use_stays(tmp_path):
    program = f"""
import os, pathlib
from tune_almen.training.frozen_store import DiskStore
(store := DiskStore(pathlib.Path({str(tmp_path / "killed")!r}), 1)).put("layers", {{b"text": b"states"}})
os._exit(0)"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert (tmp_path / "killed" / "outputs.sqlite").exists()
    stores = [DiskStore(tmp_path / name, 2) for name in ("busy", "busy", "other")]
    for store in stores:
        store.put("layers", {b"text": b"states"})
    for store in stores[1:]:
        store.close()
    assert [folder.name for folder in tmp_path.iterdir()] == ["busy"]
