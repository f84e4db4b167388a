"""Each family's stock modules, arranged as the parts that the packed forward pass calls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tune_almen.training.configs import classifies_tokens
from tune_almen.training.lora import whole_weight
from tune_almen.training.packed.dense import dense
from tune_almen.training.packed.relative import Distances

Transform = Callable[[Tensor], Tensor]


class Unsupported(Exception):
    """The model has a part that the packed forward pass does not compute."""


def _unchanged(hidden: Tensor) -> Tensor:
    return hidden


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
    before: Transform = _unchanged
    """From the layer's input to what attention reads."""
    rotate: Transform = _unchanged
    """Rotary positions, for queries or keys whose last two dimensions are the places from 0, and a head."""
    bias: Transform | None = None
    """From each key's place less its query's, to what attention adds to them: (heads or 1, queries, keys)."""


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
    inputs: tuple[str, ...] = ("input_ids", "token_type_ids", "position_ids")
    """The arguments that the stock embeddings module takes."""
    final: Transform = _unchanged
    """What follows the last layer."""
    pools_by_mean: bool = False
    """Whether the head reads the mean of the tokens, in place of the first."""
    token_head: Callable[[], Transform] | None = None
    """Makes what leads from each token to its outputs, if that is not the usual dropout and linear layer."""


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
    return (parts.token_head or partial(_after, model))() if classifies_tokens(model) else parts.head()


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

    def projection(third: int, bias: Callable[[], Tensor | None]) -> Transform:
        """The bias is looked up at each call, since an export stands its own tensors in for the parameters."""

        def project(rows: Tensor) -> Tensor:
            # One matrix holds each head's query, key and value in turn.
            by_head = whole_weight(own.in_proj).unflatten(0, (own.num_attention_heads, 3, -1))
            return dense(rows, by_head[:, third].flatten(0, 1), bias())

        return project

    def positions(embeddings: Tensor) -> tuple[Tensor, Tensor]:
        dropped = own.pos_dropout(embeddings)
        return own.pos_q_proj(dropped), own.pos_proj(dropped)

    query, key, value = (
        projection(0, lambda: own.q_bias),
        projection(1, lambda: None),
        projection(2, lambda: own.v_bias),
    )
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


def _distilbert_layer(layer: Any) -> Layer:
    own = layer.attention

    def finish(context: Tensor, hidden: Tensor) -> Tensor:
        attended = layer.sa_layer_norm(own.out_lin(context) + hidden)
        return layer.output_layer_norm(layer.ffn.ff_chunk(attended) + attended)

    return Layer(own.q_lin, own.k_lin, own.v_lin, own.dropout, finish)


def _distilbert(model: Any) -> Parts:
    return Parts(
        _unchanged,
        [_distilbert_layer(layer) for layer in model.distilbert.transformer.layer],
        lambda: _after(model, torch.nn.Flatten(), model.pre_classifier, torch.nn.ReLU()),
        inputs=("input_ids", "position_ids"),
    )


def _mpnet(model: Any) -> Parts:
    encoder, longest = model.mpnet.encoder, model.config.max_position_embeddings
    buckets = encoder.relative_position_bucket(torch.arange(-longest, longest + 1))

    def bias(distances: Tensor) -> Tensor:
        places = distances.flatten() + longest
        return (
            encoder.relative_attention_bias(buckets.index_select(0, places))
            .unflatten(0, distances.shape)
            .permute(2, 0, 1)
        )

    def arranged(layer: Any) -> Layer:
        outer, own = layer.attention, layer.attention.attn

        def finish(context: Tensor, hidden: Tensor) -> Tensor:
            attended = outer.LayerNorm(outer.dropout(own.o(context)) + hidden)
            return layer.output(layer.intermediate(attended), attended)

        return Layer(own.q, own.k, own.v, own.dropout, finish, bias=bias)

    layers, padding = list(map(arranged, encoder.layer)), model.mpnet.embeddings.padding_idx
    return Parts(_unchanged, layers, lambda: model.classifier, padding, inputs=("input_ids", "position_ids"))


def _modernbert_layer(model: Any, layer: Any) -> Layer:
    own, width, reach = layer.attn, model.config.hidden_size, model.config.local_attention // 2
    dropout = own.out_drop if own.attention_dropout else torch.nn.Dropout(0.0)  # It has the same rate.

    def projection(third: int) -> Transform:
        part = slice(third * width, (third + 1) * width)
        return lambda rows: dense(
            rows, whole_weight(own.Wqkv)[part], None if own.Wqkv.bias is None else own.Wqkv.bias[part]
        )

    def rotate(heads: Tensor) -> Tensor:
        exact, places = heads.float(), torch.arange(heads.shape[-2])[None]
        cos, sin = model.model.rotary_emb(exact, places, layer.attention_type)
        first, second = exact.split(own.head_dim // 2, dim=-1)
        return (exact * cos + torch.cat([-second, first], dim=-1) * sin).to(heads.dtype)

    def window(distances: Tensor) -> Tensor:
        # Not minus infinity, or a padded query could be left without any key.
        return torch.where(distances.abs() > reach, -1e4, 0.0)[None]

    def finish(context: Tensor, hidden: Tensor) -> Tensor:
        attended = hidden + own.out_drop(own.Wo(context))
        return attended + layer.mlp(layer.mlp_norm(attended))

    bias = window if layer.attention_type == "sliding_attention" else None
    query, key, value = map(projection, range(3))
    return Layer(query, key, value, dropout, finish, before=layer.attn_norm, rotate=rotate, bias=bias)


def _modernbert(model: Any) -> Parts:
    def head(*pooling: torch.nn.Module) -> Transform:
        return torch.nn.Sequential(*pooling, model.head, model.drop, model.classifier)

    return Parts(
        _unchanged,
        [_modernbert_layer(model, layer) for layer in model.model.layers],
        partial(head, torch.nn.Flatten()),
        inputs=("input_ids",),
        final=model.model.final_norm,
        pools_by_mean=model.config.classifier_pooling == "mean",
        token_head=head,
    )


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
CPU_FAMILIES: dict[str, Callable[[Any], Parts]] = {
    "distilbert": _distilbert,
    "mpnet": _mpnet,
    "modernbert": _modernbert,
}
"""Their packed pass has not run on a GPU, so there they keep the stock one."""


def parts_of(model: Any) -> Parts:
    families = FAMILIES | CPU_FAMILIES if model.device.type == "cpu" else FAMILIES
    if model.config.model_type not in families:
        raise Unsupported(f"there is no packed one for {model.config.model_type}")
    return families[model.config.model_type](model)
