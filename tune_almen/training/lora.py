"""LoRA: training a low-rank change to each dense layer, in place of the layer itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from almen_runtime.errors import InputError
from tune_almen.training.devices import seeded
from tune_almen.training.optimizer import depths

_ADAPTER = "default"


def adaptable_layers(model: PreTrainedModel) -> dict[str, torch.nn.Module]:
    """The dense layers below the head that take a gradient."""
    depth = depths([name for name, _ in model.named_parameters()])
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D) and depth.get(f"{name}.weight") and module.weight.requires_grad
    }


def takes_no_lora(backbone: str) -> InputError:
    return InputError(f"The layers of {backbone} cannot take LoRA. Give --lora-rank 0.")


def add_adapters(model: PreTrainedModel, rank: int, seed: int) -> None:
    """Of what takes a gradient, the head goes on doing so, and the dense layers below it get an adapter."""
    from peft import LoraConfig, inject_adapter_in_model

    parameters = dict(model.named_parameters())
    head = [parameters[name] for name, depth in depths(list(parameters)).items() if not depth]
    if not (layers := adaptable_layers(model)):
        raise takes_no_lora(f"a {model.config.model_type} model")
    is_transposed = any(isinstance(each, Conv1D) for each in layers.values())
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=list(layers), fan_in_fan_out=is_transposed)
    with seeded(torch.device("cpu"), seed, 2):
        inject_adapter_in_model(config, model, _ADAPTER)
    for parameter in head:
        parameter.requires_grad_()
    model.eval()


def is_adapted(layer: torch.nn.Module) -> bool:
    return hasattr(layer, "lora_A")


def whole_weight(layer: Any) -> torch.Tensor:
    """A dense layer's weight, with its adapter's change if it has one."""
    return layer.weight + layer.get_delta_weight(_ADAPTER) if is_adapted(layer) else layer.weight


@contextmanager
def merged_adapters(model: PreTrainedModel) -> Iterator[None]:
    """Give the model stock layers with the present values, for saving. peft's own merge cannot be undone exactly."""
    adapted: dict[str, Any] = {name: module for name, module in model.named_modules() if is_adapted(module)}
    try:
        for name, module in adapted.items():
            plain = torch.nn.Module()
            plain.weight, plain.bias = torch.nn.Parameter(whole_weight(module).detach().cpu()), module.bias
            model.set_submodule(name, plain)
        yield
    finally:
        for name, module in adapted.items():
            model.set_submodule(name, module)
