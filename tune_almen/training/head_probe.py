"""Starting the output layer from a linear probe of the untrained model's features.

A random head spends the first steps, and much of what the encoder knew, on finding its bearings.
"""

import numpy as np
import torch

from almen_runtime.readout.encoded import Encoded
from tune_almen.training.linear import Features, LinearProblem
from tune_almen.training.scoring import Scorer

_LEAST_ROWS = 256
_ROWS_A_CLASS = 16
"""Together they give each class some examples, for the price of a few training steps."""
_MOST_OUTPUTS = 50_000
"""Where each word has a vector, this bounds their memory."""
_PENALTY = 0.3
"""One value within the range that a probe member chooses from, since training goes on to correct it."""


def probe_rows(outputs: int, rows: int) -> int:
    """To how many of an epoch's rows a head is fitted before training."""
    return min(max(_LEAST_ROWS, _ROWS_A_CLASS * outputs), rows)


def probe_sample(train: Encoded, first_epoch: np.ndarray, outputs: int) -> np.ndarray:
    """The rows that come first in training too, which then finds the outputs of frozen layers cached."""
    rows = first_epoch[: probe_rows(outputs, len(first_epoch))]
    return rows[: 1 + np.searchsorted(np.cumsum(train.outputs_a_row[rows]), _MOST_OUTPUTS)]


def fit_output_layer(
    layer: torch.nn.Linear,
    scorer: Scorer,
    sample: Encoded,
    labels: np.ndarray,
    loss: str,
    directions: np.ndarray | None,
) -> None:
    """`scorer` runs the layer's model, and expects as many outputs as the layer has inputs.

    With `directions` among those inputs, the layer's weights become mixtures of these alone.
    """
    with layer.register_forward_hook(lambda _, inputs, __: inputs[0]):
        vectors = scorer.outputs(sample)
    if directions is not None:
        vectors = vectors @ directions.T
    fitted = LinearProblem(Features.of(vectors, sample), labels, layer.out_features, loss).solve(_PENALTY)
    weight = fitted.weight.T if directions is None else fitted.weight.T @ directions
    with torch.no_grad():
        layer.weight.copy_(torch.from_numpy(weight))
        if layer.bias is not None:
            layer.bias.copy_(torch.from_numpy(fitted.bias))
