"""Loading a backbone with a fresh output layer. Its files are read once for all the trials of a process."""

import copy
import functools
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import (
    PretrainedConfig,
    PreTrainedModel,
)

from almen_runtime.errors import InputError
from almen_runtime.readout.outputs import Level
from tune_almen.training.configs import dropout_rates, saved_level
from tune_almen.training.devices import seeded
from tune_almen.training.loading import LOADING_OPTIONS, first_few, quiet, read_model
from tune_almen.training.targets import output_layer

_BACKBONES_KEPT = 2
"""Each holds all its weights in memory."""


@dataclass(frozen=True, eq=False)
class _Pretrained:
    model_class: type[PreTrainedModel]
    config: PretrainedConfig
    weights: dict[str, torch.Tensor]
    """What the checkpoint supplies, less its output layer. Never written to."""
    output_weight: torch.Tensor | None
    """That of the checkpoint's own output layer, if it has one."""
    output_bias: torch.Tensor | None


def load_backbone(
    source: str,
    outputs: int,
    seed: int,
    *,
    dropout: float | None = None,
    labels: tuple[str, ...] | None = None,
    problem_type: str | None = None,
    level: Level = "sequence",
    borrowed: bool = False,
) -> PreTrainedModel:
    """Load a folder or Hub name as a float32 classifier of sequences or of tokens, in evaluation mode.

    The output layer is always drawn anew from `seed`, as is any other part of the head that the checkpoint lacks.
    `borrowed` weights are shared with other models, so whoever changes one must copy it first.
    """
    pretrained = _read_pretrained(source, file_stamps(source), level)
    config = copy.deepcopy(pretrained.config)
    names = labels or [f"LABEL_{index}" for index in range(outputs)]
    config.id2label = dict(enumerate(names))
    config.label2id = {name: index for index, name in enumerate(names)}
    config.problem_type = problem_type
    if dropout is not None:
        for key in dropout_rates(config):
            setattr(config, key, float(dropout))
    weights = {name: tensor.detach() if borrowed else tensor.clone() for name, tensor in pretrained.weights.items()}
    with quiet(), seeded(torch.device("cpu"), seed):
        return pretrained.model_class.from_pretrained(None, config=config, state_dict=weights, **LOADING_OPTIONS)


def pretrained_outputs(source: str, level: Level = "sequence") -> torch.Tensor:
    """The weight of the output layer that a backbone came with, such as that of inference's three classes."""
    if (weight := _read_pretrained(source, file_stamps(source), level).output_weight) is None:
        raise no_head_to_reuse(source)
    return weight


@torch.no_grad()
def keep_outputs(model: PreTrainedModel, source: str, level: Level) -> bool:
    """Give each of the model's labels the output that the checkpoint has for it. Says whether all have one."""
    pretrained, layer = _read_pretrained(source, file_stamps(source), level), output_layer(model)
    if pretrained.output_weight is None:
        return False
    known = {name: index for index, name in pretrained.config.id2label.items()}
    shared = {index: known[name] for index, name in model.config.id2label.items() if name in known}
    for own, old in ((layer.weight, pretrained.output_weight), (layer.bias, pretrained.output_bias)):
        if own is not None and old is not None:
            own[list(shared)] = old[list(shared.values())].to(own.device)
    return len(shared) == layer.out_features


def has_output_layer(source: str, level: Level = "sequence") -> bool:
    return _read_pretrained(source, file_stamps(source), level).output_weight is not None


def no_head_to_reuse(backbone: str) -> InputError:
    return InputError(
        f"--head reuse needs a checkpoint that is a classifier already, and {backbone} is not. "
        "Give it the head `probe` or `fresh`."
    )


def file_stamps(source: str) -> tuple[tuple[str, int, int, int], ...]:
    """Something that changes when a local backbone's files do."""
    folder = Path(source)
    if not folder.is_dir():
        return ()
    stats = {str(path): path.stat() for path in sorted(folder.resolve().iterdir()) if path.is_file()}
    return tuple((name, stat.st_ino, stat.st_size, stat.st_ctime_ns) for name, stat in stats.items())


def forget_pretrained() -> None:
    _read_pretrained.cache_clear()


@functools.lru_cache(maxsize=_BACKBONES_KEPT)
def _read_pretrained(source: str, stamps: tuple[object, ...], level: Level) -> _Pretrained:
    model, absent = read_model(source, level)
    encoder = f"{model.base_model_prefix}."
    # BERT and ALBERT keep their pooler inside the encoder, but it is a part of the head.
    lacking = {name for name in absent if name.startswith(encoder) and not name.startswith(f"{encoder}pooler.")}
    if lacking:
        raise InputError(
            f"The backbone {source} lacks encoder weights, or they do not fit its config.json: {first_few(lacking)}. "
            "Download or save it again, or choose another backbone."
        )
    linear = [name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
    fresh = absent | {f"{linear[-1]}.weight", f"{linear[-1]}.bias"}
    weights = {name: tensor for name, tensor in model.state_dict().items() if name not in fresh}
    # A classifier of sequences and one of tokens may give their output layers one name.
    is_own = f"{linear[-1]}.weight" not in absent and level == saved_level(model.config)
    layer = output_layer(model)
    weight, bias = (each.detach() if is_own and each is not None else None for each in (layer.weight, layer.bias))
    return _Pretrained(type(model), model.config, weights, weight, bias)
