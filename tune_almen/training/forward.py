"""Choosing how a model's outputs are computed."""

from collections.abc import Callable

import numpy as np
import torch
from transformers import PreTrainedModel

from almen_runtime.errors import InputError
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.configs import classifies_tokens
from tune_almen.training.frozen_store import Store
from tune_almen.training.packed.dense import use_fast_dense_layers
from tune_almen.training.packed.encoder import PackedForward, self_check
from tune_almen.training.packed.families import Unsupported
from tune_almen.training.packed.frozen_cache import CachedForward
from tune_almen.training.packed.graphs import GraphedForward
from tune_almen.training.packed.kernels import use_fast_modules
from tune_almen.training.stock import StockForward
from tune_almen.training.transformers_internals import allow_mixed_precision

Forward = Callable[[DeviceTokens, np.ndarray], torch.Tensor]
"""Maps the indexes of sequences, in ascending order of length, to their outputs."""

_MODES = ("auto", "stock", "packed")


def choose_forward(model: PreTrainedModel, mode: str, device: torch.device, notes: list[str]) -> Forward:
    """The forward pass for a model in eval mode on `device`. A fallback is explained in `notes`."""
    if mode not in _MODES:
        raise InputError(f"Unknown forward pass {mode!r}. Use one of {', '.join(_MODES)}.")
    allow_mixed_precision(model)
    if mode == "stock":
        return StockForward(model)
    try:
        self_check(model, device)
    except Unsupported as reason:
        notes.append(f"Using the model's stock forward pass: {reason}.")
        return StockForward(model)
    use_fast_modules(model)
    use_fast_dense_layers(model.base_model)
    has_graphs = mode == "auto" and device.type == "cuda" and not classifies_tokens(model)
    return GraphedForward(model, notes) if has_graphs else PackedForward(model)


def with_frozen_cache(forward: Forward, model: PreTrainedModel, layers: int, own_store: Store | None = None) -> Forward:
    """Only the packed pass on a CPU keeps the outputs of frozen layers."""
    if layers and isinstance(forward, PackedForward) and model.device.type == "cpu":
        return CachedForward(model, forward, layers, own_store)
    return forward
