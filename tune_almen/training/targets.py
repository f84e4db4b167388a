"""What the output layer needs to know of the train labels: their scale, or how common each is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from tune_almen.training.losses import LOSSES


def output_layer(model: torch.nn.Module) -> torch.nn.Linear:
    return [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1]


@dataclass(frozen=True)
class Scale:
    """Numbers are learnt with a mean of 0 and a spread of 1, so that one learning rate suits any unit."""

    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, labels: np.ndarray, loss: str) -> Self:
        return cls(float(labels.mean()), float(labels.std()) or 1.0) if LOSSES[loss].targets == "number" else cls()

    def standardized(self, labels: np.ndarray) -> np.ndarray:
        return labels if self == Scale() else (labels - self.centre) / self.spread

    def in_own_units(self, outputs: np.ndarray) -> np.ndarray:
        return outputs if self == Scale() else outputs * self.spread + self.centre

    @contextmanager
    def built_into(self, model: torch.nn.Module) -> Iterator[None]:
        """For saving a model that answers without this scale. A logarithm can't be built in, and stays."""
        layer = output_layer(model)
        weight, bias = layer.weight.data, None if layer.bias is None else layer.bias.data
        try:
            layer.weight.data = weight * self.spread
            if bias is not None:
                layer.bias.data = bias * self.spread + self.centre
            yield
        finally:
            layer.weight.data = weight
            if bias is not None:
                layer.bias.data = bias


def target_scale(model: torch.nn.Module, labels: np.ndarray, loss: str) -> Scale:
    """The scale on which the model is to learn these labels."""
    scale = Scale.of(labels, loss)
    if output_layer(model).bias is None:  # As in decoders. There is then no place for a centre.
        return Scale(0.0, float(np.hypot(scale.centre, scale.spread)))
    return scale


def initialize_bias(model: torch.nn.Module, labels: np.ndarray, loss: str) -> None:
    """Start the output layer's bias where the loss wants it."""
    bias, first_bias = output_layer(model).bias, LOSSES[loss].first_bias
    if bias is not None and first_bias is not None:
        bias.data.copy_(torch.from_numpy(first_bias(labels)))


def answer_in_float32(model: torch.nn.Module) -> None:
    """Sixteen bits hold three digits, which would round a year or a price."""
    layer = output_layer(model)

    def again(_: torch.nn.Module, inputs: tuple[torch.Tensor, ...], __: torch.Tensor) -> torch.Tensor:
        with torch.autocast(inputs[0].device.type, enabled=False):
            return torch.nn.functional.linear(inputs[0].float(), layer.weight, layer.bias)

    layer.register_forward_hook(again)
