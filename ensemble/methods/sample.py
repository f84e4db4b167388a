"""The labelled rows that a combiner is fitted to, and the ways in which members' logits are merged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble.methods.calibration import Calibration, Objective
from ensemble.methods.log_loss import LogLoss
from tune_almen.metrics import Array, log_softmax

CELLS_IN_CACHE = 50_000

Merge = Callable[[Array, Array], Array]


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

    def calibrate_merged(self, merge: Merge, weights: Array) -> Calibration:
        return self.calibrate(merged(merge, self.logits, weights))

    def stacking_problem(self) -> tuple[LogLoss, Array]:
        """The loss that `stack` minimises, and each member's features in it."""
        loss = self.objective.stacking_loss.of(self.logits[0], self.labels)
        return loss, loss.features(self.logits)

    def spreads(self, features: Array) -> Array:
        return features.std(axis=(1, 2))

    def probabilities(self) -> Array:
        return np.exp(log_softmax(self.logits))

    def fitness(self, combined: Array) -> tuple[float, float]:
        """How good these logits are, once they have their own calibration and threshold."""
        return self.objective.fitness(self.calibrate(combined).answers(combined), self.labels)

    @cached_property
    def calibrations(self) -> list[Calibration]:
        """Each member's own calibration and threshold."""
        return [self.calibrate(logits) for logits in self.logits]

    def judge(self, member: int) -> tuple[float, Array]:
        """A member's score and each row's loss, under its own calibration."""
        answers = self.calibrations[member].answers(self.logits[member])
        return self.objective.score(answers, self.labels), self.objective.row_losses(answers, self.labels)

    @cached_property
    def judged_members(self) -> list[tuple[float, Array]]:
        return [self.judge(member) for member in range(self.members)]

    @cached_property
    def best_member(self) -> int:
        fitnesses = [(self.objective.metric.sign * score, -losses.mean()) for score, losses in self.judged_members]
        return fitnesses.index(max(fitnesses))


def merged(merge: Merge, logits: Array, weights: Array) -> Array:
    """Merge the members that have weight, in blocks of rows that fit the cache."""
    used = weights > 0
    block = max(1, CELLS_IN_CACHE // (int(used.sum()) * logits.shape[-1]))
    starts = range(0, max(1, logits.shape[1]), block)
    return np.concatenate([merge(logits[used, start : start + block], weights[used]) for start in starts])


# Each merge takes the members that have weight, and weights that add up to 1, and returns each row's logits.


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
