"""Selective backpropagation (Jiang et al. 2019), with weights that keep the gradient unbiased."""

import numpy as np
from torch import Tensor, from_numpy

_LEAST_CHANCE = 0.02
"""It bounds a row's weight."""


def selection_weights(losses: Tensor, threshold: float, draws: np.ndarray) -> Tensor:
    """For each row, 0 if it is skipped, or else the inverse of its chance. So each weight's expectation is 1.

    `draws` are uniform between 0 and 1, one for each row.
    """
    chances = (losses.detach() / threshold).clamp(_LEAST_CHANCE, 1)
    return (from_numpy(draws) < chances) / chances
