"""The packed pass over frozen lower layers, whose outputs are computed once for each text."""

import hashlib
import zlib

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from tune_almen.training.batches import DeviceTokens
from tune_almen.training.freezing import lowest_parameters
from tune_almen.training.frozen_store import Store, current_store
from tune_almen.training.packed.encoder import PackedForward
from tune_almen.training.packed.int8 import is_int8

_LEAST_TOKENS_IN_A_PART = 256
"""Workers share a batch in parts. In a smaller one, each call's overhead outweighs what sharing saves."""
_WITHOUT_EFFECT = ("drop", "label", "_name_or_path", "architectures", "problem_type", "dtype", "transformers_version")
"""Parts of the names of those keys of a config that do not change what frozen layers give."""


class CachedForward:
    """It uses the current store, or else `own_store`. Models with equal frozen layers find each other's outputs."""

    def __init__(self, model: PreTrainedModel, packed: PackedForward, layers: int, own_store: Store | None) -> None:
        self._model, self._packed, self._layers, self._own_store = model, packed, layers, own_store
        self._digest: str | None = None

    def __call__(self, tokens: DeviceTokens, sequences: np.ndarray) -> Tensor:
        if (store := current_store.get() or self._own_store) is None:
            return self._packed(tokens, sequences)
        if self._digest is None:
            self._digest = _digest(self._model, self._layers)
        source = self._digest
        precision = str(torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")).encode()
        precision += b"int8" * is_int8()
        starts, lengths = tokens.data.sequence_starts[sequences], tokens.lengths[sequences]
        keys = [_key(tokens, start, length) + precision for start, length in zip(starts, lengths, strict=True)]
        found = store.get(source, keys)
        # Trials with one seed meet the same batch at the same time. Each then computes the parts that are left.
        count = max(1, min(store.workers, len(keys), lengths.sum() // _LEAST_TOKENS_IN_A_PART))
        for wait in (False, True):
            for part in np.array_split(np.arange(len(keys)), count):
                if all(keys[index] in found for index in part):
                    continue
                with store.claim(keys[part[0]], wait) as is_ours:
                    found |= store.get(source, [keys[index] for index in part if keys[index] not in found])
                    if is_ours and (new := [index for index in part if keys[index] not in found]):
                        states = self._lower(tokens, starts[new], lengths[new])
                        computed = dict(zip((keys[index] for index in new), states, strict=True))
                        found |= computed
                        store.put(source, computed)
        hidden = torch.frombuffer(bytearray().join(found[key] for key in keys), dtype=torch.float32)
        return self._packed.upper(
            self._packed.batch(tokens, starts, lengths), self._layers, hidden.view(lengths.sum(), -1)
        )

    @torch.no_grad()
    def _lower(self, tokens: DeviceTokens, starts: np.ndarray, lengths: np.ndarray) -> list[bytes]:
        hidden = self._packed.lower(self._packed.batch(tokens, starts, lengths), self._layers).float()
        return [each.numpy().tobytes() for each in hidden.split(lengths.tolist())]


def _key(tokens: DeviceTokens, start: int, length: int) -> bytes:
    arrays = [
        each[start : start + length] for each in (tokens.data.token_ids, tokens.data.type_ids) if each is not None
    ]
    ids = np.stack(arrays, axis=1).astype(np.int32)
    return hashlib.blake2b(ids.data, digest_size=16, salt=bytes([len(arrays)])).digest()


def _digest(model: PreTrainedModel, layers: int) -> str:
    config = {key: value for key, value in model.config.to_dict().items() if not any(map(key.count, _WITHOUT_EFFECT))}
    sums = [zlib.crc32(each.detach().contiguous().numpy().data) for each in lowest_parameters(model, layers)]
    return hashlib.sha256(repr([layers, sorted(config.items()), sums]).encode()).hexdigest()
