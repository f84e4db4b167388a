import numpy as np
import pytest
import torch

from tests.tiny_models import FAMILIES
from tests.tune_almen.training.samples import keyword_rows, tuner
from tune_almen.training.scoring import best_device, score_saved

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("forward", ["stock", "packed", "compiled"])
def test_float32_steps_match_the_cpus(backbone, family, forward):
    data = keyword_rows(choice=True)
    settings = {"dropout": 0, "adam_epsilon": 1e-3, "precision": "fp32"}
    cpu = tuner(backbone(family), data, 1, forward="stock", **settings)
    gpu = tuner(backbone(family), data, 1, forward=forward, device="cuda", **settings)
    assert gpu.train(8).loss == pytest.approx(cpu.train(8).loss, abs=1e-3)
    np.testing.assert_allclose(gpu.logits(data), cpu.logits(data), atol=1e-3)


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_mixed_precision_learns_across_a_checkpoint(backbone, tmp_path, precision):
    data = keyword_rows(96)
    settings = {"precision": precision, "total_steps": 60, "batch_size": 16, "device": best_device()}
    first, second = (tuner(backbone(), data, **settings) for _ in "ab")
    first.train(30)
    first.save_checkpoint(tmp_path / "state")
    second.load_checkpoint(tmp_path / "state")
    second.train(60)
    second.save_model(tmp_path / "model")
    assert (score_saved(tmp_path / "model", data, device="cuda").argmax(1) == data.labels).mean() >= 0.9
