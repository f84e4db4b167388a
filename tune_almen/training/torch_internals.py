"""Every use of torch's private names. Each has no public equal, and a test that fails when torch changes it."""

import torch
from torch import Tensor

_USUAL_TOKENS = 1024
"""The size of batch for which oneDNN arranges a weight. It is only a hint."""


def has_avx512_bf16() -> bool:
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.cpu._is_avx512_bf16_supported()  # Before torch 2.11.


def onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`functional.linear` by oneDNN, with the bias fused into the product and without a gradient."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


def in_onednn_layout(weight: Tensor) -> Tensor:
    """For `onednn_linear`, which would otherwise arrange the weight anew for each batch."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_TOKENS)


def int8_product(left: Tensor, right: Tensor) -> Tensor:
    """Of two matrices, exact in int32."""
    return torch._int_mm(left, right)


def zero_all(tensors: list[Tensor]) -> None:
    """On a GPU this launches a few kernels, where a loop would launch one for each tensor."""
    torch._foreach_zero_(tensors)
