"""Loading a backbone with a fresh output layer."""

import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    PretrainedConfig,
    PreTrainedModel,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES
from transformers.utils import logging as transformers_logging

from almen_runtime.errors import InputError
from almen_runtime.readout.outputs import Level
from tune_almen.training.devices import is_out_of_memory, seeded
from tune_almen.training.targets import answer_in_float32, output_layer

_POSITIONS_AFTER_PADDING = (
    *("roberta", "xlm-roberta", "xlm-roberta-xl", "camembert", "mpnet", "longformer", "roberta-prelayernorm"),
    *("data2vec-text", "ibert", "luke", "xmod", "esm", "markuplm", "lilt"),
)
_USUAL_LIMIT = 512
_PER_TOKEN = "ForTokenClassification"
AUTO_CLASSES: dict[Level, Any] = {
    "sequence": AutoModelForSequenceClassification,
    "token": AutoModelForTokenClassification,
}
# A tokenizer that states no limit reports 1e30.
_NO_LIMIT = 10**9
# By default transformers takes the checkpoint's own dtype, and may swap in kernels that it fetches from the Hub.
_LOADING = {"dtype": torch.float32, "use_kernels": False}


@dataclass(frozen=True, eq=False)
class _Pretrained:
    model_class: type[PreTrainedModel]
    config: PretrainedConfig
    weights: dict[str, torch.Tensor]
    """What the checkpoint supplies, less its output layer. Never written to."""
    output_weight: torch.Tensor | None
    """That of the checkpoint's own output layer, if it has one."""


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
        for key in _dropout_rates(config):
            setattr(config, key, float(dropout))
    weights = {name: tensor.detach() if borrowed else tensor.clone() for name, tensor in pretrained.weights.items()}
    with quiet(), seeded(torch.device("cpu"), seed):
        return pretrained.model_class.from_pretrained(None, config=config, state_dict=weights, **_LOADING)


def pretrained_outputs(source: str, level: Level = "sequence") -> torch.Tensor:
    """The weight of the output layer that a backbone came with, such as that of inference's three classes."""
    if (weight := _read_pretrained(source, file_stamps(source), level).output_weight) is None:
        raise no_head_to_reuse(source)
    return weight


def has_output_layer(source: str, level: Level = "sequence") -> bool:
    return _read_pretrained(source, file_stamps(source), level).output_weight is not None


def no_head_to_reuse(backbone: str) -> InputError:
    return InputError(
        f"--head reuse needs a checkpoint that is a classifier already, and {backbone} is not. "
        "Give it the head `probe` or `fresh`."
    )


def _saved_level(config: PretrainedConfig) -> Level:
    return "token" if any(name.endswith(_PER_TOKEN) for name in config.architectures or ()) else "sequence"


def classifies_tokens(model: torch.nn.Module) -> bool:
    return type(model).__name__.endswith(_PER_TOKEN)


def is_decoder(config: PretrainedConfig) -> bool:
    """Whether it classifies a text's last token, as a language model such as Llama does."""
    model_type = config.get_text_config().model_type
    return model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and model_type not in MODEL_FOR_MASKED_LM_MAPPING_NAMES


def with_padding_id(config: PretrainedConfig) -> PretrainedConfig:
    """A decoder needs one to find the end of each row in a batch. Its end token serves, as is usual."""
    text = config.get_text_config()
    if is_decoder(config) and getattr(text, "pad_token_id", None) is None:
        ends = getattr(text, "eos_token_id", None)
        text.pad_token_id = ends[0] if isinstance(ends, list) else ends
    return config


def shape_of(config: PretrainedConfig) -> tuple[int, int]:
    """The width and the number of layers."""
    text = config.get_text_config()
    return text.hidden_size, text.num_hidden_layers


def _dropout_rates(config: PretrainedConfig) -> dict[str, float]:
    return {
        key: value
        for key, value in config.to_dict().items()
        if ("dropout" in key or key.endswith("pdrop")) and type(value) in (int, float)
    }


def encoder_has_dropout(config: PretrainedConfig) -> bool:
    heads = ("classif", "pooler", "summary", "cls_", "qa_")
    return any(rate for key, rate in _dropout_rates(config).items() if not any(head in key for head in heads))


def load_saved(folder: Path) -> PreTrainedModel:
    """Load a fine-tuned model with the head that it was saved with."""
    model, absent = _from_pretrained(str(folder))
    if absent:
        raise InputError(
            f"The model in {folder} lacks weights, or they have the wrong shape: {_some(absent)}. "
            "Use a member's model folder as the search wrote it."
        )
    if model.config.problem_type == "regression":
        answer_in_float32(model)
    return model


def length_limit(config: PretrainedConfig, tokenizer: Any) -> int:
    """The longest sequence that the model takes, special tokens included."""
    positions = getattr(config.get_text_config(), "max_position_embeddings", None) or 0
    if config.model_type in _POSITIONS_AFTER_PADDING:
        positions -= config.pad_token_id + 1
    stated = [limit for limit in (positions, tokenizer.model_max_length) if 0 < limit < _NO_LIMIT]
    return int(min(stated, default=_USUAL_LIMIT))


def file_stamps(source: str) -> tuple[tuple[str, int, int, int], ...]:
    """Something that changes when a local backbone's files do."""
    folder = Path(source)
    if not folder.is_dir():
        return ()
    stats = {str(path): path.stat() for path in sorted(folder.resolve().iterdir()) if path.is_file()}
    return tuple((name, stat.st_ino, stat.st_size, stat.st_ctime_ns) for name, stat in stats.items())


def forget_pretrained() -> None:
    _read_pretrained.cache_clear()


@functools.lru_cache(maxsize=2)
def _read_pretrained(source: str, stamps: tuple[object, ...], level: Level) -> _Pretrained:
    model, absent = _from_pretrained(source, level)
    encoder = f"{model.base_model_prefix}."
    # BERT and ALBERT keep their pooler inside the encoder, but it is a part of the head.
    lacking = {name for name in absent if name.startswith(encoder) and not name.startswith(f"{encoder}pooler.")}
    if lacking:
        raise InputError(
            f"The backbone {source} lacks encoder weights, or they do not fit its config.json: {_some(lacking)}. "
            "Download or save it again, or choose another backbone."
        )
    linear = [name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
    fresh = absent | {f"{linear[-1]}.weight", f"{linear[-1]}.bias"}
    weights = {name: tensor for name, tensor in model.state_dict().items() if name not in fresh}
    # A classifier of sequences and one of tokens may give their output layers one name.
    is_own = f"{linear[-1]}.weight" not in absent and level == _saved_level(model.config)
    return _Pretrained(type(model), model.config, weights, output_layer(model).weight.detach() if is_own else None)


def _from_pretrained(source: str, level: Level | None = None) -> tuple[PreTrainedModel, set[str]]:
    """The model, and the names of the weights that the checkpoint could not supply. By default, as it was saved."""
    try:
        with quiet(), seeded(torch.device("cpu"), 0):
            config = with_padding_id(AutoConfig.from_pretrained(source, trust_remote_code=False))
            model, report = AUTO_CLASSES[level or _saved_level(config)].from_pretrained(
                source,
                config=config,
                trust_remote_code=False,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **_LOADING,
            )
    except (OSError, ValueError, RuntimeError, SafetensorError, EOFError, UnpicklingError) as error:
        if is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0]
        advice = "Give the Hub name of a text encoder, or a folder written by save_pretrained."
        if not isinstance(error, ValueError) and (Path(source) / "config.json").exists():
            advice = "Its files are damaged or incomplete: download or copy them again."
        raise InputError(f"Cannot load the model {source}: {cause} {advice}") from error
    return model, set(report["missing_keys"]) | {name for name, *_ in report["mismatched_keys"]}


def _some(names: set[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(sorted(names)[:3]) + more


@contextmanager
def quiet() -> Iterator[None]:
    """transformers warns of the new head, which is intended, and draws a progress bar for each trial."""
    verbosity, bars = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    if bars:
        transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()
