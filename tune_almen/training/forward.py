"""Choosing how a model's outputs are computed."""

from collections.abc import Callable

import numpy as np
import torch
from transformers import PreTrainedModel

from search_spaces.errors import InputError
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.compiled import CompiledForward
from tune_almen.training.packed.encoder import PackedForward, self_check
from tune_almen.training.packed.families import Unsupported
from tune_almen.training.packed.kernels import use_fast_modules
from tune_almen.training.packed.mends import allow_mixed_precision
from tune_almen.training.stock import StockForward

Forward = Callable[[DeviceTokens, np.ndarray], torch.Tensor]
"""Maps the indexes of sequences, in ascending order of length, to their outputs."""

_MODES = ("auto", "stock", "packed", "compiled")


def resolve_mode(mode: str, device: torch.device) -> str:
    if mode not in _MODES:
        raise InputError(f"Unknown forward pass {mode!r}. Use one of {', '.join(_MODES)}.")
    if mode != "auto":
        return mode
    # The packed pass has not run on a GPU, so there it must be asked for.
    return "packed" if device.type == "cpu" else "stock"


def choose_forward(model: PreTrainedModel, mode: str, device: torch.device, notes: list[str]) -> Forward:
    """The forward pass for a model in eval mode on `device`. A fallback is explained in `notes`."""
    mode = resolve_mode(mode, device)
    allow_mixed_precision(model)
    if mode == "compiled":
        return CompiledForward(model, device)
    if mode == "packed":
        try:
            self_check(model, device)
        except Unsupported as reason:
            notes.append(f"Using the model's stock forward pass: {reason}.")
        else:
            use_fast_modules(model)
            return PackedForward(model)
    return StockForward(model)
