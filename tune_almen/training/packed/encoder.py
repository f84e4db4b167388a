"""The packed forward pass, and its check against the stock model."""

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from tune_almen.training.batches import DeviceTokens, offsets
from tune_almen.training.devices import is_out_of_memory, upload
from tune_almen.training.encoded import Encoded
from tune_almen.training.packed.families import FAMILIES, Layer, Unsupported
from tune_almen.training.packed.layout import Layout
from tune_almen.training.packed.relative import position_scores
from tune_almen.training.stock import StockForward

_PROBE_LENGTHS = (2, 7, 12)
_TOLERANCE = 1e-4


class PackedForward:
    """Dense layers see real tokens only, attention runs in groups by length, and the last layer has one query."""

    def __init__(self, model: PreTrainedModel) -> None:
        if model.config.model_type not in FAMILIES:
            raise Unsupported(f"there is no packed one for {model.config.model_type}")
        self._parts = FAMILIES[model.config.model_type](model)
        self._embeddings = model.base_model.embeddings
        self._heads = model.config.num_attention_heads

    def __call__(self, tokens: DeviceTokens, sequences: np.ndarray) -> Tensor:
        """The outputs of `sequences`, which are in ascending order of length."""
        lengths = tokens.lengths[sequences]
        layout = Layout(lengths, self._heads, tokens.device)
        distances = self._parts.distances.in_use(int(lengths[-1])) if self._parts.distances else None
        hidden = self._embed(tokens, sequences)
        for number, layer in enumerate(self._parts.layers, start=1):
            hidden = _run_layer(layer, hidden, layout, distances, firsts_only=number == len(self._parts.layers))
        return self._parts.head(hidden[:, None])

    def _embed(self, tokens: DeviceTokens, sequences: np.ndarray) -> Tensor:
        lengths = tokens.lengths[sequences]
        within = offsets(lengths)
        places = np.repeat(tokens.data.sequence_starts[sequences], lengths) + within
        positions = within
        if (padding := self._parts.positions_after) is not None:
            counted = tokens.data.token_ids[places] != padding
            before = np.cumsum(counted) - counted
            positions = (before - before[np.arange(len(within)) - within] + 1) * counted + padding
        on_device = upload(np.stack([places, positions])[:, None], tokens.device)
        inputs = tokens.take(on_device[0])
        inputs.setdefault("token_type_ids", torch.zeros_like(on_device[0]))
        return self._parts.embed(self._embeddings(**inputs, position_ids=on_device[1]).squeeze(0))


def _run_layer(
    layer: Layer, hidden: Tensor, layout: Layout, distances: tuple[Tensor, Tensor] | None, *, firsts_only: bool
) -> Tensor:
    keys, values = layout.pad(layer.key(hidden)), layout.pad(layer.value(hidden))
    if firsts_only:
        hidden = hidden.index_select(0, layout.first_tokens)
    queries = (layout.pad_firsts if firsts_only else layout.pad)(layer.query(hidden))
    # DeBERTa adds up three scores, and scales each down for that.
    scale = (keys[0].shape[2] * (1 if distances is None else 3)) ** -0.5
    tables = []
    if distances is not None and layer.position_projections is not None:
        embeddings, rows = distances
        for projected in layer.position_projections(embeddings):
            tables.append((projected * scale).index_select(0, rows).unflatten(1, (layout.heads, -1)).permute(1, 2, 0))
    contexts = []
    for group, query, key, value in zip(layout.groups, queries, keys, values, strict=True):
        bias = position_scores(query, key, *tables) + group.key_mask if tables else group.key_mask
        attention = torch.baddbmm(bias, query, key.mT, alpha=scale).softmax(2)
        contexts.append(torch.bmm(layer.attention_dropout(attention), value))
    return layer.finish((layout.unpad_firsts if firsts_only else layout.unpad)(contexts), hidden)


@torch.no_grad()
def self_check(model: PreTrainedModel, device: torch.device) -> None:
    """Raise Unsupported unless the packed pass gives the stock outputs. The model must be in eval mode."""
    starts = np.cumsum([0, *_PROBE_LENGTHS])
    draw = np.random.default_rng(0).integers
    types = max(1, getattr(model.config, "type_vocab_size", 1))
    sequences = np.arange(len(_PROBE_LENGTHS))
    try:
        packed = PackedForward(model)
        ids = draw(model.config.vocab_size, size=starts[-1], dtype=np.int32)
        type_ids = draw(min(types, 2), size=starts[-1], dtype=np.int8)
        probe = DeviceTokens(Encoded(ids, type_ids, starts, np.arange(len(starts)), None), device)
        expected = StockForward(model)(probe, sequences)
        difference = float((packed(probe, sequences) - expected).abs().max())
    except Exception as error:
        # Whatever a new release of transformers changes, its own forward pass remains.
        if isinstance(error, Unsupported) or is_out_of_memory(error):
            raise
        raise Unsupported(f"the packed one failed its self-check ({type(error).__name__}: {error})") from error
    if not difference <= _TOLERANCE * max(1.0, float(expected.abs().max())):
        raise Unsupported(f"the packed one failed its self-check (its outputs differ by {difference:.1e})")
