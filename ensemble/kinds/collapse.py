"""Telling from its dev logits that a classifier has learnt nothing."""

import numpy as np

from almen_runtime.arrays import Array, log_softmax
from ensemble.methods.calibration import Objective
from ensemble.methods.log_loss import centred

CHANCE_AUC = 0.55
"""Below this ROC AUC a member is no better than chance, unless dev is large enough to show that it is."""
STANDARD_ERRORS = 3
"""How far from 0.5 an AUC must lie to show that. Every member is tested, so two would pass too many."""
LEAST_PROBABILITY_RANGE = 0.01
"""Probabilities that move by less than this over all rows leave no room for a threshold."""


def collapse(logits: Array, labels: Array, objective: Objective) -> str | None:
    """Why a member's dev logits show that it has learnt nothing, or None."""
    answers = logits.argmax(axis=-1)
    if (answers == answers[0]).all() and (labels != answers[0]).any():
        # Where the cut can move, a member that only ranks the rows well is still of use.
        cut_can_move = objective.shifted_class is not None or objective.metric.from_counts is None
        if not cut_can_move or np.ptp(np.exp(log_softmax(logits)), axis=0).max() < LEAST_PROBABILITY_RANGE:
            return "it has collapsed, and gives one answer to every dev row"
    area, error = _ranking_skill(logits, labels)
    if area < 1 - CHANCE_AUC and area < 0.5 - STANDARD_ERRORS * error:
        return f"it is worse than chance on dev (ROC AUC {area:.2f}), as if its labels were in another order"
    if area < CHANCE_AUC and area < 0.5 + STANDARD_ERRORS * error:
        return f"it has collapsed, and does no better than chance on dev (ROC AUC {area:.2f})"
    return None


def _ranking_skill(logits: Array, labels: Array) -> tuple[float, float]:
    """The ROC AUC of each class against the rest, weighted by its rows, and its standard error under chance."""
    areas, pairs = [], []
    for label, scores in enumerate(centred(logits)):
        hits, misses = scores[labels == label], np.sort(scores[(labels != label) & (logits[:, label] > -np.inf)])
        if len(hits) and len(misses):
            beaten = np.searchsorted(misses, hits, "left") + np.searchsorted(misses, hits, "right")
            areas.append(beaten.mean() / (2 * len(misses)))
            pairs.append(len(hits) * len(misses) / (len(hits) + len(misses)))
    if not areas:
        return 1.0, 0.0
    # With two classes both areas are one and the same, so they count once.
    evidence = sum(pairs) / (2 if len(areas) == 2 else 1)
    return float(np.average(areas, weights=pairs)), float(np.sqrt(1 / (12 * evidence)))
