"""The model's own forward pass, on groups of sequences for which it gives what it gives each one alone."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from transformers import PreTrainedModel

from almen_runtime.arrays import length_groups
from almen_runtime.readout.encoded import Encoded
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.configs import padding_id
from tune_almen.training.devices import is_out_of_memory, seeded
from tune_almen.training.transformers_internals import uses_sdpa

# The price of one more call of the model, in padded tokens. A GPU spends a short batch launching kernels.
_CPU_CALL = 96
_GPU_CALL = 4096
# Given a 2-D mask, these ask the device whether it masks anything, and the host waits. A 4-D one is used as it is.
_TAKE_A_FINISHED_MASK = ("bert", "roberta", "xlm-roberta", "camembert", "electra", "albert")
USUAL_FAMILIES = (*_TAKE_A_FINISHED_MASK, "deberta", "deberta-v2", "distilbert", "mpnet", "modernbert")
"""They are known to run on any text, padded on the right."""
_PADDINGS = ("right", "left", "none", "alone")
"""The cheapest first. With `none`, only sequences of one length share a call, and with `alone` none do."""
_CHECK_LENGTHS = (9, 14, 14, 21)
"""Two are equal, so that sharing a call is tried even without padding."""
_TOLERANCE = 2e-5
"""Relative to the largest output. It allows for float32's rounding and no more."""


class StockForward:
    def __init__(self, model: PreTrainedModel) -> None:
        """The model must be in eval mode, since one of a less usual family is tried for how it may be padded."""
        self._model, config = model, model.config
        self._pad_id = padding_id(config)
        self._finish_mask = (
            config.model_type in _TAKE_A_FINISHED_MASK
            and uses_sdpa(config)
            and not getattr(config, "is_decoder", False)
        )
        self._end_id = getattr(config, "eos_token_id", None) if config.is_encoder_decoder else None
        self.padding = "right"
        if config.model_type not in USUAL_FAMILIES:
            with torch.no_grad(), seeded(model.device, 0):
                self._choose_padding()

    def _choose_padding(self) -> None:
        """XLNet classifies the last place of a row, and padding leaks into models with convolutions or pooling."""
        starts, sequences = np.cumsum([0, *_CHECK_LENGTHS]), np.arange(len(_CHECK_LENGTHS))
        vocabulary = getattr(self._model.config.get_text_config(), "vocab_size", 100)
        ordinary = np.setdiff1d(np.arange(5, min(vocabulary, 100)), [self._pad_id, self._end_id or 0])
        ids = np.random.default_rng(0).choice(ordinary, starts[-1]).astype(np.int32)
        if self._end_id is not None:
            ids[starts[1:] - 1] = self._end_id
        sample = DeviceTokens(Encoded(ids, None, starts, np.arange(len(starts)), None), self._model.device)
        self.padding = "alone"
        expected = self(sample, sequences)
        for padding in _PADDINGS[:-1]:
            self.padding = padding
            try:
                if (self(sample, sequences) - expected).abs().max() <= _TOLERANCE * expected.abs().max():
                    return
            except (ValueError, RuntimeError, IndexError) as error:
                if is_out_of_memory(error):
                    raise
        self.padding = "alone"

    def __call__(self, tokens: DeviceTokens, sequences: np.ndarray) -> torch.Tensor:
        """The outputs of `sequences`, which are in ascending order of length, or of all their tokens."""
        batches = self.padded(tokens, sequences)
        return torch.cat(list(map(self._outputs, batches)))

    def _outputs(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        logits = self._model(**self._finished(inputs), return_dict=True).logits
        return logits if logits.dim() == 2 else logits[inputs["attention_mask"].bool()]

    def padded(self, tokens: DeviceTokens, sequences: np.ndarray) -> Iterator[dict[str, torch.Tensor]]:
        """The model's inputs for each group."""
        lengths = tokens.lengths[sequences]
        for start, stop in pairwise(self._cuts(tokens, sequences)):
            width = int(lengths[stop - 1])
            yield tokens.padded(sequences[start:stop], width, self._pad_id, left=self.padding == "left")

    def _cuts(self, tokens: DeviceTokens, sequences: np.ndarray) -> list[int]:
        lengths, overhead = tokens.lengths[sequences], _CPU_CALL if tokens.device.type == "cpu" else _GPU_CALL
        if self.padding == "alone":
            return list(range(len(sequences) + 1))
        groups = length_groups(lengths, lambda width: width, -1 if self.padding == "none" else overhead)
        cuts = {0, *(group.stop for group in groups)}
        if self._end_id is not None:  # BART and T5 want as many end tokens in each row, and a text may spell one out.
            ids, starts = tokens.data.token_ids, tokens.data.sequence_starts
            ends = [np.count_nonzero(ids[starts[each] : starts[each + 1]] == self._end_id) for each in sequences]
            cuts.update((np.flatnonzero(np.diff(ends)) + 1).tolist())
        return sorted(cuts)

    def _finished(self, inputs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        if not self._finish_mask:
            return inputs
        mask = inputs["attention_mask"].bool()
        return inputs | {"attention_mask": mask[:, None, None].expand(-1, 1, mask.shape[1], -1)}
