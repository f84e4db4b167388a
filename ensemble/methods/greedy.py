"""Ensemble selection with replacement (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004)."""

from collections.abc import Callable

import numpy as np

from almen_runtime.answers.merges import sum_probabilities
from almen_runtime.arrays import Array
from ensemble.methods.dominance import undominated_scores
from ensemble.methods.log_loss import LEAST_PROBABILITY
from ensemble.methods.many_classes import ManyClasses
from ensemble.methods.sample import Sample

STEPS = 20
"""Weights come in twentieths at the finest. More steps would mostly fit the noise of dev."""
_TIE_BREAK = 1e-8
"""The weight of the log loss beside the score: so small that it decides only between equal scores."""


def greedy_weights(sample: Sample, seed: int) -> Array:
    """Add, time and again, the member that most improves the mean probability. Keep the best of the steps."""
    objective, labels = sample.objective, sample.labels
    if own := objective.weighing_scores(sample.logits, labels):
        return _picks(sample, lambda picks: objective.metric.sign * own(picks + np.eye(sample.members)))
    probabilities = sample.probabilities()
    of_truth = probabilities[:, np.arange(len(labels)), labels]
    scores_after = _next_scores(sample, probabilities)

    def fitnesses_after(picks: Array) -> Array:
        mean_of_truth = (picks @ of_truth + of_truth) / (picks.sum() + 1)
        losses = -np.log(np.maximum(mean_of_truth, LEAST_PROBABILITY)).mean(axis=1)
        return objective.metric.sign * scores_after(picks) - _TIE_BREAK * losses

    best_picks = _picks(sample, fitnesses_after)
    if not objective.fits_threshold:
        return best_picks

    def with_own_threshold(weights: Array) -> tuple[float, float]:
        return sample.fitness(sum_probabilities(sample.logits, weights / weights.sum()))

    # The shared threshold can hide that the best member, at its own, beats them all.
    return max(best_picks, np.eye(sample.members)[sample.best_member], key=with_own_threshold)


def _picks(sample: Sample, fitnesses_after: Callable[[Array], Array]) -> Array:
    picks = np.zeros(sample.members)
    best_fitness, best_picks = -np.inf, picks
    for _ in range(STEPS):
        fitnesses = fitnesses_after(picks)
        picks = picks + np.eye(sample.members)[fitnesses.argmax()]
        if fitnesses.max() > best_fitness:
            best_fitness, best_picks = fitnesses.max(), picks
    return best_picks


def _next_scores(sample: Sample, probabilities: Array) -> Callable[[Array], Array]:
    """From how often each member has been picked, to the score if each is picked once more."""
    objective, labels = sample.objective, sample.labels
    if isinstance(sample, ManyClasses) and objective.metric.from_counts is not None:
        # Not float32, in which sure members' probabilities are all 1.
        of_weights = undominated_scores(probabilities, sample.undominated, labels, objective, np.float64)
        return lambda picks: of_weights(picks + np.eye(sample.members))

    # Candidates are compared at one threshold, the plain average's: fitting one for each would be slow, and noisier.
    calibration = sample.calibrate(sum_probabilities(sample.logits, np.full(sample.members, 1 / sample.members)))
    cutoff = np.clip(calibration.cutoff, -300, 300)  # So that its exponential is finite.
    odds_shift = np.exp(calibration.shifted(np.zeros(probabilities.shape[-1]), -cutoff))
    shifted = probabilities * odds_shift

    def scores(picks: Array) -> Array:
        candidates = np.tensordot(picks, shifted, axes=1) + shifted
        if objective.metric.from_counts is None:
            candidates = np.log(np.maximum(candidates, 1e-300))
        return objective.metric.scores(candidates, labels, objective.positive)

    return scores
