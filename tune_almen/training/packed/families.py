"""Each family's stock modules, arranged as the parts that the packed forward pass calls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tune_almen.training.models import classifies_tokens
from tune_almen.training.packed.relative import Distances

Transform = Callable[[Tensor], Tensor]


class Unsupported(Exception):
    """The model has a part that the packed forward pass does not compute."""


@dataclass(frozen=True)
class Layer:
    query: Transform
    key: Transform
    value: Transform
    attention_dropout: torch.nn.Dropout
    finish: Callable[[Tensor, Tensor], Tensor]
    """From the attention's result and the layer's input to the layer's output."""
    position_projections: Callable[[Tensor], tuple[Tensor, Tensor]] | None = None
    """From DeBERTa's relative embeddings to their queries and keys."""


@dataclass(frozen=True)
class Parts:
    embed: Transform
    """What follows the stock embeddings module."""
    layers: list[Layer]
    head: Callable[[], Transform]
    """Makes what leads from the first tokens, shaped (sequences, 1, size), to the outputs."""
    positions_after: int | None = None
    """RoBERTa counts positions from this padding index, and skips tokens that have it."""
    distances: Distances | None = None


def _unchanged(hidden: Tensor) -> Tensor:
    return hidden


def _finish(layer: Any) -> Callable[[Tensor, Tensor], Tensor]:
    def finish(context: Tensor, hidden: Tensor) -> Tensor:
        attended = layer.attention.output(context, hidden)
        return layer.output(layer.intermediate(attended), attended)

    return finish


def _bert_layers(model: Any) -> list[Layer]:
    if getattr(model.config, "is_decoder", False):
        raise Unsupported("it is a decoder")
    attentions = {layer: layer.attention.self for layer in model.base_model.encoder.layer}
    return [Layer(own.query, own.key, own.value, own.dropout, _finish(layer)) for layer, own in attentions.items()]


def _after(model: Any, *pooling: Any) -> Transform:
    return torch.nn.Sequential(*pooling, model.dropout, model.classifier)


def head_of(model: Any, parts: Parts) -> Transform:
    """Every family classifies tokens alike."""
    return _after(model) if classifies_tokens(model) else parts.head()


def _bert(model: Any) -> Parts:
    return Parts(_unchanged, _bert_layers(model), lambda: _after(model, model.bert.pooler))


def _roberta(model: Any) -> Parts:
    return Parts(_unchanged, _bert_layers(model), lambda: model.classifier, model.base_model.embeddings.padding_idx)


def _electra(model: Any) -> Parts:
    return Parts(
        getattr(model.electra, "embeddings_project", _unchanged), _bert_layers(model), lambda: model.classifier
    )


def _albert_layer(layer: Any) -> Layer:
    own = layer.attention

    def finish(context: Tensor, hidden: Tensor) -> Tensor:
        attended = own.LayerNorm(hidden + own.output_dropout(own.dense(context)))
        return layer.full_layer_layer_norm(layer.ff_chunk(attended) + attended)

    return Layer(own.query, own.key, own.value, own.attention_dropout, finish)


def _albert(model: Any) -> Parts:
    albert, depth = model.albert, model.config.num_hidden_layers
    groups = albert.encoder.albert_layer_groups
    layers = [layer for level in range(depth) for layer in groups[int(level / (depth / len(groups)))].albert_layers]
    head = partial(_after, model, torch.nn.Flatten(), albert.pooler, albert.pooler_activation)
    return Parts(albert.encoder.embedding_hidden_mapping_in, [_albert_layer(layer) for layer in layers], head)


def _deberta_layer(layer: Any) -> Layer:
    own = layer.attention.self
    if own.talking_head:
        raise Unsupported("it has talking heads")

    def projection(third: int, bias: Tensor | None) -> Transform:
        # One matrix holds each head's query, key and value in turn.
        shape = (own.num_attention_heads, 3, -1)
        return lambda rows: functional.linear(
            rows, own.in_proj.weight.unflatten(0, shape)[:, third].flatten(0, 1), bias
        )

    def positions(embeddings: Tensor) -> tuple[Tensor, Tensor]:
        dropped = own.pos_dropout(embeddings)
        return own.pos_q_proj(dropped), own.pos_proj(dropped)

    query, key, value = projection(0, own.q_bias), projection(1, None), projection(2, own.v_bias)
    return Layer(query, key, value, own.dropout, _finish(layer), positions)


def _deberta_v2_layer(layer: Any) -> Layer:
    own = layer.attention.self

    def positions(embeddings: Tensor) -> tuple[Tensor, Tensor]:
        dropped = own.pos_dropout(embeddings)
        if own.share_att_key:
            return own.query_proj(dropped), own.key_proj(dropped)
        return own.pos_query_proj(dropped), own.pos_key_proj(dropped)

    return Layer(own.query_proj, own.key_proj, own.value_proj, own.dropout, _finish(layer), positions)


def _deberta(model: Any, arrange: Callable[[Any], Layer]) -> Parts:
    encoder = model.deberta.encoder
    if getattr(encoder, "conv", None) is not None:
        raise Unsupported("its convolution would cross from one text to the next")
    if not encoder.relative_attention or sorted(model.config.pos_att_type or ()) != ["c2p", "p2c"]:
        raise Unsupported("its relative attention is not the published one")
    head = partial(_after, model, getattr(model, "pooler", None))
    return Parts(_unchanged, [arrange(layer) for layer in encoder.layer], head, distances=Distances(encoder))


FAMILIES: dict[str, Callable[[Any], Parts]] = {
    "bert": _bert,
    "roberta": _roberta,
    "xlm-roberta": _roberta,
    "camembert": _roberta,
    "electra": _electra,
    "albert": _albert,
    "deberta": lambda model: _deberta(model, _deberta_layer),
    "deberta-v2": lambda model: _deberta(model, _deberta_v2_layer),
}
