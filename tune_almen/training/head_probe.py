"""Starting the output layer from a linear probe of the untrained model's features.

A random head spends the first steps, and much of what the encoder knew, on finding its bearings.
"""

import re

import numpy as np
import torch

from almen_runtime.readout.encoded import Encoded
from tune_almen.training.configs import classifies_tokens
from tune_almen.training.linear import Features, LinearProblem
from tune_almen.training.scoring import Scorer
from tune_almen.training.targets import output_layer

_LEAST_ROWS = 256
_ROWS_A_CLASS = 16
"""Together they give each class some examples, for the price of a few training steps."""
_MOST_OUTPUTS = 50_000
"""Where each word has a vector, this bounds their memory."""
_PENALTY = 0.3
"""One value within the range that a probe member chooses from, since training goes on to correct it."""
_HIDDEN_LAYER = re.compile(r"(pooler|pooler\.dense|classifier\.dense|pre_classifier)$")
_ROWS_TO_STANDARDIZE, _SPREAD = 64, 0.5
"""At this spread, a tanh is still almost linear."""
_LEAST_SPREAD = 0.02
"""Of the inputs' own size, for an encoder that gives all rows nearly the same vector."""
_OUTPUT_RATE = 10.0
"""Times the encoder's. A probe on so few rows knows little of rare labels, and has to go on learning."""


def probe_rows(outputs: int, rows: int) -> int:
    """To how many of an epoch's rows a head is fitted before training."""
    return min(max(_LEAST_ROWS, _ROWS_A_CLASS * outputs), rows)


def probe_sample(train: Encoded, first_epoch: np.ndarray, outputs: int) -> np.ndarray:
    """The rows that come first in training too, which then finds the outputs of frozen layers cached."""
    rows = first_epoch[: probe_rows(outputs, len(first_epoch))]
    return rows[: 1 + np.searchsorted(np.cumsum(train.outputs_a_row[rows]), _MOST_OUTPUTS)]


def hidden_layer(model: torch.nn.Module) -> torch.nn.Linear | None:
    """The one between the first token and the output layer, if the model has one that is to be trained."""
    named = [layer for name, layer in model.named_modules() if _HIDDEN_LAYER.search(name)]
    layer = named[-1] if named and not classifies_tokens(model) else None  # An earlier pooler may be unused.
    if not isinstance(layer, torch.nn.Linear) or layer.bias is None:
        return None
    return layer if layer.in_features == layer.out_features and layer.weight.requires_grad else None


def shares_of_the_rate(model: torch.nn.Module, hidden: torch.nn.Linear | None) -> dict[torch.Tensor, float]:
    """The output layer learns faster than the encoder, and the hidden one goes on standardizing."""
    shares: dict[torch.Tensor, float] = dict.fromkeys(output_layer(model).parameters(), _OUTPUT_RATE)
    if hidden:
        shares[hidden.weight] = 0.0
    return shares


def standardize(hidden: torch.nn.Linear, scorer: Scorer, sample: Encoded) -> None:
    """Make the hidden layer pass on its inputs, centred and scaled. `scorer` runs its model.

    Rows' first tokens differ little, RoBERTa's least. Behind a random layer a probe needs large weights to tell them
    apart, and the first steps then throw its logits far off.
    """
    seen: list[torch.Tensor] = []
    with hidden.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(0, -2).float())):
        scorer.outputs(sample.take(np.arange(min(len(sample), _ROWS_TO_STANDARDIZE))))
    inputs = torch.cat(seen)
    gain = _SPREAD / max(inputs.std(0, correction=0).mean().item(), _LEAST_SPREAD * inputs.std().item())
    with torch.no_grad():
        hidden.weight.copy_(gain * torch.eye(hidden.in_features))
        hidden.bias.copy_(-gain * inputs.mean(0))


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
