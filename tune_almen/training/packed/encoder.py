"""The packed forward pass, and its check against the stock model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from almen_runtime.arrays import offsets
from almen_runtime.readout.encoded import Encoded
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.configs import classifies_tokens
from tune_almen.training.devices import is_out_of_memory, upload
from tune_almen.training.packed.families import Layer, Unsupported, head_of, parts_of
from tune_almen.training.packed.kernels import attend
from tune_almen.training.packed.layout import Layout
from tune_almen.training.packed.relative import position_scores
from tune_almen.training.stock import StockForward

_CHECK_LENGTHS = (2, 7, 12)
_TOLERANCE = 1e-4
"""Relative to the largest output. The two passes add in different orders, so they round differently."""


@dataclass(frozen=True, eq=False)
class Batch:
    """All that the host works out for a batch."""

    inputs: dict[str, Tensor]
    """The arguments of the stock embeddings module, as one long sequence."""
    layout: Layout
    distances: tuple[slice, Tensor] | None

    @property
    def tensors(self) -> list[Tensor]:
        """Those that differ between batches of one shape."""
        return [*self.inputs.values(), *self.layout.tensors]


class PackedForward:
    """Dense layers see real tokens only, attention runs in groups by length, and the last layer has one query."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._parts = parts_of(model)
        self._head, self._per_token = head_of(model, self._parts), classifies_tokens(model)
        self._embeddings = model.base_model.embeddings
        self._heads = model.config.num_attention_heads

    def __call__(self, tokens: DeviceTokens, sequences: np.ndarray) -> Tensor:
        """The outputs of `sequences`, which are in ascending order of length."""
        return self.outputs(self.batch(tokens, tokens.data.sequence_starts[sequences], tokens.lengths[sequences]))

    def batch(self, tokens: DeviceTokens, starts: np.ndarray, lengths: np.ndarray, width: int | None = None) -> Batch:
        """`starts` are places in the flat arrays. `lengths` and `width` are as for a Layout."""
        within = offsets(lengths)
        places = np.repeat(starts, lengths) + within
        positions = within
        if (padding := self._parts.positions_after) is not None:
            is_counted = tokens.data.token_ids[places] != padding
            counted_before = np.cumsum(is_counted) - is_counted
            first_tokens = np.arange(len(within)) - within
            counted_within = counted_before - counted_before[first_tokens]
            positions = np.where(is_counted, padding + 1 + counted_within, padding)
        on_device = upload(np.stack([places, positions])[:, None], tokens.device)
        inputs = tokens.take(on_device[0]) | {"position_ids": on_device[1]}
        inputs.setdefault("token_type_ids", torch.zeros_like(on_device[0]))
        inputs = {name: inputs[name] for name in self._parts.inputs}
        layout = Layout(lengths, self._heads, tokens.device, width)
        distances = self._parts.distances.in_use(layout.groups[-1].width) if self._parts.distances else None
        return Batch(inputs, layout, distances)

    def outputs(self, batch: Batch) -> Tensor:
        """Work for the device alone, which a CUDA graph can hold."""
        return self.upper(batch, 0, self.lower(batch, 0))

    def lower(self, batch: Batch, layers: int) -> Tensor:
        """The tokens' states after so many layers."""
        return self._through(range(layers), batch, self._parts.embed(self._embeddings(**batch.inputs).squeeze(0)))

    def upper(self, batch: Batch, layers: int, hidden: Tensor) -> Tensor:
        """The outputs, from what `lower` gave."""
        by_mean = self._parts.pools_by_mean and not self._per_token
        hidden = self._through(range(layers, len(self._parts.layers)), batch, hidden, self._per_token or by_mean)
        if by_mean:
            hidden = torch.segment_reduce(hidden.float(), "mean", lengths=torch.from_numpy(batch.layout.lengths))
        return self._head(hidden if self._per_token else hidden[:, None])

    def token_states(self, batch: Batch, depths: Sequence[int]) -> Iterator[Tensor]:
        """The states of all tokens after each of these ascending numbers of layers."""
        hidden = self.lower(batch, 0)
        for done, depth in pairwise([0, *depths]):
            hidden = self._through(range(done, depth), batch, hidden, all_tokens=True)
            yield hidden

    def _through(self, numbers: range, batch: Batch, hidden: Tensor, all_tokens: bool = False) -> Tensor:
        layers, distances = self._parts.layers, None
        if numbers and self._parts.distances and batch.distances:
            distances = self._parts.distances.embeddings(batch.distances[0]), batch.distances[1]
        for number in numbers:
            firsts_only = number == len(layers) - 1 and not all_tokens
            hidden = _run_layer(layers[number], hidden, batch.layout, distances, firsts_only=firsts_only)
        return self._parts.final(hidden) if len(layers) - 1 in numbers else hidden


def _run_layer(
    layer: Layer, hidden: Tensor, layout: Layout, distances: tuple[Tensor, Tensor] | None, *, firsts_only: bool
) -> Tensor:
    read = layer.before(hidden)
    keys, values = layout.pad(layer.key(read)), layout.pad(layer.value(read))
    if firsts_only:
        firsts = hidden.index_select(0, layout.first_tokens)
        hidden, read = firsts, firsts if read is hidden else read.index_select(0, layout.first_tokens)
    queries = (layout.pad_firsts if firsts_only else layout.pad)(layer.query(read))
    # DeBERTa adds up three scores, and scales each down for that.
    scale = (keys[0].shape[3] * (1 if distances is None else 3)) ** -0.5
    tables = []
    if distances is not None and layer.position_projections is not None:
        embeddings, rows = distances
        for projected in layer.position_projections(embeddings):
            tables.append((projected * scale).index_select(0, rows).unflatten(1, (layout.heads, -1)).permute(1, 2, 0))
    contexts = []
    for group, query, key, value in zip(layout.groups, queries, keys, values, strict=True):
        bias = position_scores(query, key, *tables) + group.key_mask if tables else group.key_mask
        if layer.bias is not None:
            bias = bias + layer.bias(torch.arange(group.width) - torch.arange(query.shape[2])[:, None])[:, None]
        contexts.append(attend(layer.rotate(query), layer.rotate(key), value, bias, scale, layer.attention_dropout))
    return layer.finish((layout.unpad_firsts if firsts_only else layout.unpad)(contexts), hidden)


@torch.no_grad()
def self_check(model: PreTrainedModel, device: torch.device) -> None:
    """Raise Unsupported unless the packed pass gives the stock outputs. The model must be in eval mode."""
    starts = np.cumsum([0, *_CHECK_LENGTHS])
    draw = np.random.default_rng(0).integers
    types = max(1, getattr(model.config, "type_vocab_size", 1))
    sequences = np.arange(len(_CHECK_LENGTHS))
    try:
        packed = PackedForward(model)
        ids = draw(model.config.vocab_size, size=starts[-1], dtype=np.int32)
        type_ids = draw(min(types, 2), size=starts[-1], dtype=np.int8)
        sample = DeviceTokens(Encoded(ids, type_ids, starts, np.arange(len(starts)), None), device)
        expected = StockForward(model)(sample, sequences)
        difference = float((packed(sample, sequences) - expected).abs().max())
    except Exception as error:
        # Whatever a new release of transformers changes, its own forward pass remains.
        if isinstance(error, Unsupported) or is_out_of_memory(error):
            raise
        raise Unsupported(f"the packed one failed its self-check ({type(error).__name__}: {error})") from error
    if not difference <= _TOLERANCE * max(1.0, float(expected.abs().max())):
        raise Unsupported(f"the packed one failed its self-check (its outputs differ by {difference:.1e})")
