"""The labelled rows that a combiner is fitted to."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from almen_runtime.answers.calibrations import Calibration
from almen_runtime.answers.merges import Merge
from almen_runtime.arrays import Array, log_softmax
from ensemble.methods.calibration import Objective
from ensemble.methods.log_loss import LogLoss


@dataclass(frozen=True, eq=False)
class Sample:
    logits: Array
    """float64, members by rows by classes. An option that a row lacks is minus infinity for every member."""
    labels: Array
    objective: Objective
    groups: Array | None = field(default=None, kw_only=True)
    """A number from 0 for each row, unless all stand alone. Only cross-validation reads it, so its folds lack it."""

    @property
    def members(self) -> int:
        return len(self.logits)

    def rows(self, rows: Array) -> "Sample":
        return Sample(np.take(self.logits, rows, axis=1), self.labels[rows], self.objective)

    def only(self, members: list[int]) -> "Sample":
        return Sample(self.logits[members], self.labels, self.objective)

    def calibrate(self, combined: Array) -> Calibration:
        return self.objective.calibrate(combined, self.labels)

    def merged(self, merge: Merge, weights: Array) -> Array:
        return self.objective.calibration.merged(merge, self.logits, weights)

    def calibrate_merged(self, merge: Merge, weights: Array) -> Calibration:
        return self.calibrate(self.merged(merge, weights))

    def stacking_problem(self) -> tuple[LogLoss, Array]:
        """The loss that `stack` minimises, and each member's features in it."""
        loss = self.objective.stacking_loss.of(self.logits[0], self.objective.targets(self.labels))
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
        return self.best_among(range(self.members))

    def best_among(self, members: Iterable[int]) -> int:
        sign, judged = self.objective.metric.sign, self.judged_members
        return max(members, key=lambda member: (sign * judged[member][0], -judged[member][1].mean()))
