"""The labelled rows that a combiner is fitted to, and the ways in which members' logits are merged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble.methods.calibration import Answers, Calibration, Objective
from tune_almen.metrics import Array, log_softmax


@dataclass(frozen=True, eq=False)
class Sample:
    logits: Array
    """float64, members by rows by classes. An option that a row lacks is minus infinity for every member."""
    labels: Array
    objective: Objective

    @property
    def members(self) -> int:
        return len(self.logits)

    def rows(self, rows: Array) -> "Sample":
        return Sample(np.take(self.logits, rows, axis=1), self.labels[rows], self.objective)

    def only(self, members: list[int]) -> "Sample":
        return Sample(self.logits[members], self.labels, self.objective)

    def calibrate(self, combined: Array) -> Calibration:
        return self.objective.calibrate(combined, self.labels)

    def fitness(self, combined: Array) -> tuple[float, float]:
        """How good these logits are, once they have their own calibration and threshold."""
        return self.objective.fitness(self.calibrate(combined).answers(combined), self.labels)

    @cached_property
    def calibrations(self) -> list[Calibration]:
        """Each member's own calibration and threshold."""
        return [self.calibrate(logits) for logits in self.logits]

    def member_answers(self) -> list[Answers]:
        return [calibration.answers(logits) for calibration, logits in zip(self.calibrations, self.logits, strict=True)]

    @cached_property
    def best_member(self) -> int:
        fitnesses = [self.objective.fitness(answers, self.labels) for answers in self.member_answers()]
        return fitnesses.index(max(fitnesses))


# Each merge takes the members that have weight, and weights that add up to 1, and returns logits.


def sum_logits(logits: Array, weights: Array) -> Array:
    # Not a matrix product, whose order of addition, and so whose ties, can differ between `fit` and `predict`.
    return (weights[:, None, None] * logits).sum(axis=0)


def sum_probabilities(logits: Array, weights: Array) -> Array:
    return _log(sum_logits(np.exp(log_softmax(logits)), weights), logits)


def largest_probability(logits: Array, weights: Array) -> Array:
    return log_softmax(logits).max(axis=0)


def count_votes(logits: Array, weights: Array) -> Array:
    """The mean probability counts as half a vote, so it only breaks ties."""
    votes = (logits.argmax(axis=-1)[..., None] == np.arange(logits.shape[-1])).sum(axis=0)
    return _log(votes + np.exp(log_softmax(logits)).mean(axis=0) / 2, logits)


def _log(shares: Array, logits: Array) -> Array:
    return np.where(logits[0] > -np.inf, np.log(np.maximum(shares, 1e-300)), -np.inf)
