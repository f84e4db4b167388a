"""AdamW's parameter groups and schedule."""

import itertools
import re
from collections.abc import Mapping

import torch
from transformers import PreTrainedModel

from tune_almen.training.recipe import Recipe

_LAYER_NUMBER = re.compile(r"\.(?:layer|layers|h|block)\.(\d+)\.")
_BELOW_THE_LAYERS = re.compile(r"embed|\.encoder\.(LayerNorm|conv|relative_attention_bias)\.|\.(wte|wpe|shared)\.")
_SHARED_LAYERS = ".albert_layer_groups."


def rate_at(recipe: Recipe, step: int) -> float:
    """The learning rate of the update that follows `step` earlier ones.

    With a cool-down of 1 it is that of transformers' linear schedule. With a shorter one, the steps before the
    cool-down don't depend on the total, so a trial can be given its length while it runs.
    """
    if step < recipe.warmup_steps:
        return recipe.learning_rate * step / recipe.warmup_steps
    falling = max(1, min(recipe.total_steps - recipe.warmup_steps, recipe.cooldown * recipe.total_steps))
    left = max(0, recipe.total_steps - step)
    return recipe.learning_rate if left > falling else recipe.learning_rate * left / falling


def depths(names: list[str]) -> dict[str, int]:
    """How far below the head each parameter lies: the head 0, the top layer 1, the embeddings deepest.

    ALBERT's layers share their weights, so they count as one layer.
    """
    numbers = {name: int(found[1]) for name in names if (found := _LAYER_NUMBER.search(name))}
    numbers |= {name: 0 for name in names if _SHARED_LAYERS in name}
    layers = max(numbers.values(), default=0) + 1

    def depth_of(name: str) -> int:
        if name in numbers:
            return layers - numbers[name]
        return layers + 1 if _BELOW_THE_LAYERS.search(name) else 0

    return {name: depth_of(name) for name in names}


def build_optimizer(
    model: PreTrainedModel, recipe: Recipe, shares: Mapping[torch.Tensor, float] | None = None
) -> torch.optim.AdamW:
    """Fused AdamW. Each group's "share" of the scheduled rate is by its depth, unless `shares` has another."""
    parameters = dict(model.named_parameters())
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, depth in depths(list(parameters)).items():
        if not parameters[name].requires_grad:
            continue
        # Biases and the weights of norms are the vectors.
        decay = recipe.weight_decay if parameters[name].ndim > 1 else 0.0
        share = (shares or {}).get(parameters[name], recipe.layer_decay**depth)
        groups.setdefault((share, decay), []).append(parameters[name])
    optimizer = torch.optim.AdamW(
        [{"params": members, "share": share, "weight_decay": decay} for (share, decay), members in groups.items()],
        lr=recipe.learning_rate,
        eps=recipe.adam_epsilon,
        fused=True,
    )
    # AdamW would allocate these in the middle of its first step, where running out of memory can't be retried.
    for parameter in itertools.chain(*groups.values()):
        optimizer.state[parameter] = {
            "step": torch.zeros((), device=parameter.device),
            "exp_avg": torch.zeros_like(parameter),
            "exp_avg_sq": torch.zeros_like(parameter),
        }
    return optimizer
