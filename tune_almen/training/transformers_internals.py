"""Every use of transformers' private names and every patch of it, each with a test that fails when it changes.

The packed pass also calls the stock models' own modules. It checks itself against each model before it is used.
"""

import torch
from transformers import PretrainedConfig
from transformers.models.deberta.modeling_deberta import DisentangledSelfAttention
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position


def uses_sdpa(config: PretrainedConfig) -> bool:
    """Whether its model's attention is torch's `scaled_dot_product_attention`."""
    return config._attn_implementation == "sdpa"


def deberta_buckets(distances: torch.Tensor, buckets: int, farthest: int) -> torch.Tensor:
    """DeBERTa v2's: near distances stay as they are, and far ones share buckets on a logarithmic scale."""
    return make_log_bucket_position(distances, buckets, farthest).long()


class _MixedPrecisionAttention(DisentangledSelfAttention):
    """DeBERTa v1's float32 bias turns its queries to float32 under autocast, while its scores are half-precision.

    It then masks the scores with the least value of the queries' type, which overflows. This casts the bias too.
    """

    def transpose_for_scores(self, x: torch.Tensor) -> torch.Tensor:
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))
        return super().transpose_for_scores(x)


def allow_mixed_precision(model: torch.nn.Module) -> None:
    for module in model.modules():
        if type(module) is DisentangledSelfAttention:
            module.__class__ = _MixedPrecisionAttention
