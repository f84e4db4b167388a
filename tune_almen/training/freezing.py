"""Training only a model's upper layers."""

import torch
from transformers import PreTrainedModel

from almen_runtime.errors import InputError
from tune_almen.training.configs import shape_of
from tune_almen.training.optimizer import depths


def separate_layers(model: PreTrainedModel) -> int:
    """How many layers can be frozen one by one: 0 if they share weights, as ALBERT's do, or can't be told apart."""
    layers = max(depths([name for name, _ in model.named_parameters()]).values()) - 1
    return layers if layers == shape_of(model.config)[1] and not model.config.is_encoder_decoder else 0


def check_frozen_layers(count: int, layers: int, backbone: str) -> None:
    if count and count >= layers:
        reason = (
            f"has {layers} layers, and one must be left to train. Give --frozen-layers {layers - 1} or fewer"
            if layers
            else "has layers that share their weights or cannot be told apart. Give it frozen_layers = 0"
        )
        raise InputError(f"Cannot freeze {count} layers: {backbone} {reason}.")


def lowest_parameters(model: PreTrainedModel, count: int) -> list[torch.nn.Parameter]:
    """The weights of the lowest `count` layers and of all below them."""
    parameters, trained = dict(model.named_parameters()), separate_layers(model) - count
    return [parameters[name] for name, depth in depths(list(parameters)).items() if depth > trained]


def freeze(model: PreTrainedModel, count: int) -> None:
    for parameter in lowest_parameters(model, count):
        parameter.requires_grad_(False)


def begin_training(model: PreTrainedModel) -> None:
    """Training mode, but without dropout in the frozen parts, whose outputs then depend on the text alone."""
    model.train()
    if not all(parameter.requires_grad for parameter in model.parameters()):
        for module in model.modules():
            if {parameter.requires_grad for parameter in module.parameters()} == {False}:
                module.eval()
