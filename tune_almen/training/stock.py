"""The model's own forward pass, on groups of sequences of like length."""

from collections.abc import Iterator

import numpy as np
import torch
from transformers import PreTrainedModel

from tune_almen.training.batches import DeviceTokens, length_groups

# The price of one more call of the model, in padded tokens. A GPU spends a short batch launching kernels.
_CPU_CALL = 96
_GPU_CALL = 4096
# Given a 2-D mask, these ask the device whether it masks anything, and the host waits. A 4-D one is used as it is.
_TAKE_A_FINISHED_MASK = ("bert", "roberta", "xlm-roberta", "camembert", "electra", "albert")


class StockForward:
    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._pad_id = getattr(model.config, "pad_token_id", None) or 0
        self._finish_mask = (
            model.config.model_type in _TAKE_A_FINISHED_MASK
            and model.config._attn_implementation == "sdpa"
            and not getattr(model.config, "is_decoder", False)
        )

    def __call__(self, tokens: DeviceTokens, sequences: np.ndarray) -> torch.Tensor:
        """The outputs of `sequences`, which are in ascending order of length."""
        batches = self.padded(tokens, sequences)
        return torch.cat([self._model(**self._finished(inputs), return_dict=True).logits for inputs in batches])

    def padded(self, tokens: DeviceTokens, sequences: np.ndarray) -> Iterator[dict[str, torch.Tensor]]:
        """The model's inputs for each group."""
        lengths = tokens.lengths[sequences]
        overhead = _CPU_CALL if tokens.device.type == "cpu" else _GPU_CALL
        for group in length_groups(lengths, lambda width: width, overhead):
            yield tokens.padded(sequences[group], int(lengths[group][-1]), self._pad_id)

    def _finished(self, inputs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        if not self._finish_mask:
            return inputs
        mask = inputs["attention_mask"].bool()
        return inputs | {"attention_mask": mask[:, None, None].expand(-1, 1, mask.shape[1], -1)}
