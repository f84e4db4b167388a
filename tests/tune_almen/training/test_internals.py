"""What is relied on of torch's and transformers' private names."""

import sys
from pathlib import Path

import pytest
import torch
from torch.nn import functional
from transformers import AutoModel

from tune_almen.training.devices import autocast, cpu_has_bf16
from tune_almen.training.torch_internals import has_avx512_bf16, in_onednn_layout, int8_product, onednn_linear, zero_all
from tune_almen.training.transformers_internals import allow_mixed_precision, deberta_buckets, uses_sdpa


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_onednn_gives_torchs_product_from_a_weight_in_either_layout(dtype):
    if dtype == torch.bfloat16 and not cpu_has_bf16():
        pytest.skip("needs a CPU with bf16")
    torch.manual_seed(0)
    rows, weight, bias = (torch.randn(shape).to(dtype) for shape in ((5, 32), (48, 32), (48,)))
    tolerance = 1e-4 if dtype == torch.float32 else 5e-2
    for given in (weight, in_onednn_layout(weight)):
        found, expected = onednn_linear(rows, given, bias), functional.linear(rows, weight, bias)
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux")
def test_torch_finds_the_bf16_instructions_that_the_system_does():
    assert has_avx512_bf16() is ("avx512_bf16" in Path("/proc/cpuinfo").read_text())


def test_the_product_of_the_largest_int8_numbers_is_exact():
    left, right = torch.full((20, 4096), 127, dtype=torch.int8), torch.full((4096, 8), -127, dtype=torch.int8)
    assert int8_product(left, right).eq(-127 * 127 * 4096).all()


def test_tensors_are_zeroed_in_place():
    tensors = [torch.ones(3), torch.full((2, 2), torch.nan)]
    zero_all(tensors)
    assert not any(tensor.any() for tensor in tensors)


@pytest.mark.parametrize(("attention", "expected"), [("sdpa", True), ("eager", False)])
def test_a_config_tells_its_models_attention(backbone, attention, expected):
    assert uses_sdpa(AutoModel.from_pretrained(backbone(), attn_implementation=attention).config) is expected


def test_deberta_keeps_near_distances_and_buckets_far_ones():
    distances = torch.tensor([-511, -3, 0, 128, 300, 301, 511])
    assert deberta_buckets(distances, 256, 512).tolist() == [-255, -3, 0, 128, 207, 207, 255]


def test_deberta_v1_needs_the_patch_for_mixed_precision_and_works_with_it(backbone):
    model, ids = AutoModel.from_pretrained(backbone("deberta")), torch.tensor([[2, 10, 11, 3]])
    expected = model(ids).last_hidden_state
    with autocast(torch.device("cpu"), torch.bfloat16):
        with pytest.raises(RuntimeError, match="overflow"):
            model(ids)
        allow_mixed_precision(model)
        torch.testing.assert_close(model(ids).last_hidden_state.float(), expected, atol=0.1, rtol=0)
