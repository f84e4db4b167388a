"""The rows and the length of a training that goes on from an older run's weights."""

import numpy as np

_NEW_SHARE = 0.5
"""Of its rows. The others are old ones, without which the model would forget."""
_LEAST_SHARE = 0.05
_MOST_COPIES = 40
"""A handful of new rows would otherwise be learnt by heart."""


def share_of_a_training(is_new: np.ndarray) -> float:
    """It is long enough to meet each new row as often as a whole training would."""
    return float(np.clip(is_new.mean() / _NEW_SHARE, _LEAST_SHARE, 1))


def mixed(rows: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """An epoch's rows, with copies of the new ones."""
    new = rows[is_new[rows]]
    wanted = int((len(rows) - len(new)) * _NEW_SHARE / (1 - _NEW_SHARE))
    return np.append(rows, np.resize(new, np.clip(wanted - len(new), 0, (_MOST_COPIES - 1) * len(new))))
