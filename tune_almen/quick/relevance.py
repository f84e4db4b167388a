"""How freely a linear model may weigh each feature. Under the text's light penalty, idle ones would fit noise."""

from collections.abc import Sequence

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.features.vectors import linear_inputs
from almen_runtime.rows.feature import Feature
from tune_almen.training.linear import Features

SAMPLE_ROWS = 5000
CLEARLY_RELEVANT = 30
"""A feature that goes with the labels so many times as much as chance would have it gets the text's own penalty."""
MOST_STIFFNESS = 300
"""Any other gets a multiple of that, up to this. One that matters only beside others can then still be learnt."""


def stiffnesses(features: Sequence[Feature], vectors: Features, targets: Array) -> Array:
    """For each of the features' inputs, the factor on its penalty. Only the rows of this one fit decide it."""
    rows = np.random.default_rng(0).permutation(len(targets))[:SAMPLE_ROWS]
    inputs = vectors.values[(np.cumsum(vectors.counts) - vectors.counts)[rows]][:, -vectors.scaled :]
    inputs = inputs if isinstance(inputs, np.ndarray) else inputs.toarray()
    targets = targets[rows].reshape(len(rows), -1)
    if targets.dtype.kind == "i":
        targets = targets == np.unique(targets)
    inputs, targets = inputs - inputs.mean(axis=0), (targets - targets.mean(axis=0)).astype(np.float32)
    widths = [linear_inputs([feature], np.zeros((1, 1))).shape[1] for feature in features]
    starts = np.cumsum(widths) - widths
    found = np.add.reduceat(np.square(inputs.T @ targets, dtype=float).sum(axis=1), starts)
    by_chance = np.add.reduceat((inputs**2).sum(axis=0), starts) * np.square(targets, dtype=float).sum() / len(rows)
    relevance = (found / (by_chance + 1e-30) - 1) / CLEARLY_RELEVANT
    return np.repeat(1 / relevance.clip(1 / MOST_STIFFNESS, 1), widths)
