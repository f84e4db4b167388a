"""The model's own forward pass, on groups of sequences of like length."""

import numpy as np
import torch
from transformers import PreTrainedModel

from tune_almen.training.batches import DeviceTokens, length_groups

# The price of one more call of the model, in padded tokens. A GPU spends a short batch launching kernels.
_CPU_CALL = 96
_GPU_CALL = 4096


class StockForward:
    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._pad_id = getattr(model.config, "pad_token_id", None) or 0

    def __call__(self, tokens: DeviceTokens, sequences: np.ndarray) -> torch.Tensor:
        """The outputs of `sequences`, which are in ascending order of length."""
        lengths = tokens.lengths[sequences]
        overhead = _CPU_CALL if tokens.device.type == "cpu" else _GPU_CALL
        outputs = []
        for group in length_groups(lengths, lambda width: width, overhead):
            inputs = tokens.padded(sequences[group], int(lengths[group][-1]), self._pad_id)
            outputs.append(self._outputs(inputs))
        return torch.cat(outputs)

    def _outputs(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        return self._model(**inputs, return_dict=True).logits
