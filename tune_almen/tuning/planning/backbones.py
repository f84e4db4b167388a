"""Checking, before any training, that a backbone and its tokenizer can be had and used."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import cached_file

from search_spaces.errors import InputError
from search_spaces.paths import user_path
from tune_almen.training.freezing import check_frozen_layers, separate_layers
from tune_almen.training.models import encoder_has_dropout, length_limit, load_backbone, quiet

_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


@dataclass(frozen=True, eq=False)
class CheckedBackbone:
    name: str
    folder: Path
    """Where its files lie on this machine."""
    tokenizer: Any
    tokenizer_digest: str
    """Equal for backbones that tokenize alike."""
    weights_digest: str | None
    """None if the weights were not downloaded, as in a dry run."""
    parameters: int
    hidden_size: int
    layers: int
    separate_layers: int
    length_limit: int
    has_dropout: bool

    @property
    def flops_per_token(self) -> int:
        """In scoring. A standard layer has 12 times its width squared in weights, each multiplied and added once."""
        return 24 * self.layers * self.hidden_size**2

    def check_frozen_layers(self, count: int) -> None:
        check_frozen_layers(count, self.separate_layers, self.name)


def is_on_disk(name: str) -> bool:
    """Whether using a backbone needs no download."""
    try:
        cached = (huggingface_hub.try_to_load_from_cache(name, file) for file in _WEIGHT_FILES)
        return user_path(name).exists() or any(isinstance(path, str) for path in cached)
    except ValueError:  # It is no Hub name, as `check_backbone` will explain.
        return True


def check_backbone(name: str, outputs: int, *, download_weights: bool) -> CheckedBackbone:
    """Raise InputError, naming the backbone and the cause, unless it can be fine-tuned."""
    local = user_path(name)
    if not local.is_dir() and (local.exists() or name.startswith((".", "/", "~")) or name.count("/") > 1):
        raise InputError(
            f"The backbone {name} is not a folder. Give a folder that save_pretrained wrote, or a Hub name."
        )
    if local.is_dir() and not (local / "config.json").exists():
        advice = (
            f"Give {local / 'model'}." if (local / "model").is_dir() else "Give a folder that save_pretrained wrote."
        )
        raise InputError(f"The backbone {name} has no config.json. {advice}")
    source = str(local.absolute()) if local.is_dir() else name
    try:
        with quiet():
            return _load(name, source, outputs, download_weights)
    except InputError:
        raise
    except Exception as error:  # The Hub client, tokenizers and safetensors each raise kinds of their own.
        advice = (
            "Mend its files, or use another backbone."
            if local.is_dir()
            else "Check the name and the network, or download it elsewhere and give its folder to --backbones."
        )
        verb = "loaded" if local.is_dir() else "downloaded or loaded"
        raise InputError(f"The backbone {name} cannot be {verb}: {_first_cause(error)} {advice}") from None


def _load(name: str, source: str, outputs: int, download_weights: bool) -> CheckedBackbone:
    config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    _check_tokenizer(name, tokenizer, config)
    folder = Path(cached_file(source, "config.json")).parent
    if download_weights or Path(source).is_dir() or any((folder / file).exists() for file in _WEIGHT_FILES):
        model = load_backbone(source, outputs, seed=0)
        digest = _weights_digest(model)
    else:
        if not any(huggingface_hub.file_exists(name, file) for file in _WEIGHT_FILES):
            raise FileNotFoundError("the Hub has no PyTorch weights for it")
        with torch.device("meta"):
            model, digest = AutoModelForSequenceClassification.from_config(config), None
    rules = tokenizer.backend_tokenizer.to_str() + str(tokenizer.model_input_names)
    return CheckedBackbone(
        name=name,
        folder=folder,
        tokenizer=tokenizer,
        tokenizer_digest=hashlib.sha256(rules.encode()).hexdigest()[:16],
        weights_digest=digest,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        hidden_size=config.hidden_size,
        layers=config.num_hidden_layers,
        separate_layers=separate_layers(model),
        length_limit=length_limit(config, tokenizer),
        has_dropout=encoder_has_dropout(config),
    )


def _check_tokenizer(name: str, tokenizer: Any, config: Any) -> None:
    special = set(tokenizer.all_special_ids)
    if not hasattr(tokenizer, "backend_tokenizer"):
        problem = "is not one that the tokenizers library can run"
    elif len(tokenizer) <= len(special) + 1:
        problem = "has no vocabulary; its files seem to be missing"
    elif tokenizer("a")["input_ids"] == tokenizer("a", add_special_tokens=False)["input_ids"]:
        problem = "adds no special tokens, so the model would have no first token to classify"
    elif tokenizer.pad_token_id is None:
        problem = "has no padding token"
    elif len(tokenizer) > config.vocab_size:
        problem = f"has {len(tokenizer)} tokens, but the model has only {config.vocab_size}"
    else:
        return
    raise InputError(
        f"The tokenizer of {name} {problem}. Save the model's own tokenizer with it, or use another encoder."
    )


def _weights_digest(model: Any) -> str:
    """From the start of each encoder matrix: enough to notice that a folder now holds another checkpoint."""
    digest = hashlib.sha256()
    for key, weights in sorted(model.base_model.named_parameters()):
        if weights.dim() == 2 and "pooler" not in key:
            digest.update(weights.detach().flatten()[:256].numpy().tobytes())
    return digest.hexdigest()[:16]


def _first_cause(error: BaseException) -> str:
    """transformers wraps an HTTP status or a refused connection in general advice."""
    while error.__cause__ is not None and str(error.__cause__).strip():
        error = error.__cause__
    line = (str(error).strip() or type(error).__name__).splitlines()[0]
    return re.sub(r"\s*\(Request ID[^)]*\)", "", line).rstrip(". ") + "."
