"""How hard each train row is, as a linear model of its tokens and pairs of tokens sees it."""

import numpy as np

from almen_runtime.readout.encoded import Encoded
from tune_almen.training.linear import Features, LinearProblem

_COLUMNS = 65_521
"""A prime, so that the hashed pairs spread over all of them."""
_MIXER = 1_000_003
_PENALTY = 1.0
"""It is strong, so that the model can be judged on the rows that it was fitted to."""


def hardness(train: Encoded) -> np.ndarray:
    """Each row's cross-entropy. The labels are classes."""
    from scipy.sparse import csr_array  # Other fine-tuning does without SciPy.
    from scipy.special import log_softmax

    assert train.labels is not None
    ids = train.token_ids.astype(np.int64)
    rows = np.repeat(np.arange(len(train)), np.diff(train.sequence_starts[train.row_starts]))
    is_pair = rows[:-1] == rows[1:]
    pairs = ((ids[:-1] + 1) * _MIXER + ids[1:])[is_pair]
    cells = np.append(rows, rows[1:][is_pair]), np.append(ids, pairs) % _COLUMNS
    present = csr_array((np.ones(len(cells[0]), np.float32), cells)).sign()
    features = Features(csr_array(present / np.sqrt(present.sum(axis=1))[:, None]), np.ones(len(train), int))
    model = LinearProblem(features, train.labels, int(train.labels.max()) + 1, "cross-entropy").solve(_PENALTY)
    return -log_softmax(model.logits(features), axis=1)[np.arange(len(train)), train.labels]
