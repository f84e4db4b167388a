"""Where a batch's tokens stand: end to end for the dense layers, and in padded groups for attention."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from almen_runtime.arrays import length_groups
from tune_almen.training.devices import upload

# The price of one more group, in cells of an attention matrix. A padded token costs its row, and its copying.
_CPU_GROUP = 4_000
_GPU_GROUP = 1_000_000
_COPYING = 32


@dataclass(frozen=True, eq=False)
class Group:
    """Sequences of like length, padded to the longest."""

    count: int
    width: int
    key_mask: torch.Tensor
    """(heads or 1, count, 1, width): 0 at a token and -inf at padding."""


class Layout:
    def __init__(self, lengths: np.ndarray, heads: int, device: torch.device, width: int | None = None) -> None:
        """`lengths` are in ascending order, unless a `width` is given: then they make one group, padded to it."""
        starts = np.cumsum(lengths) - lengths
        overhead = _CPU_GROUP if device.type == "cpu" else _GPU_GROUP
        parts = [slice(0, len(lengths))] if width else length_groups(lengths, lambda n: n * (n + _COPYING), overhead)
        self.heads, self.lengths = heads, lengths
        # A token moves in so many slots. A CPU multiplies each head's part fastest in one piece, and a GPU moves
        # whole tokens fastest.
        self._pieces = pieces = 1 if device.type == "cuda" else heads
        # It has no padding, so predicting for it needs no token moved.
        self._is_one_text = len(lengths) == 1 and width is None and torch.is_inference_mode_enabled()
        self.first_tokens = upload(starts, device)
        self.groups: list[Group] = []
        sources, reals = [], []
        for part in parts:
            columns = np.arange(width or lengths[part][-1])
            real = np.tile(columns < lengths[part, None], (pieces, 1, 1))
            # Padding repeats its sequence's first token.
            tokens = starts[part, None] + np.where(real, columns, 0)
            sources.append((tokens * pieces + np.arange(pieces)[:, None, None]).ravel())
            reals.append(real.ravel())
            mask = np.where(real, np.float32(0), np.float32(-math.inf))[:, :, None]
            self.groups.append(Group(part.stop - part.start, len(columns), upload(mask, device)))
        source, real = np.concatenate(sources), np.concatenate(reals)
        target = np.empty(lengths.sum() * pieces, dtype=np.int64)
        target[source[real]] = np.flatnonzero(real)
        self._sizes = [len(slots) for slots in sources]
        self._source = upload(source, device)
        self._target = upload(target, device)
        self._padding = upload(np.flatnonzero(~real), device)

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [self.first_tokens, self._source, self._target, self._padding, *(each.key_mask for each in self.groups)]

    def pad(self, packed: torch.Tensor) -> list[torch.Tensor]:
        """From (tokens, size) to one (heads, count, width, size / heads) for each group."""
        if self._is_one_text:
            return [packed.view(1, len(packed), self.heads, -1).permute(2, 0, 1, 3)]
        slots = _Move.apply(packed.reshape(len(self._target), -1), self._source, self._target, None)
        parts = slots.split(self._sizes) if len(self.groups) > 1 else [slots]
        shapes = [(self._pieces, group.count, group.width, self.heads // self._pieces, -1) for group in self.groups]
        return [part.view(shape).movedim(3, 1).flatten(0, 1) for part, shape in zip(parts, shapes, strict=True)]

    def unpad(self, padded: list[torch.Tensor]) -> torch.Tensor:
        if self._is_one_text:
            return padded[0].movedim(2, 0).flatten(1)
        parts = [part.unflatten(0, (self._pieces, -1)).movedim(1, 3).flatten(3).flatten(0, 2) for part in padded]
        slots = torch.cat(parts) if len(parts) > 1 else parts[0]
        return _Move.apply(slots, self._target, self._source, self._padding).view(-1, self._pieces * slots.shape[1])

    def pad_firsts(self, firsts: torch.Tensor) -> list[torch.Tensor]:
        """`pad` for one token a sequence."""
        parts = firsts.unflatten(1, (self.heads, -1)).split([group.count for group in self.groups])
        return [part.transpose(0, 1)[:, :, None] for part in parts]

    def unpad_firsts(self, padded: list[torch.Tensor]) -> torch.Tensor:
        return torch.cat([part.transpose(0, 1).flatten(1) for part in padded])


class _Move(torch.autograd.Function):
    """`index_select` whose gradient is selected back by the inverse index, and not summed row by row.

    Padding needs no sum, since masked keys and dropped queries have no gradient.
    """

    @staticmethod
    def forward(
        ctx: Any, rows: torch.Tensor, index: torch.Tensor, inverse: torch.Tensor, dropped: torch.Tensor | None
    ) -> torch.Tensor:
        ctx.inverse, ctx.dropped = inverse, dropped
        return rows.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        gradient = gradient.contiguous().index_select(0, ctx.inverse)
        return gradient if ctx.dropped is None else gradient.index_fill_(0, ctx.dropped, 0), None, None, None
