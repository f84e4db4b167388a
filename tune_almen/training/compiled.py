"""The stock forward pass under torch.compile, over a few fixed shapes. On CUDA it is replayed as CUDA graphs.

Opt-in: it has not run on a GPU.
"""

import numpy as np
import torch
from transformers import PreTrainedModel

from tune_almen.training.batches import DeviceTokens
from tune_almen.training.stock import StockForward

_SHORTEST = 16
# torch.compile gives up after 8 shapes, counted over all models that the process has compiled.
_MOST_SHAPES = 256


class CompiledForward(StockForward):
    def __init__(self, model: PreTrainedModel, device: torch.device) -> None:
        super().__init__(model)
        mode = "reduce-overhead" if device.type == "cuda" else None
        self._compiled = torch.compile(self._outputs, mode=mode, dynamic=False)

    def __call__(self, tokens: DeviceTokens, sequences: np.ndarray) -> torch.Tensor:
        if not self._model.training:
            # Scoring has large batches of many shapes, which would not repay their compiling.
            return super().__call__(tokens, sequences)
        # A graph's outputs are overwritten by its next replay, so gradients must add up in tensors of their own.
        for parameter in self._model.parameters():
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        width = min(fixed_size(max(_SHORTEST, int(tokens.lengths[sequences[-1]]))), int(tokens.lengths.max()))
        inputs = tokens.padded(np.resize(sequences, fixed_size(len(sequences))), width, self._pad_id)
        torch.compiler.cudagraph_mark_step_begin()
        with torch._dynamo.config.patch(recompile_limit=_MOST_SHAPES):
            return self._compiled(inputs)[: len(sequences)]


def fixed_size(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24, ..."""
    power = 1 << (size - 1).bit_length()
    return power * 3 // 4 if size <= power * 3 // 4 else power
