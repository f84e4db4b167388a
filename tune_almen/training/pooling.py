"""The vectors that a probe learns from: the mean of a frozen encoder's token states, or each word's, at two depths."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from almen_runtime.readout.outputs import Level
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.configs import shape_of
from tune_almen.training.devices import compute_dtype, must_fit, upload
from tune_almen.training.forward import choose_forward
from tune_almen.training.packed.encoder import PackedForward
from tune_almen.training.scoring import Scorer
from tune_almen.training.stock import StockForward


def pooled_depths(model: PreTrainedModel) -> tuple[int, int]:
    """The last layer suits sentence encoders. In others it has specialised on the task of pretraining."""
    layers = shape_of(model.config)[1]
    return max(1, 2 * layers // 3), layers


def pooling_scorer(model: PreTrainedModel, device: str, precision: str) -> Scorer:
    """Its `outputs` are the vectors."""
    place, width, depths = torch.device(device), shape_of(model.config)[0], pooled_depths(model)
    with must_fit("A probe's encoder", place):
        forward = choose_forward(model.to(place).requires_grad_(place.type != "cpu"), "packed", place, [])

    def packed(tokens: DeviceTokens, sequences: np.ndarray) -> Tensor:
        assert isinstance(forward, PackedForward)
        lengths = tokens.lengths[sequences]
        states = forward.token_states(forward.batch(tokens, tokens.data.sequence_starts[sequences], lengths), depths)
        pool = POOLINGS[tokens.data.outputs.level].of_packed
        return torch.cat([pool(each.float(), lengths) for each in states], dim=1)

    encoder = model.get_encoder() if model.config.is_encoder_decoder else model.base_model

    def stock(tokens: DeviceTokens, sequences: np.ndarray) -> Tensor:
        assert isinstance(forward, StockForward)
        pool = POOLINGS[tokens.data.outputs.level].of_padded
        return torch.cat([of_padded(inputs, pool) for inputs in forward.padded(tokens, sequences)])

    def of_padded(inputs: dict[str, Tensor], pool: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        states = encoder(**inputs, output_hidden_states=True).hidden_states
        return torch.cat(
            [pool(states[min(depth, len(states) - 1)], inputs["attention_mask"]) for depth in depths], dim=1
        )

    pooled = packed if isinstance(forward, PackedForward) else stock
    return Scorer(pooled, len(depths) * width, place, compute_dtype(precision, place), [])


def _mean(states: Tensor, mask: Tensor) -> Tensor:
    if states.shape[1] < mask.shape[1]:  # Funnel pools neighbours, and so is never padded.
        return states.float().mean(dim=1)
    return (states[:, : mask.shape[1]].float() * (mask / mask.sum(dim=1, keepdim=True))[..., None]).sum(dim=1)


def _each_token(states: Tensor, mask: Tensor) -> Tensor:
    return states[:, : mask.shape[1]].float()[mask.bool()]


def _segment_means(states: Tensor, lengths: np.ndarray) -> Tensor:
    return torch.segment_reduce(states, "mean", lengths=upload(lengths, states.device))


class Pooling(NamedTuple):
    """From token states to a vector for each output of a head."""

    of_packed: Callable[[Tensor, np.ndarray], Tensor]
    of_padded: Callable[[Tensor, Tensor], Tensor]


POOLINGS: dict[Level, Pooling] = {
    "sequence": Pooling(_segment_means, _mean),
    "token": Pooling(lambda states, lengths: states, _each_token),
}
