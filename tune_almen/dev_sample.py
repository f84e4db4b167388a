"""A few hundred dev rows, on which unlike models are compared while a search chooses among them."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from almen_runtime.readout.lines import flat_labels, lines_of
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from tune_almen.kinds import kind_of

SAMPLE_ROWS = 400
SCALES = (0.35, 0.5, 0.7, 1, 1.4, 2, 3)
"""The inverse temperatures at which a loss is tried."""
_SHIFTS = np.linspace(-3, 3, 13)


@dataclass(frozen=True, eq=False)
class DevSample:
    info: TaskInfo
    rows: np.ndarray
    lines: np.ndarray
    """Where those rows stand in the logits of all dev."""
    labels: np.ndarray
    """Of the lines."""

    @classmethod
    def of(cls, dev: Split, info: TaskInfo) -> "DevSample":
        rows = np.sort(np.random.default_rng(0).permutation(dev.fresh_rows)[:SAMPLE_ROWS])
        lines = lines_of(dev.known_labels, rows)
        return cls(info, rows, lines, flat_labels(dev.known_labels)[lines])

    def loss(self, logits: np.ndarray) -> float:
        """Of the sample's lines, at the best of a few temperatures and thresholds, since an ensemble fits those."""
        kind = kind_of(self.info)
        has_threshold = kind.has_classes and len(self.info.labels) == 2
        shifts = [np.array([0, shift]) for shift in _SHIFTS] if has_threshold else [np.zeros(1)]
        return min(kind.dev_loss(scale * logits + shift, self.labels) for scale, shift in product(SCALES, shifts))
