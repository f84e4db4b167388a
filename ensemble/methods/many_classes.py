"""A sample that is quick to fit to though it has many classes. What is fitted is still applied to all logits."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from almen_runtime.answers.calibrations import Calibration
from almen_runtime.answers.merges import Merge, merged, sum_logits
from almen_runtime.arrays import Array
from ensemble.methods.calibration import Objective
from ensemble.methods.dominance import undominated_classes
from ensemble.methods.log_loss import LogLoss
from ensemble.methods.sample import Sample
from ensemble.methods.sampled_softmax import SampledClasses

FEW_CLASSES = 10
"""Up to so many, the shortcuts leave out too little to be worth their cost."""


@dataclass(frozen=True, eq=False)
class ManyClasses(Sample):
    """A row's undominated and sampled classes follow from it alone, so a fold learns nothing of the rows held out."""

    undominated: Array
    sampled: SampledClasses
    source: "tuple[ManyClasses, Array] | None" = None
    """The sample that these rows were taken from, and which they are."""
    _shared: dict[Merge, Array] = field(default_factory=dict, init=False)

    def rows(self, rows: Array) -> "ManyClasses":
        logits, labels, sampled = self.logits.take(rows, axis=1), self.labels[rows], self.sampled.rows(rows)
        return ManyClasses(logits, labels, self.objective, self.undominated[rows], sampled, (self, rows))

    def only(self, members: list[int]) -> Sample:
        return ManyClasses(self.logits[members], self.labels, self.objective, self.undominated, self.sampled)

    def calibrate(self, combined: Array) -> Calibration:
        return Calibration(self.sampled.temperature(self.sampled.features(combined[None])[0]))

    def calibrate_merged(self, merge: Merge, weights: Array) -> Calibration:
        if merge is sum_logits:  # It is linear, so it needs only the sampled classes.
            return Calibration(self.sampled.temperature(np.tensordot(weights, self._features, axes=1)))
        if np.ptp(weights) > 0:
            return super().calibrate_merged(merge, weights)
        return Calibration(self.sampled.temperature(self._feature_of_equals(merge)))

    def _feature_of_equals(self, merge: Merge) -> Array:
        """Equal weights give a row the same logits in every fold, so the folds share them."""
        if self.source is not None:
            whole, rows = self.source
            return whole._feature_of_equals(merge).take(rows, axis=1)
        if merge not in self._shared:
            combined = merged(merge, self.logits, np.full(self.members, 1 / self.members))
            self._shared[merge] = self.sampled.features(combined[None])[0]
        return self._shared[merge]

    @cached_property
    def _features(self) -> Array:
        return self.sampled.features(self.logits)

    def judge(self, member: int) -> tuple[float, Array]:
        if self.objective.metric.from_counts is None:
            return super().judge(member)
        scaled = self._features[member] / self.calibrations[member].temperature
        return self.objective.metric.score(self.logits[member], self.labels), self.sampled.row_losses(scaled)

    def stacking_problem(self) -> tuple[LogLoss, Array]:
        return self.sampled.loss, self._features

    def spreads(self, features: Array) -> Array:
        return np.sqrt((features**2 * self.sampled.counts).sum(axis=(1, 2)) / self.logits[0].size)

    def probabilities(self) -> Array:
        if self.source is None:
            return self._probabilities
        whole, rows = self.source
        return whole.probabilities().take(rows, axis=1)

    @cached_property
    def _probabilities(self) -> Array:
        return super().probabilities()


def with_shortcuts(sample: Sample) -> Sample:
    """The sample itself if it has few classes, or an objective of its own, for which the shortcuts may not hold."""
    logits, labels, objective = sample.logits, sample.labels, sample.objective
    if logits.shape[-1] <= FEW_CLASSES or type(objective) is not Objective:
        return sample
    undominated, sampled = undominated_classes(logits), SampledClasses.of(logits, labels)
    return ManyClasses(logits, labels, objective, undominated, sampled, groups=sample.groups)
