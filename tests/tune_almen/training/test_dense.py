import numpy as np
import pytest
import torch

from tests.tune_almen.training.samples import keyword_rows, tuner
from tune_almen.training.devices import autocast, cpu_has_bf16
from tune_almen.training.packed.dense import Dense, use_fast_dense_layers
from tune_almen.training.scoring import score_saved


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(3,), (2, 150)], ids=["small", "large"])
@pytest.mark.parametrize(("learns", "passes_gradient"), [(True, True), (True, False), (False, True), (False, False)])
def test_a_dense_layer_gives_torchs_outputs_and_gradients(dtype, shape, learns, passes_gradient):
    results = []
    for is_fast in (False, True):
        torch.manual_seed(0)
        layer = torch.nn.Linear(96, 160).requires_grad_(learns)
        rows, slopes = torch.randn(*shape, 96, requires_grad=passes_gradient), torch.randn(*shape, 160)
        if is_fast:
            use_fast_dense_layers(layer)
        with autocast(torch.device("cpu"), dtype):
            outputs = layer(rows)
        if outputs.requires_grad:
            (outputs * slopes).sum().backward()
        results.append([outputs, rows.grad, layer.weight.grad, layer.bias.grad])
    assert type(layer) is Dense
    tolerance = 1e-4 if dtype == torch.float32 else 2e-2
    torch.testing.assert_close(*results, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("rows", [1, 15, 128, 129])
def test_predicting_with_a_weight_that_is_arranged_once_gives_torchs_outputs(rows):
    layer, inputs = torch.nn.Linear(384, 256), torch.randn(rows, 384)
    expected = layer(inputs).detach()
    use_fast_dense_layers(layer)
    with torch.inference_mode():
        for _ in range(2):
            torch.testing.assert_close(layer(inputs), expected, atol=1e-5, rtol=1e-5)


@pytest.mark.skipif(not cpu_has_bf16(), reason="needs a CPU with bf16")
def test_by_default_a_cpu_trains_in_bf16_and_stores_the_logits_of_float32(backbone, tmp_path):
    data, folder = keyword_rows(), backbone(hidden_size=256)
    trials = {each: tuner(folder, data, precision=each, frozen_layers=1) for each in ("auto", "fast", "fp32")}
    losses = {name: trial.train(4).loss for name, trial in trials.items()}
    assert losses["auto"] == losses["fast"] != losses["fp32"]
    trials["auto"].save_model(tmp_path)
    np.testing.assert_allclose(trials["auto"].logits(data), score_saved(tmp_path, data, forward="stock"), atol=1e-4)
