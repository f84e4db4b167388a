"""The memory that a backbone's trials are expected to need."""

import numpy as np

from tune_almen.training.words import rows_at_once
from tune_almen.tuning.planning.allocation import Footprint
from tune_almen.tuning.planning.groups import BackboneGrid


def footprint_of(grid: BackboneGrid) -> Footprint:
    backbone, setting = grid.backbone, grid.likeliest
    train = grid.data.encoded(backbone.tokenizer_digest, setting)["train"]
    lengths = train.lengths.astype(float)
    # For each token and layer, training keeps some 20 hidden states, and three attention rows a head of 64 units.
    floats = backbone.layers * backbone.hidden_size * (20 * lengths + 3 * lengths**2 / 64).sum() / len(train)
    rows = rows_at_once(train, np.arange(len(train)), min(max(grid.extremes("batch_size")), len(train)))
    return Footprint(
        weights=4 * backbone.parameters * grid.data.fold_count,  # The folds' models train in step.
        activations=int(1.5 * 4 * floats * rows * grid.unfrozen_share),
        trained=grid.trained_share,
    )
