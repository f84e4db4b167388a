"""The packed forward pass in operations that ONNX has. Its inputs are padded as usual, but only attention sees that.

It picks rows with `index_select` and `embedding`. Indexing with a tensor is exported as GatherND, which is slower.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tune_almen.training.configs import classifies_tokens
from tune_almen.training.packed.families import Layer, head_of, parts_of

_MASKED = -1e9
"""Not minus infinity, whose product with the 0 of a real token is NaN."""


class _Layout:
    def __init__(self, mask: Tensor) -> None:
        self.mask, flat = mask, mask.flatten()
        self.tokens = flat.nonzero()[:, 0]
        self.slots = (flat.cumsum(0) - 1).view(mask.shape)
        """For each padded place, a token's number. Padding repeats the last token before it."""
        self.key_mask = (1 - mask[:, None, None].float()) * _MASKED
        places = torch.arange(mask.shape[1])
        self.distances = places - places[:, None]
        """Each key's place less its query's."""

    def packed(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.tokens)

    def padded(self, packed: Tensor) -> Tensor:
        return functional.embedding(self.slots, packed)

    def firsts(self, packed: Tensor) -> Tensor:
        return packed.index_select(0, self.slots[:, 0])


class _PositionTables(torch.nn.Module):
    """A DeBERTa layer's queries and keys of each distance. They are most of a short text's work, and never change."""

    def __init__(self, queries: Tensor, keys: Tensor, heads: int) -> None:
        super().__init__()
        self.queries = torch.nn.Buffer(queries.unflatten(1, (heads, -1)))
        self.keys = torch.nn.Buffer(keys.unflatten(1, (heads, -1)))


class PackedGraph(torch.nn.Module):
    def __init__(self, model: Any, max_length: int) -> None:
        super().__init__()
        self.model, self._parts, self._longest = model, parts_of(model), max_length
        self._heads = model.config.num_attention_heads
        self._size = model.config.hidden_size // self._heads
        self._head, self._tables = head_of(model, self._parts), torch.nn.ModuleList()
        if distances := self._parts.distances:
            part, self._table_rows = distances.in_use(max_length)
            with torch.no_grad():
                for layer in self._parts.layers:
                    assert layer.position_projections is not None
                    queries, keys = layer.position_projections(distances.embeddings(part))
                    self._tables.append(_PositionTables(queries, keys, self._heads))

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        layout, per_token = _Layout(attention_mask), classifies_tokens(self.model)
        all_tokens = per_token or self._parts.pools_by_mean
        (hidden,) = self._states(input_ids, token_type_ids, layout, [len(self._parts.layers)], all_tokens)
        if per_token:
            return layout.padded(self._head(hidden))
        if all_tokens:
            hidden = mean_of_tokens(layout.padded(hidden), attention_mask)
        return self._head(hidden[:, None])

    def token_states(self, ids: Tensor, mask: Tensor, types: Tensor | None, depths: Sequence[int]) -> list[Tensor]:
        """After each of these numbers of layers, padded."""
        layout = _Layout(mask)
        return [layout.padded(hidden) for hidden in self._states(ids, types, layout, depths, all_tokens=True)]

    def _states(
        self, ids: Tensor, types: Tensor | None, layout: _Layout, depths: Sequence[int], all_tokens: bool
    ) -> Iterator[Tensor]:
        positions = torch.ones_like(ids).cumsum(1) - 1
        if (padding := self._parts.positions_after) is not None:
            is_counted = (ids != padding) & layout.mask.bool()
            positions = torch.where(is_counted, is_counted.long().cumsum(1), 0) + padding
        types = torch.zeros_like(ids) if types is None else types
        inputs = {"input_ids": ids, "token_type_ids": types, "position_ids": positions}
        embeddings = self.model.base_model.embeddings
        hidden = self._parts.embed(
            embeddings(**{name: layout.packed(inputs[name])[None] for name in self._parts.inputs})[0]
        )
        for number, layer in enumerate(self._parts.layers[: max(depths)]):
            is_last = number == len(self._parts.layers) - 1
            hidden = self._layer(number, layer, hidden, layout, firsts_only=is_last and not all_tokens)
            if is_last:
                hidden = self._parts.final(hidden)
            yield from (hidden for depth in depths if depth == number + 1)

    def _layer(self, number: int, layer: Layer, hidden: Tensor, layout: _Layout, *, firsts_only: bool) -> Tensor:
        def by_head(padded: Tensor) -> Tensor:
            return padded.view(padded.shape[0], padded.shape[1], self._heads, self._size).transpose(1, 2)

        read, distances = layer.before(hidden), layout.distances
        key, value = by_head(layout.padded(layer.key(read))), by_head(layout.padded(layer.value(read)))
        if firsts_only:
            hidden, distances = layout.firsts(hidden), distances[:1]
            query = by_head(layer.query(layout.firsts(read))[:, None])
        else:
            query = by_head(layout.padded(layer.query(read)))
        scores = layer.rotate(query) @ layer.rotate(key).transpose(2, 3)
        if self._tables:
            scores = scores + self._position_scores(number, query, key, distances)
        terms = 3 if self._tables else 1  # DeBERTa adds up three scores, and scales each down for that.
        scores = scores * (self._size * terms) ** -0.5 + layout.key_mask
        if layer.bias is not None:
            scores = scores + layer.bias(distances)
        context = (scores.softmax(3) @ value).transpose(1, 2).reshape(-1, self._heads * self._size)
        return layer.finish(context if firsts_only else context.index_select(0, layout.tokens), hidden)

    def _position_scores(self, number: int, query: Tensor, key: Tensor, distances: Tensor) -> Tensor:
        """DeBERTa's, from each token's product with every distance that this batch has."""
        width, count = key.shape[2], key.shape[0]
        rows = self._table_rows.index_select(0, torch.arange(self._longest - width, self._longest + width - 1))
        tables: Any = self._tables[number]
        of_queries = tables.queries.index_select(0, rows).permute(1, 2, 0)
        of_keys = tables.keys.index_select(0, rows).permute(1, 2, 0)
        picks = (width - 1 - distances).expand(count, self._heads, -1, -1)
        return (query @ of_keys).gather(3, picks) + (key @ of_queries).transpose(2, 3).gather(2, picks)


def mean_of_tokens(states: Tensor, mask: Tensor) -> Tensor:
    return ((mask.float() / mask.sum(dim=1, keepdim=True))[:, None] @ states)[:, 0]
