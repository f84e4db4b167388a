"""Ensemble selection with replacement (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004)."""

import numpy as np

from ensemble.sample import Sample, sum_probabilities
from tune_almen.metrics import Array, log_softmax

STEPS = 20


def greedy_weights(sample: Sample, seed: int) -> Array:
    """Add, time and again, the member that most improves the mean probability. Keep the best of the steps."""
    goal, labels = sample.goal, sample.labels
    probabilities = np.exp(log_softmax(sample.logits))
    of_truth = probabilities[:, np.arange(len(labels)), labels]
    # Candidates are compared at one threshold, the plain average's: fitting one for each would be slow, and noisier.
    decision = sample.decide(sum_probabilities(sample.logits, np.full(sample.members, 1 / sample.members)))
    handicap = np.exp(decision.shifted(np.zeros(probabilities.shape[-1]), -np.clip(decision.cutoff, -300, 300)))
    leaning = probabilities * handicap

    picks = np.zeros(sample.members)
    best_merit, best_picks = -np.inf, picks
    for step in range(1, STEPS + 1):
        candidates = np.tensordot(picks, leaning, axes=1) + leaning
        if goal.metric.from_counts is None:
            candidates = np.log(np.maximum(candidates, 1e-300))
        losses = -np.log(np.maximum((picks @ of_truth + of_truth) / step, 1e-15)).mean(axis=1)
        merits = goal.metric.sign * goal.metric.scores(candidates, labels, goal.positive) - 1e-8 * losses
        picks = picks + (np.arange(sample.members) == merits.argmax())
        if merits.max() > best_merit:
            best_merit, best_picks = merits.max(), picks
    if not goal.fits_threshold:
        return best_picks

    def with_own_threshold(weights: Array) -> tuple[float, float]:
        combined = sum_probabilities(sample.logits, weights / weights.sum())
        return goal.merit(sample.decide(combined).answers(combined), labels)

    # The shared threshold can hide that the best member, at its own, beats them all.
    return max(best_picks, np.eye(sample.members)[sample.best_member], key=with_own_threshold)
