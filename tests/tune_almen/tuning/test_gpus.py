"""GPUs that torch cannot use. They are simulated, by giving torch's own questions the answers of such machines."""

import os
import warnings
from types import SimpleNamespace

import pytest
import torch

from almen_runtime.errors import InputError
from tests.tiny_models import tiny_backbone
from tune_almen.search import plan
from tune_almen.training import gpus
from tune_almen.training.devices import compute_dtype
from tune_almen.training.models import load_backbone
from tune_almen.training.packed.graphs import GraphedForward
from tune_almen.tuning.planning.hardware import only_usable_cards, this_machine

PASCAL, ADA, FUTURE = (6, 1), (8, 9), (13, 0)


@pytest.fixture(autouse=True)
def forget():
    for cached in (gpus.usable_gpus, gpus.tried_gpus):
        cached.cache_clear()
    yield
    for cached in (gpus.usable_gpus, gpus.tried_gpus):
        cached.cache_clear()


@pytest.fixture
def cards(monkeypatch):
    def install(*capabilities, built=("sm_75", "sm_80", "sm_90a", "sm_120", "compute_120")):
        found = [SimpleNamespace(name=f"Card {a}{b}", major=a, minor=b, total_memory=10**10) for a, b in capabilities]
        cuda = SimpleNamespace(
            is_available=lambda: True,
            device_count=lambda: len(found),
            get_device_properties=found.__getitem__,
            get_arch_list=lambda: list(built),
            DeferredCudaCallError=torch.cuda.DeferredCudaCallError,
        )
        monkeypatch.setattr(gpus, "torch", SimpleNamespace(**vars(torch) | {"cuda": cuda}))
        return cuda

    return install


def test_a_driver_that_is_too_old_leaves_the_search_to_the_cpu(cards, inline):
    cuda = cards(ADA)
    cuda.is_available = lambda: bool(warnings.warn("The NVIDIA driver on your system is too old", stacklevel=1))
    assert inline(learning_rates=[3e-3], epochs=1).finished
    assert sum("driver on your system is too old), so the CPU is used" in line for line in inline.said) == 1
    with pytest.raises(InputError, match="0 GPUs"):
        inline(learning_rates=[3e-3], epochs=1, gpus_per_trial=1)


def test_a_card_without_kernels_leaves_the_search_to_the_cpu(cards, base, tmp_path):
    cards(PASCAL)
    said = []
    assert plan(out=tmp_path, notify=said.append, **base)["gpus_per_trial"] == 0
    assert any("no kernels for Card 61 (compute capability 6.1), so the CPU is used" in line for line in said)


def test_only_the_supported_cards_are_given_to_ray(cards, monkeypatch):
    cards(PASCAL, ADA, FUTURE)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7,2")
    assert (this_machine().gpus, this_machine().device) == (2, "cuda:1")
    with only_usable_cards():
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "7,2"


@pytest.mark.skipif(torch.cuda.is_available(), reason="the step must fail")
def test_a_card_that_fails_its_first_step_leaves_the_trial_to_the_cpu(cards, inline):
    cards(ADA)
    assert inline(learning_rates=[3e-3], epochs=1).finished
    assert sum("torch cannot train on the GPU" in line for line in inline.said) == 1


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_trial_step_passes_where_torch_works(mode):
    with mode():
        assert gpus._failure_on("cpu") is None


def test_rocm_is_not_judged_by_cuda_versions_and_records_no_graphs(cards, monkeypatch, tmp_path):
    model = load_backbone(str(tiny_backbone(tmp_path / "bert")), 2, seed=0)
    assert GraphedForward(model, [])._recordable is None
    monkeypatch.setattr(torch.version, "hip", "7.0")
    cards(PASCAL, built=("gfx90a", "sm_90"))
    assert this_machine().gpus == 1
    assert GraphedForward(model, [])._recordable is False


def test_a_mac_trains_on_mps_in_float32_with_the_defaults_of_a_cpu(monkeypatch, base, tmp_path):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 10**10)
    monkeypatch.setattr(gpus, "_failure_on", lambda device: None)
    facts = plan(out=tmp_path, **base | {"max_lengths": None, "max_concurrent": None})
    assert (gpus.best_device(), facts["gpus_per_trial"], facts["trials_at_once"]) == ("mps", 1, 1)
    assert {compute_dtype(precision, torch.device("mps")) for precision in ("auto", "fast")} == {torch.float32}
