"""A few hundred dev rows, on which unlike models are compared while a search chooses among them."""

from itertools import product

import numpy as np

from almen_runtime.readout.lines import flat_labels, lines_of
from tune_almen.kinds import kind_of
from tune_almen.quick.fitting import SCALES
from tune_almen.task import Task

SAMPLE_ROWS = 400
"""Two models' losses on the same so many rows differ by chance by about 5%."""
_SHIFTS = np.linspace(-3, 3, 13)


def sample_of(scored_rows: np.ndarray, count: int = SAMPLE_ROWS) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(scored_rows)[:count])


class DevSample:
    def __init__(self, task: Task, count: int = SAMPLE_ROWS) -> None:
        self.rows = sample_of(task.dev.fresh_rows, count)
        self.lines = lines_of(task.dev.known_labels, self.rows)
        """Where they stand in the logits of all dev."""
        self.labels = flat_labels(task.dev.known_labels)[self.lines]
        self._kind = kind_of(task.info)
        has_threshold = self._kind.has_classes and len(task.info.labels) == 2
        self._shifts = [np.array([0, shift]) for shift in _SHIFTS] if has_threshold else [np.zeros(1)]

    def loss(self, logits: np.ndarray) -> float:
        """At the best of a few temperatures and thresholds, since an ensemble fits those."""
        calibrated = (scale * logits + shift for scale, shift in product(SCALES, self._shifts))
        return min(self._kind.dev_loss(each, self.labels) for each in calibrated)
