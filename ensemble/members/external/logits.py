"""From another tool's logits, probabilities or predicted labels, to logits."""

from dataclasses import dataclass

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.rows.task_info import TaskInfo

BARE_LABEL_CONFIDENCE = 0.9
"""What a predicted label without a score is taken for. Calibration then fits the real figure."""
_LEAD = 1e-9
"""Keeps the stated answer when its probability is no more than the others'."""
_SUM_SLACK, _ROUNDING = 0.01, 0.005
"""Probabilities may miss a sum of 1 by a little, and by what rounding each to two decimals can lose."""


@dataclass(frozen=True, eq=False)
class Values:
    logits: Array
    description: str
    is_labels_only: bool = False


def from_labels(answers: Array, classes: int, confidence: Array | float = BARE_LABEL_CONFIDENCE) -> Array:
    is_answer = answers[:, None] == np.arange(classes)
    logits = _log(np.where(is_answer, confidence, (1 - confidence) / (classes - 1)))
    logits[is_answer] += _LEAD
    return logits


def from_one_score(scores: Array, task: TaskInfo, label: int) -> Values:
    if label < 0:
        label = 1 if task.positive is None else task.positive
    known = scores[~np.isnan(scores)]
    if ((known >= 0) & (known <= 1)).all():
        pair, kind = _log(np.column_stack([1 - scores, scores])), "probability"
    else:
        pair, kind = np.column_stack([-scores / 2, scores / 2]), "logit"
    return Values(pair if label == 1 else pair[:, ::-1], f"the {kind} of {task.labels[label]!r}")


def from_scores(scores: Array, order: str) -> Values:
    """A blank cell has come as minus infinity, which stands for an option that the row lacks."""
    is_blank = scores == -np.inf
    filled = np.where(is_blank, 0, scores)
    for total, kind in ((1, "probabilities"), (100, "percentages")):
        adds_up = np.abs(np.abs(filled).sum(axis=1) / total - 1) <= _SUM_SLACK + _ROUNDING * scores.shape[1]
        # A few faulty rows must not turn all the others into logits.
        if not (filled < 0).any() and adds_up.mean() > 0.5:
            blanks = np.where(adds_up, -np.inf, np.nan)[:, None]
            return Values(np.where(is_blank, blanks, _log(filled / total)), f"{kind} {order}")
    return Values(scores, f"logits {order}")


def _log(probabilities: Array) -> Array:
    """A zero was most likely rounded, so it counts as half of the smallest probability that is not."""
    floor = np.min(probabilities[probabilities > 0], initial=1e-3) / 2
    return np.log(np.maximum(probabilities, max(float(floor), 1e-300)))
