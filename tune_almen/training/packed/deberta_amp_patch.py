"""A fault of a stock model that would stop training."""

import torch
from transformers.models.deberta.modeling_deberta import DisentangledSelfAttention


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
