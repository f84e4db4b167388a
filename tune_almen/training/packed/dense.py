"""Dense layers on a CPU, where they are most of the work."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tune_almen.training.devices import cpu_has_bf16, onednn_can_use
from tune_almen.training.packed import int8
from tune_almen.training.torch_internals import in_onednn_layout, onednn_linear

# In a smaller product, oneDNN's preparation takes longer than it saves.
_LEAST_MULTIPLICATIONS = 2**22
# With so few rows, arranging or rounding a weight takes as long as the product. A smaller one is not worth a copy.
_FEW_ROWS, _LEAST_ARRANGED_WEIGHTS = 128, 2**16
# A narrower weight, such as an adapter's, saves less than rounding its input takes.
_NARROWEST_IN_INT8 = 32
# With more of the tokens left, picking them out takes longer than it saves.
_MOST_PICKED = 0.85
_skips_zero_gradients = ContextVar("skips_zero_gradients", default=False)


def _onednn_leads_in_float32() -> bool:
    """torch multiplies float32 with MKL, which leaves the AVX-512 of AMD's CPUs unused. Only they have SSE4a."""
    return onednn_can_use("avx512_f", "sse4a")


@functools.cache
def _is_x86() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear` by the fastest library, without a gradient."""
    if rows.is_cpu and rows.numel() * len(weight) >= _LEAST_MULTIPLICATIONS:
        # In bf16 torch uses oneDNN too, but first fills the result with the bias.
        fuses_bias = rows.dtype == torch.bfloat16 and bias is not None and cpu_has_bf16()
        if fuses_bias or (rows.dtype == torch.float32 and _onednn_leads_in_float32()):
            return onednn_linear(rows, weight, bias)
    return functional.linear(rows, weight, bias)


def _compute_dtype() -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32


class _Dense(torch.autograd.Function):
    """Under autocast, torch's own gives the weights' gradient transposed, and turning it takes a sixth of a step."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        weight = weight.to(rows.dtype)
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weight)
        is_int8 = int8.is_int8() and rows.shape[:-1].numel() > _FEW_ROWS and min(weight.shape) >= _NARROWEST_IN_INT8
        ctx.rounded = int8.Rounded.of(weight) if is_int8 else None
        if is_int8:
            return int8.outputs(rows.flatten(0, -2), ctx.rounded, bias).unflatten(0, rows.shape[:-1])
        return product(rows, weight, None if bias is None else bias.to(rows.dtype))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), needs = ctx.saved_tensors, ctx.needs_input_grad
        lines, picked = gradient.flatten(0, -2), None
        rows = None if rows is None else rows.flatten(0, -2)
        if _skips_zero_gradients.get():
            (live,) = torch.linalg.vector_norm(lines, dim=1).nonzero(as_tuple=True)
            if len(live) <= _MOST_PICKED * len(lines):
                picked, lines = live, lines.index_select(0, live)
                rows = None if rows is None else rows.index_select(0, live)
        of_rows = None
        if needs[0]:
            of_rows = product(lines, weight.T) if ctx.rounded is None else int8.input_gradient(lines, ctx.rounded)
        if of_rows is not None and picked is not None:
            of_rows = of_rows.new_zeros(gradient.shape[:-1].numel(), weight.shape[1]).index_copy_(0, picked, of_rows)
        return (
            None if of_rows is None else of_rows.view(*gradient.shape[:-1], -1),
            None if rows is None else product(lines.T, rows.T).float(),
            lines.sum(0).float() if needs[2] else None,
        )


@contextmanager
def skipping_zero_gradients(enabled: bool) -> Iterator[None]:
    """A backward pass inside this leaves the tokens that have no gradient out of its products."""
    token = _skips_zero_gradients.set(enabled)
    try:
        yield
    finally:
        _skips_zero_gradients.reset(token)


def dense(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`functional.linear`, on any device."""
    if not rows.is_cpu or torch.compiler.is_exporting():
        return functional.linear(rows, weight, bias)
    return _Dense.apply(rows.to(_compute_dtype()), weight, bias)


class Dense(torch.nn.Linear):
    """A weight that takes no gradient, or is used in inference mode, must not change, since copies of it are kept."""

    _rounded: Tensor | None = None
    _arranged: Tensor | None = None
    _arranged_for_few: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_inference_mode_enabled() and input.is_cpu and _compute_dtype() == torch.float32:
            return self._predicted(input)
        if self.weight.requires_grad or _compute_dtype() != torch.bfloat16 or not cpu_has_bf16():
            return dense(input, self.weight, self.bias)
        if input.requires_grad:
            if self._rounded is None:
                self._rounded = self.weight.bfloat16()
            return dense(input, self._rounded, self.bias)
        if self._arranged is None:
            self._arranged = in_onednn_layout(self.weight.bfloat16())
        return onednn_linear(input.bfloat16(), self._arranged, None if self.bias is None else self.bias.bfloat16())

    def _predicted(self, rows: Tensor) -> Tensor:
        weight = self.weight
        if rows.numel() > _FEW_ROWS * self.in_features or weight.numel() < _LEAST_ARRANGED_WEIGHTS or not _is_x86():
            return product(rows, weight, self.bias)
        if self._arranged_for_few is None:
            self._arranged_for_few = in_onednn_layout(weight)
        return onednn_linear(rows, self._arranged_for_few, self.bias)


def use_fast_dense_layers(encoder: torch.nn.Module) -> None:
    for module in encoder.modules():
        if type(module) is torch.nn.Linear and module.weight.is_cpu:
            module.__class__ = Dense


def has_fast_dense_layers(model: torch.nn.Module) -> bool:
    return any(isinstance(module, Dense) for module in model.modules())
