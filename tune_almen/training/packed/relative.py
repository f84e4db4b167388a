"""DeBERTa's relative positions, for the distances in use only, and shared by all rows."""

from typing import Any

import torch
from torch import Tensor

from tune_almen.training.devices import upload
from tune_almen.training.transformers_internals import deberta_buckets


class Distances:
    def __init__(self, encoder: Any) -> None:
        self._encoder = encoder

    def in_use(self, longest: int) -> tuple[slice, Tensor]:
        """The part of the table that a batch needs, and there the row of each distance from 1 - longest up."""
        table = self._encoder.rel_embeddings.weight
        distances = torch.arange(1 - longest, longest)
        buckets = getattr(self._encoder, "position_buckets", 0)
        if buckets > 0:
            distances = deberta_buckets(distances, buckets, self._encoder.max_relative_positions)
        rows = (distances + len(table) // 2).clamp(0, len(table) - 1).numpy()
        return slice(int(rows[0]), int(rows[-1]) + 1), upload(rows - rows[0], table.device)

    def embeddings(self, part: slice) -> Tensor:
        rows = self._encoder.rel_embeddings.weight[part]
        return self._encoder.LayerNorm(rows) if "layer_norm" in getattr(self._encoder, "norm_rel_ebd", ()) else rows


def position_scores(queries: Tensor, keys: Tensor, position_queries: Tensor, position_keys: Tensor) -> Tensor:
    """The content-to-position and position-to-content scores of one group.

    `queries` and `keys` are (heads, count, tokens, head size). The others are (heads, head size, distances), in
    ascending order of the query's position less the key's, with 0 in the middle.
    """
    heads, head_size, distances = position_keys.shape
    count, height, width = queries.shape[1], queries.shape[2], keys.shape[2]
    shape = (heads * count, height, width)
    used = slice(distances // 2 - width + 1, distances // 2 + height)
    span = width + height - 1
    # Each token meets every distance once. The distances that apply to it are then a diagonal band of the product.
    by_query = torch.bmm(queries.reshape(heads, -1, head_size), position_keys[:, :, used].flip(2))
    by_key = torch.bmm(keys.reshape(heads, -1, head_size), position_queries[:, :, used])
    content_to_position = by_query.as_strided(shape, (height * span, span - 1, 1), height - 1)
    position_to_content = by_key.as_strided(shape, (width * span, 1, span - 1), width - 1)
    return (content_to_position + position_to_content).unflatten(0, (heads, count))
