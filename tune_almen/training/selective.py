"""Selective backpropagation (Jiang et al. 2019), with weights that keep the gradient unbiased."""

import numpy as np
from torch import Tensor, from_numpy

_LEAST_CHANCE = 0.02
"""It bounds a row's weight."""
_LEAST_PERCENT_READ = 10
"""The model may have forgotten a row since it last read it."""


class Selection:
    """Each time that a row comes up, one uniform draw decides whether it is read, and whether it is learnt from.

    The chance to be read comes from the row's last loss, and the chance to be learnt from, from its present one.
    """

    def __init__(self, threshold: float, rows: int) -> None:
        self._threshold = threshold
        self.percent_read = np.full(rows, 100, np.uint8)
        """For each train row. It belongs in a checkpoint."""

    def chances_to_read(self, rows: np.ndarray) -> np.ndarray:
        return self.percent_read[rows] / np.float32(100)

    def weights(self, losses: Tensor, chances_to_read: np.ndarray, draws: np.ndarray) -> Tensor:
        """For each row that was read, 0 if it is skipped, or else the inverse of its chance to get so far."""
        chances = (losses.detach() / self._threshold).clamp(_LEAST_CHANCE, 1).minimum(from_numpy(chances_to_read))
        return (from_numpy(draws) < chances) / chances

    def remember(self, rows: np.ndarray, losses: np.ndarray) -> None:
        """The root leaves room for a loss to grow, so that a row's weight is seldom much above its present due."""
        percent = 100 * np.sqrt(np.fmin(losses / self._threshold, 1).clip(0))
        self.percent_read[rows] = percent.clip(_LEAST_PERCENT_READ).round()
