"""Dense layers on a CPU, where they are most of the work."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tune_almen.training.devices import cpu_has_bf16

# In a smaller product, oneDNN's preparation takes longer than it saves.
_LEAST_MULTIPLICATIONS = 2**22


@functools.cache
def _onednn_leads_in_float32() -> bool:
    """torch multiplies float32 with MKL, which leaves the AVX-512 of AMD's CPUs unused. Only they have SSE4a."""
    has = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}  # From torch 2.11.
    return torch.backends.mkldnn.is_available() and bool(has.get("avx512_f") and has.get("sse4a"))


def _onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear` by the fastest library, without a gradient."""
    is_large = rows.numel() * len(weight) >= _LEAST_MULTIPLICATIONS
    if is_large and rows.is_cpu and rows.dtype == torch.float32 and _onednn_leads_in_float32():
        return _onednn_linear(rows, weight, bias)
    return functional.linear(rows, weight, bias)


def _compute_dtype() -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32


class _Dense(torch.autograd.Function):
    """Under autocast, torch's own gives the weights' gradient transposed, and turning it takes a sixth of a step."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weight := weight.to(rows.dtype))
        return product(rows, weight, None if bias is None else bias.to(rows.dtype))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), needs = ctx.saved_tensors, ctx.needs_input_grad
        lines = gradient.flatten(0, -2)
        return (
            product(gradient, weight.T) if needs[0] else None,
            product(lines.T, rows.flatten(0, -2).T).float() if needs[1] else None,
            lines.sum(0).float() if needs[2] else None,
        )


def dense(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`functional.linear`, on any device."""
    if not rows.is_cpu or torch.compiler.is_exporting() or torch.jit.is_tracing():
        return functional.linear(rows, weight, bias)
    return _Dense.apply(rows.to(_compute_dtype()), weight, bias)


class Dense(torch.nn.Linear):
    """A weight that takes no gradient must not change, since its 16-bit copy is kept."""

    _rounded: Tensor | None = None
    _arranged: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self.weight.requires_grad or _compute_dtype() != torch.bfloat16 or not cpu_has_bf16():
            return dense(input, self.weight, self.bias)
        if input.requires_grad:
            if self._rounded is None:
                self._rounded = self.weight.bfloat16()
            return dense(input, self._rounded, self.bias)
        if self._arranged is None:  # In the order in which oneDNN reads it, which it would work out for each batch.
            self._arranged = torch.ops.mkldnn._reorder_linear_weight(self.weight.bfloat16(), 1024)
        return _onednn_linear(input.bfloat16(), self._arranged, None if self.bias is None else self.bias.bfloat16())


def use_fast_dense_layers(encoder: torch.nn.Module) -> None:
    for module in encoder.modules():
        if type(module) is torch.nn.Linear and module.weight.is_cpu:
            module.__class__ = Dense
