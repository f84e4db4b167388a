"""The packed forward pass in operations that ONNX has. Its inputs are padded as usual, but only attention sees that."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from tune_almen.training.models import classifies_tokens
from tune_almen.training.packed.families import Layer, head_of, parts_of

_MASKED = -1e9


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
        return padded.flatten(0, 1)[self.tokens]


class PackedGraph(torch.nn.Module):
    def __init__(self, model: Any, max_length: int) -> None:
        super().__init__()
        self.model, self._parts, self._longest = model, parts_of(model), max_length
        self._heads = model.config.num_attention_heads
        self._size = model.config.hidden_size // self._heads
        self._head, self._tables = head_of(model, self._parts), list[tuple[Tensor, ...]]()
        if distances := self._parts.distances:  # In DeBERTa, these are most of a short text's work, and never change.
            part, self._table_rows = distances.in_use(max_length)
            with torch.no_grad():
                for layer in self._parts.layers:
                    assert layer.position_projections is not None
                    self._tables.append(layer.position_projections(distances.embeddings(part)))

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        layout, per_token = _Layout(attention_mask), classifies_tokens(self.model)
        all_tokens = per_token or self._parts.pools_by_mean
        (hidden,) = self._states(input_ids, token_type_ids, layout, [len(self._parts.layers)], all_tokens)
        if per_token:
            return self._head(hidden)[layout.slots]
        return self._head((mean_of_tokens(hidden[layout.slots], attention_mask) if all_tokens else hidden)[:, None])

    def token_states(self, ids: Tensor, mask: Tensor, types: Tensor | None, depths: Sequence[int]) -> list[Tensor]:
        """After each of these numbers of layers, padded."""
        layout = _Layout(mask)
        return [hidden[layout.slots] for hidden in self._states(ids, types, layout, depths, all_tokens=True)]

    def _states(
        self, ids: Tensor, types: Tensor | None, layout: _Layout, depths: Sequence[int], all_tokens: bool
    ) -> Iterator[Tensor]:
        positions = torch.ones_like(ids).cumsum(1) - 1
        if (padding := self._parts.positions_after) is not None:
            counted = (ids != padding).long() * layout.mask
            positions = counted.cumsum(1) * counted + padding
        inputs = {"input_ids": ids, "token_type_ids": ids * 0 if types is None else types, "position_ids": positions}
        embeddings = self.model.base_model.embeddings
        hidden = self._parts.embed(
            embeddings(**{name: layout.packed(inputs[name])[None] for name in self._parts.inputs})[0]
        )
        for number, layer in enumerate(self._parts.layers[: max(depths)]):
            is_last = number == len(self._parts.layers) - 1
            hidden = self._layer(number, layer, hidden, layout, firsts_only=is_last and not all_tokens)
            hidden = self._parts.final(hidden) if is_last else hidden
            yield from [hidden] * list(depths).count(number + 1)

    def _layer(self, number: int, layer: Layer, hidden: Tensor, layout: _Layout, *, firsts_only: bool) -> Tensor:
        def by_head(packed: Tensor) -> Tensor:
            return packed.view(-1, self._heads, self._size)

        read, distances = layer.before(hidden), layout.distances
        key, value = (by_head(each(read))[layout.slots].transpose(1, 2) for each in (layer.key, layer.value))
        if firsts_only:
            hidden, read, distances = hidden[layout.slots[:, 0]], read[layout.slots[:, 0]], distances[:1]
        query = by_head(layer.query(read))
        query = (query[:, None] if firsts_only else query[layout.slots]).transpose(1, 2)
        scores = layer.rotate(query) @ layer.rotate(key).transpose(2, 3)
        if self._tables:
            scores = scores + self._position_scores(number, query, key, distances)
        scores = scores * (self._size * (3 if self._tables else 1)) ** -0.5 + layout.key_mask
        if layer.bias is not None:
            scores = scores + layer.bias(distances)
        context = (scores.softmax(3) @ value).transpose(1, 2).reshape(-1, self._heads * self._size)
        return layer.finish(context if firsts_only else context[layout.tokens], hidden)

    def _position_scores(self, number: int, query: Tensor, key: Tensor, distances: Tensor) -> Tensor:
        """DeBERTa's, from each token's product with every distance that this batch has."""
        width, count = key.shape[2], key.shape[0]
        rows = self._table_rows[self._longest - width : self._longest + width - 1]
        of_queries, of_keys = (
            table.view(-1, self._heads, self._size)[rows].permute(1, 2, 0) for table in self._tables[number]
        )
        picks = (width - 1 - distances).expand(count, self._heads, -1, -1)
        return (query @ of_keys).gather(3, picks) + (key @ of_queries).transpose(2, 3).gather(2, picks)


def mean_of_tokens(states: Tensor, mask: Tensor) -> Tensor:
    return ((mask.float() / mask.sum(dim=1, keepdim=True))[:, None] @ states)[:, 0]
