"""Choosing how a model's outputs are computed."""

from collections.abc import Callable

import numpy as np
import torch
from transformers import PreTrainedModel

from tune_almen.training.batches import DeviceTokens
from tune_almen.training.stock import StockForward

Forward = Callable[[DeviceTokens, np.ndarray], torch.Tensor]
"""Maps the indexes of sequences, in ascending order of length, to their outputs."""


def choose_forward(model: PreTrainedModel, mode: str, device: torch.device, notes: list[str]) -> Forward:
    return StockForward(model)
