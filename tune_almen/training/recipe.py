"""The settings of one fine-tuning, and the steps at which things happen in it."""

import math
from dataclasses import dataclass, field

import numpy as np

from almen_runtime.answers.scales import NumberScale
from almen_runtime.readout.outputs import Level


@dataclass(frozen=True)
class Head:
    """A model's output layer, as its saved config describes it to transformers."""

    outputs: int
    labels: tuple[str, ...] | None = None
    problem_type: str | None = None
    level: Level = "sequence"


@dataclass(frozen=True)
class Recipe:
    """AdamW with a linear warm-up and decay. The defaults are those of the ALMEn paper.

    A search fills each field from the setting of the same name.
    """

    seed: int
    learning_rate: float
    batch_size: int
    total_steps: int
    warmup_steps: int
    weight_decay: float = 0.01
    adam_epsilon: float = 1e-8
    max_grad_norm: float = 1.0
    """0 turns clipping off."""
    dropout: float | None = 0.1
    """None keeps the backbone's own rates."""
    layer_decay: float = 1.0
    """Each layer learns at this share of the rate of the layer above it."""
    class_weights: tuple[float, ...] | None = None
    loss: str = "cross-entropy"
    precision: str = "auto"
    """"auto" or "fast" (16 bits where the device has them, but "auto" scores in float32 on a CPU), "bf16", "fp16" or
    "fp32"."""
    forward: str = "auto"
    """"stock", "packed", or "auto", which is "packed" and on CUDA replays its training steps as graphs."""
    frozen_layers: int = 0
    """So many of the lowest layers are not trained. Unless it is 0, neither are the embeddings."""
    cooldown: float = 1.0
    """The rate stays at its peak until only this share of the steps is left."""
    head: str = "fresh"
    """"probe" starts the output layer from a linear fit to the untrained model's features, and "reuse" from one to
    the outputs of the checkpoint's own head. "keep" takes that head itself, if it has the labels."""
    lora_rank: int = 0
    """Unless it is 0, the layers that are not frozen learn through adapters of this rank."""
    selective_backprop: float = 0.0
    """Unless it is 0, a row whose loss is below this has its gradient computed only by chance."""
    int8: bool = False
    """Whether training multiplies in 8 bits, on a CPU that has VNNI and would otherwise use float32."""
    scale: NumberScale = field(default_factory=NumberScale)
    """The task's. The model's logits are on it."""


def steps_per_epoch(rows: int, batch_size: int) -> int:
    return math.ceil(rows / batch_size)


def epoch_order(rows: np.ndarray, seed: int, epoch: int) -> np.ndarray:
    """The rows in the order in which an epoch trains on them."""
    return np.random.default_rng([seed % 2**64, epoch]).permutation(rows)


def evaluation_steps(total_steps: int, evaluations: int) -> dict[int, int]:
    """Spread evaluations evenly, and map each one's step to its number, from 1.

    Trials with different batch sizes are compared by that number. Where there are fewer steps than evaluations,
    a step takes the last number that falls on it.
    """
    return {math.ceil(total_steps * number / evaluations): number for number in range(1, evaluations + 1)}
