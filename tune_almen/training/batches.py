"""Tokens on the device, and how a batch of them is cut into groups by length.

Lengths stay on the host, so no shape ever depends on an answer from the device.
"""

import numpy as np
import torch

from almen_runtime.arrays import offsets
from almen_runtime.readout.encoded import Encoded
from almen_runtime.readout.pools import PassagePool, Pool
from tune_almen.training.devices import upload


class DeviceTokens:
    def __init__(self, data: Encoded, device: torch.device) -> None:
        self.data = data
        self.device = device
        self.lengths = data.lengths
        self.longest = int(self.lengths.max(initial=0))
        self._ids = _resident(data.token_ids, device)
        self._types = None if data.type_ids is None else _resident(data.type_ids, device)

    def take(self, places: torch.Tensor) -> dict[str, torch.Tensor]:
        """The model's inputs at these places of the flat arrays."""
        inputs = {"input_ids": self._ids[places].long()}
        if self._types is not None:
            inputs["token_type_ids"] = self._types[places].long()
        return inputs

    def answering(self, outputs: torch.Tensor, sequences: np.ndarray) -> torch.Tensor:
        """Of all that the model gave for these sequences, the outputs that the readout takes."""
        return self.data.outputs.picked(outputs, sequences, self.lengths[sequences], self._pick)

    def _pick(self, outputs: torch.Tensor, places: np.ndarray) -> torch.Tensor:
        return outputs.index_select(0, upload(places, self.device))

    def padded(self, sequences: np.ndarray, width: int, pad_id: int, *, left: bool = False) -> dict[str, torch.Tensor]:
        """The model's inputs as a tokenizer would pad them."""
        spans = np.stack([self.data.sequence_starts[sequences], self.lengths[sequences]])
        starts, lengths = upload(spans, self.device)[:, :, None]
        columns = torch.arange(width, device=self.device)
        if left:
            columns = columns - (width - lengths)
        real = (columns < lengths) & (columns >= 0)
        inputs = self.take(starts + columns.where(real, 0))
        inputs = {name: ids.where(real, pad_id if name == "input_ids" else 0) for name, ids in inputs.items()}
        return inputs | {"attention_mask": real.long()}


def _resident(array: np.ndarray, device: torch.device) -> torch.Tensor:
    # Arrays from Ray's object store are read-only, which torch warns of.
    return torch.from_numpy(array if array.flags.writeable else array.copy()).to(device)


def pooled(outputs: torch.Tensor, pool: Pool) -> torch.Tensor:
    """`Pool.pooled`, for a loss to take the gradient of."""
    if not isinstance(pool, PassagePool):
        return outputs
    counts, device = pool.counts, outputs.device
    values, slopes = (upload(each, device) for each in pool.pooling(outputs.detach().cpu().numpy(), counts))
    texts = upload(np.repeat(np.arange(len(counts)), counts), device)
    return values.index_add(0, texts, slopes * (outputs - outputs.detach()))


def by_row(outputs: torch.Tensor, options: np.ndarray) -> torch.Tensor:
    """`SequenceOutputs.logits`, for a loss to take the gradient of."""
    width = int(options.max(initial=1))
    cells = upload(np.repeat(np.arange(len(options)) * width, options) + offsets(options), outputs.device)
    table = outputs.new_full((len(options) * width, outputs.shape[1]), -torch.inf)
    return table.index_copy_(0, cells, outputs).view(len(options), width * outputs.shape[1])
