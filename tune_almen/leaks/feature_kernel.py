"""How alike rows are in their features, for the cheap tests that solve a ridge regression on a sample."""

from collections.abc import Sequence

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.features.values import values_of
from almen_runtime.features.vectors import linear_inputs
from almen_runtime.rows.feature import Feature
from almen_runtime.rows.split import Split

_LINEAR, _LOCAL, _NARROWNESS = 0.25, 1.0, 2.0


def feature_kernel(features: Sequence[Feature], rows: Split, without: str | None = None) -> Array:
    """A linear part, and a local one that stands for what trees add: joint effects, and knowing a row again."""
    kept = [place for place, feature in enumerate(features) if feature.name != without]
    if not kept:
        return np.zeros((len(rows), len(rows)), np.float32)
    inputs = linear_inputs([features[place] for place in kept], values_of(features, rows)[:, kept])
    inputs -= inputs.mean(axis=0)
    products = inputs @ inputs.T
    norms = products.diagonal()
    distances = (norms[:, None] + norms - 2 * products) / (2 * norms.mean() + 1e-9)
    return _LINEAR * products / len(kept) ** 0.5 + _LOCAL * np.exp(-_NARROWNESS * distances)
