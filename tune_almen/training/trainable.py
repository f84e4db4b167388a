"""Deciding which of a model's weights learn."""

from transformers import PreTrainedModel

from tune_almen.training.batches import DeviceTokens
from tune_almen.training.forward import Forward, choose_forward, with_frozen_cache
from tune_almen.training.freezing import check_frozen_layers, freeze, separate_layers
from tune_almen.training.frozen_store import MemoryStore
from tune_almen.training.lora import add_adapters
from tune_almen.training.recipe import Recipe
from tune_almen.training.vocabulary import train_used_rows_only


def make_trainable(
    model: PreTrainedModel, backbone: str, recipe: Recipe, train: DeviceTokens, notes: list[str]
) -> Forward:
    """Freeze layers and add adapters as the recipe says, and give the forward pass to train with."""
    mode = recipe.forward
    if recipe.frozen_layers:
        check_frozen_layers(recipe.frozen_layers, separate_layers(model), backbone)
        freeze(model, recipe.frozen_layers)
    if recipe.lora_rank:
        add_adapters(model, recipe.lora_rank, recipe.seed)
        mode = "packed" if mode == "auto" else mode  # Adapters have not been run as CUDA graphs.
    forward = choose_forward(model, mode, train.device, notes)
    if not (recipe.frozen_layers or recipe.lora_rank) and mode != "stock":
        train_used_rows_only(model, train.data.token_ids)
    for parameter in model.parameters():
        if parameter.requires_grad and parameter.is_cpu:  # Until now it was shared with the backbone's other trials.
            parameter.data = parameter.data.clone()
    return with_frozen_cache(forward, model, recipe.frozen_layers, MemoryStore())
