"""A dense layer's products in 8 bits, as in SwitchBack (Wortsman et al. 2023).

Each token and each output has a scale of its own. The gradient of the weight sums over tokens, and stays in float32.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch
from torch import Tensor

from tune_almen.training.torch_internals import int8_product

_CELLS_AT_ONCE = 2**17
"""Rounding passes over its input five times, which is quick while that stays in the cache."""
_in_int8 = ContextVar("in_int8", default=False)


@contextmanager
def multiplying_in_int8(enabled: bool) -> Iterator[None]:
    token = _in_int8.set(enabled)
    try:
        yield
    finally:
        _in_int8.reset(token)


def is_int8() -> bool:
    return _in_int8.get()


@dataclass(frozen=True, eq=False)
class Rounded:
    """A matrix as whole numbers, and a column with the scale of each line."""

    numbers: Tensor
    scales: Tensor

    @classmethod
    def of(cls, matrix: Tensor) -> "Rounded":
        rounded = cls(torch.empty(matrix.shape, dtype=torch.int8), matrix.new_empty(len(matrix), 1))
        lines = max(1, _CELLS_AT_ONCE // matrix.shape[1])
        parts = (each.split(lines) for each in (matrix, rounded.numbers, rounded.scales))
        for part, numbers, scales in zip(*parts, strict=True):
            scratch = part.abs()
            torch.amax(scratch, 1, keepdim=True, out=scales).div_(127).clamp_min_(1e-30)
            numbers.copy_(torch.mul(part, scales.reciprocal(), out=scratch).round_())
        return rounded

    def times(self, numbers: Tensor) -> Tensor:
        product = int8_product(self.numbers, numbers)
        return product.view(torch.float32).copy_(product).mul_(self.scales)


def outputs(lines: Tensor, weight: Rounded, bias: Tensor | None) -> Tensor:
    product = Rounded.of(lines).times(weight.numbers.T)
    return product.mul_(weight.scales.T) if bias is None else torch.addcmul(bias, product, weight.scales.T, out=product)


def input_gradient(gradient: Tensor, weight: Rounded) -> Tensor:
    """The weight's scales go into the gradient, so that the forward pass's whole numbers serve again."""
    return Rounded.of(gradient * weight.scales.T).times(weight.numbers)
