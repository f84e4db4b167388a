"""What a model's config says of it."""

from typing import Any

import torch
from transformers import PretrainedConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES

from almen_runtime.readout.outputs import Level

_POSITIONS_AFTER_PADDING = (
    *("roberta", "xlm-roberta", "xlm-roberta-xl", "camembert", "mpnet", "longformer", "roberta-prelayernorm"),
    *("data2vec-text", "ibert", "luke", "xmod", "esm", "markuplm", "lilt"),
)
"""These count positions from after the padding id, which leaves fewer for the text."""
_USUAL_LIMIT = 512
"""BERT's, for a model that states none."""
_NO_LIMIT = 10**9
"""A tokenizer that states no limit reports 1e30."""
_PER_TOKEN = "ForTokenClassification"


def saved_level(config: PretrainedConfig) -> Level:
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


def padding_id(config: PretrainedConfig) -> int:
    """Any id serves a model that has none, since the mask hides it."""
    return max(0, getattr(config.get_text_config(), "pad_token_id", None) or 0)


def shape_of(config: PretrainedConfig) -> tuple[int, int]:
    """The width and the number of layers."""
    text = config.get_text_config()
    return text.hidden_size, text.num_hidden_layers


def dropout_rates(config: PretrainedConfig) -> dict[str, float]:
    return {
        key: value
        for key, value in config.to_dict().items()
        if ("dropout" in key or key.endswith("pdrop")) and type(value) in (int, float)
    }


def encoder_has_dropout(config: PretrainedConfig) -> bool:
    heads = ("classif", "pooler", "summary", "cls_", "qa_")
    return any(rate for key, rate in dropout_rates(config).items() if not any(head in key for head in heads))


def length_limit(config: PretrainedConfig, tokenizer: Any) -> int:
    """The longest sequence that the model takes, special tokens included."""
    positions = getattr(config.get_text_config(), "max_position_embeddings", None) or 0
    if config.model_type in _POSITIONS_AFTER_PADDING:
        positions -= config.pad_token_id + 1
    stated = [limit for limit in (positions, tokenizer.model_max_length) if 0 < limit < _NO_LIMIT]
    return int(min(stated, default=_USUAL_LIMIT))
