"""The packed pass over frozen lower layers, whose outputs are computed once for each text."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from tune_almen.training.batches import DeviceTokens
from tune_almen.training.packed.encoder import PackedForward
from tune_almen.training.recipe import FROZEN_CACHE_BYTES


@dataclass
class _Cache:
    hidden: dict[bytes, Tensor] = field(default_factory=dict)
    size: int = 0


@functools.lru_cache(maxsize=1)
def _cache(source: Hashable, layers: int) -> _Cache:
    """It outlives a trial, until another one freezes other layers."""
    return _Cache()


class CachedForward:
    """`source` is equal for models whose frozen layers give equal outputs."""

    def __init__(self, packed: PackedForward, layers: int, source: Hashable) -> None:
        self._packed, self._layers = packed, layers
        self._cache = _cache(source, layers)

    def __call__(self, tokens: DeviceTokens, sequences: np.ndarray) -> Tensor:
        starts, lengths, memory = tokens.data.sequence_starts[sequences], tokens.lengths[sequences], self._cache
        arrays = [each for each in (tokens.data.token_ids, tokens.data.type_ids) if each is not None]
        keys = [b"".join(each[a:b].tobytes() for each in arrays) for a, b in zip(starts, starts + lengths, strict=True)]
        found = {key: memory.hidden[key] for key in keys if key in memory.hidden}
        if new := [index for index, key in enumerate(keys) if key not in found]:
            with torch.no_grad():
                hidden = self._packed.lower(self._packed.batch(tokens, starts[new], lengths[new]), self._layers)
            computed = dict(zip((keys[index] for index in new), hidden.split(lengths[new].tolist()), strict=True))
            found |= computed
            if memory.size + hidden.nbytes <= FROZEN_CACHE_BYTES:
                memory.hidden |= computed
                memory.size += hidden.nbytes
        hidden = torch.cat([found[key] for key in keys])
        return self._packed.upper(self._packed.batch(tokens, starts, lengths), self._layers, hidden)
