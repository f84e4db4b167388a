"""Training only a model's upper layers."""

from transformers import PreTrainedModel

from search_spaces.errors import InputError
from tune_almen.training.optimizer import depths


def separate_layers(model: PreTrainedModel) -> int:
    """How many layers have weights of their own. ALBERT has one."""
    return max(depths([name for name, _ in model.named_parameters()]).values()) - 1


def check_frozen_layers(count: int, layers: int, backbone: str) -> None:
    if count and count >= layers:
        mend = f"Give --frozen-layers {layers - 1} or fewer." if layers > 1 else "Give it frozen_layers = 0."
        reason = f"has {layers} layers" if layers > 1 else "has one set of weights for all its layers"
        raise InputError(f"Cannot freeze {count} layers: {backbone} {reason}, and one must be left to train. {mend}")


def freeze(model: PreTrainedModel, count: int) -> None:
    """Fix the weights of the lowest `count` layers and of all below them."""
    parameters, trained = dict(model.named_parameters()), separate_layers(model) - count
    for name, depth in depths(list(parameters)).items():
        parameters[name].requires_grad_(depth <= trained)


def begin_training(model: PreTrainedModel) -> None:
    """Training mode, but without dropout in the frozen parts, whose outputs then depend on the text alone."""
    model.train()
    if not all(parameter.requires_grad for parameter in model.parameters()):
        for module in model.modules():
            if {parameter.requires_grad for parameter in module.parameters()} == {False}:
                module.eval()
