"""Checking, before any training, that a backbone and its tokenizer can be had and used."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING, AutoConfig

from almen_runtime.command import Notify, say
from almen_runtime.errors import InputError
from almen_runtime.paths import user_path
from almen_runtime.readout.encoded import Encoded
from tune_almen.backbone import CheckedBackbone
from tune_almen.hub import WEIGHT_FILES, Repository, first_cause, has_weights, hub_failure
from tune_almen.store.remote import fetched
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.configs import encoder_has_dropout, is_decoder, length_limit, shape_of, with_padding_id
from tune_almen.training.devices import seeded
from tune_almen.training.freezing import check_frozen_layers, separate_layers
from tune_almen.training.loading import AUTO_CLASSES, quiet
from tune_almen.training.lora import adaptable_layers, takes_no_lora
from tune_almen.training.models import forget_pretrained, has_output_layer, load_backbone, no_head_to_reuse
from tune_almen.training.recipe import Head
from tune_almen.training.stock import USUAL_FAMILIES, StockForward
from tune_almen.training.tokenizer import load_tokenizer
from tune_almen.tuning.planning.checks import check_backbone_folder
from tune_almen.tuning.planning.groups import BackboneGrid

_MOST_RANDOM_PARAMETERS = 10**9
"""Without its weights, a backbone of up to so many parameters is tried with random ones."""


def is_on_disk(name: str, revision: str | None = None) -> bool:
    """Whether using a backbone needs no download."""
    try:
        return user_path(name).exists() or any(map(Repository.named(name, revision).cached, WEIGHT_FILES))
    except ValueError:  # It is an address, or else no Hub name, as `check_backbone` will explain.
        return True


def check_backbone(
    name: str, head: Head, *, download_weights: bool, revision: str | None = None, notify: Notify = say
) -> CheckedBackbone:
    """Raise InputError, naming the backbone and the cause, unless it can be fine-tuned."""
    local, repository = user_path(fetched(name)), Repository.named(name, revision)
    check_backbone_folder(name, local)
    forget_pretrained()  # The driver may be a small head node.
    try:
        with quiet():
            if local.is_dir():
                return _checked(name, local.absolute(), None, load_tokenizer(local.absolute()), head)
            repository, folder = repository.pinned(notify)
            tokenizer = load_tokenizer(repository.name, repository.revision)
            if download_weights:
                repository.download_weights(folder, notify)
            elif not has_weights(folder):
                repository.check_has_weights()
            return _checked(name, folder, repository.revision, tokenizer, head)
    except InputError:
        raise
    except ImportError as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"The backbone {name} needs a package that is not installed: {cause} Install it.") from None
    except Exception as error:  # The Hub client, tokenizers and safetensors each raise kinds of their own.
        if not local.is_dir() and (failure := hub_failure(error, repository.name)):
            recorded = f" at the revision {revision}, which the run began with" if revision else ""
            raise InputError(f"The backbone {name} cannot be downloaded{recorded}. {failure}") from None
        advice = "Mend its files, or use another backbone." if local.is_dir() else "Use another backbone."
        raise InputError(f"The backbone {name} cannot be loaded: {first_cause(error)} {advice}") from None


def check_limits(grid: BackboneGrid) -> None:
    """Refuse settings that the backbone cannot take."""
    backbone, longest = grid.backbone, int(max(grid.extremes("max_length")))
    if longest > backbone.length_limit:
        raise InputError(
            f"The max length {longest} is more than the {backbone.length_limit} tokens that {backbone.name} takes. "
            "Lower --max-lengths."
        )
    check_frozen_layers(int(max(grid.extremes("frozen_layers"))), backbone.separate_layers, backbone.name)
    if "reuse" in grid.extremes("head") and not backbone.has_head:
        raise no_head_to_reuse(backbone.name)
    if max(grid.extremes("lora_rank")) and not backbone.takes_lora:
        raise takes_no_lora(backbone.name)
    if grid.warmup_share >= 1:
        raise InputError(
            f"The warm-up of {max(grid.extremes('warmup_steps')):g} steps lasts as long as a whole trial. "
            "Lower --warmup-steps, give a share with --warmup, or train for longer."
        )


def _checked(name: str, folder: Path, revision: str | None, tokenizer: Any, head: Head) -> CheckedBackbone:
    config = with_padding_id(AutoConfig.from_pretrained(folder, trust_remote_code=False))
    _check_tokenizer(name, tokenizer, config)
    if head.level == "token" and not (tokenizer.is_fast and type(config) in MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING):
        cause = "transformers has no such model for it" if tokenizer.is_fast else "its tokenizer gives no offsets"
        raise InputError(f"The backbone {name} cannot tag words, since {cause}. Use another backbone.")
    if revision is None or has_weights(folder):
        model = load_backbone(str(folder), head.outputs, seed=0, level=head.level, borrowed=True)
        digest = _weights_digest(model)
    else:
        with torch.device("meta"):
            model, digest = AUTO_CLASSES[head.level].from_config(config), None
    parameters = sum(parameter.numel() for parameter in model.parameters())
    if config.model_type not in USUAL_FAMILIES and (digest or parameters <= _MOST_RANDOM_PARAMETERS):
        with seeded(torch.device("cpu"), 0):
            _try_a_step(name, model if digest else type(model)(config).float().eval(), tokenizer)
    hidden_size, layers = shape_of(config)
    return CheckedBackbone(
        name=name,
        folder=folder,
        revision=revision,
        tokenizer=tokenizer,
        tokenizer_digest=_tokenizer_digest(tokenizer, folder),
        weights_digest=digest,
        parameters=parameters,
        hidden_size=hidden_size,
        layers=layers,
        separate_layers=separate_layers(model),
        length_limit=length_limit(config, tokenizer),
        has_dropout=encoder_has_dropout(config),
        has_head=digest is None or has_output_layer(str(folder), head.level),
        takes_lora=bool(adaptable_layers(model)),
    )


def _check_tokenizer(name: str, tokenizer: Any, config: Any) -> None:
    vocabulary = getattr(config.get_text_config(), "vocab_size", None) or len(tokenizer)
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
        problem = "has no vocabulary; its files seem to be missing"
    elif len(tokenizer("a")["input_ids"]) == len(tokenizer.tokenize("a")) and not is_decoder(config):
        problem = "adds no special tokens, so the model would have no first token to classify"
    elif len(tokenizer) > vocabulary:
        problem = f"has {len(tokenizer)} tokens, but the model has only {vocabulary}"
    else:
        return
    raise InputError(
        f"The tokenizer of {name} {problem}. Save the model's own tokenizer with it, or use another encoder."
    )


def _try_a_step(name: str, model: Any, tokenizer: Any) -> None:
    """A family may want more than text, or a length of its own, which only running it shows."""
    rows = [tokenizer("a b"), tokenizer("a b c d e f g", "h i j k")]
    ids, types = (
        np.array([each for row in rows for each in row.get(key, ())]) for key in ("input_ids", "token_type_ids")
    )
    starts = np.cumsum([0, *(len(row["input_ids"]) for row in rows)])
    tokens = DeviceTokens(Encoded(ids, types if len(types) else None, starts, np.arange(3), None), model.device)
    try:
        forward = StockForward(model)
        with torch.no_grad():
            logits = forward(tokens, np.arange(2))
        if (
            logits.shape not in [(lines, model.config.num_labels) for lines in (2, len(ids))]
            or not logits.isfinite().all()
        ):
            raise ValueError("it gives no finite logits")
        model.train()
        forward(tokens, np.arange(2)).sum().backward(inputs=list(model.parameters())[-1:])
    except Exception as error:  # Each family fails in its own way.
        raise InputError(
            f"The backbone {name}, a {model.config.model_type} model, cannot be trained on plain text: "
            f"{first_cause(error)} Use another backbone."
        ) from None


def _tokenizer_digest(tokenizer: Any, folder: Path) -> str:
    """A tokenizer that is written in Python cannot state its rules, so it counts as unlike all others."""
    rules = tokenizer.backend_tokenizer.to_str() if hasattr(tokenizer, "backend_tokenizer") else str(folder)
    return hashlib.sha256(json.dumps([rules, tokenizer.model_input_names]).encode()).hexdigest()[:16]


def _weights_digest(model: Any) -> str:
    """From the start of each encoder matrix: enough to notice that a folder now holds another checkpoint."""
    digest = hashlib.sha256()
    for key, weights in sorted(model.base_model.named_parameters()):
        if weights.dim() == 2 and "pooler" not in key:
            digest.update(weights.detach().flatten()[:256].numpy().tobytes())
    return digest.hexdigest()[:16]
