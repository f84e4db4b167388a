"""How hard each train row is, as a linear model of its tokens and pairs of tokens sees it."""

import math

import numpy as np

from almen_runtime.arrays import log_softmax
from almen_runtime.readout.encoded import Encoded
from tune_almen.training.linear import Features, LinearProblem

_COLUMNS = 65_521
"""A prime, so that the hashed pairs spread over all of them."""
_MIXER = 1_000_003
_PENALTY = 1.0
"""It is strong, so that the model can be judged on the rows that it was fitted to."""
_TOKENS_AT_ONCE = 2_000_000
"""They take about 300 MB. The model is fitted to a random part of this size."""


def hardness(train: Encoded) -> np.ndarray:
    """Each row's cross-entropy. The labels are classes."""
    labels, count = train.labels, math.ceil(len(train.token_ids) / _TOKENS_AT_ONCE)
    assert labels is not None
    parts = list(map(np.sort, np.array_split(np.random.default_rng(0).permutation(len(train)), count)))
    first = _features(train.take(parts[0]))
    model = LinearProblem(first, labels[parts[0]], int(labels.max()) + 1, "cross-entropy").solve(_PENALTY)
    losses = np.empty(len(train))
    for rows in parts:
        features = first if rows is parts[0] else _features(train.take(rows))
        losses[rows] = -log_softmax(model.logits(features))[np.arange(len(rows)), labels[rows]]
    return losses


def _features(data: Encoded) -> Features:
    from scipy.sparse import csr_array  # Other fine-tuning does without SciPy.

    ids = data.token_ids.astype(np.int64)
    rows = np.repeat(np.arange(len(data)), np.diff(data.sequence_starts[data.row_starts]))
    is_pair = rows[:-1] == rows[1:]
    pairs = ((ids[:-1] + 1) * _MIXER + ids[1:])[is_pair]
    cells = np.append(rows, rows[1:][is_pair]), np.append(ids, pairs) % _COLUMNS
    present = csr_array((np.ones(len(cells[0]), np.float32), cells), (len(data), _COLUMNS)).sign()
    return Features(csr_array(present / np.sqrt(present.sum(axis=1))[:, None]), np.ones(len(data), int))
