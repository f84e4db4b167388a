"""Ensembles that give a row any number of labels."""

import numpy as np
from scipy.special import expit

from ensemble.kinds.base import EnsembleKind
from ensemble.members.external.other_kinds import read_label_sets
from ensemble.methods.calibration import Answers, Calibration, Objective
from ensemble.methods.label_sets import SetObjective
from ensemble.methods.merges import sum_logits, sum_probabilities
from tune_almen.data.task import TaskInfo
from tune_almen.kinds import KINDS, kind_of, metric_of
from tune_almen.metrics import Array


class MultiLabel(EnsembleKind):
    job = "gives a row any number of its labels"
    read_external = staticmethod(read_label_sets)
    example_merges = {sum_logits: "weights @ each", sum_probabilities: "(weights @ each.sigmoid()).logit()"}  # noqa: RUF012

    def objective(self, task: TaskInfo) -> Objective:
        return SetObjective(metric_of(task), None, kind_of(task).strata)

    def why_useless(self, logits: Array, labels: Array, objective: Objective) -> str | None:
        return "it does no better than chance on dev" if KINDS["multi-label"].at_chance(logits, labels) else None

    def reordered_labels(self, labels: Array, columns: list[int]) -> Array:
        return labels[:, columns]

    def probabilities(self, answers: Answers) -> Array:
        return expit(answers.log_probabilities.astype(float))

    def detail_count(self, task: TaskInfo) -> int:
        return len(task.labels)

    def remarks(self, task: TaskInfo, calibration: Calibration, scores: dict[str, float], where: str) -> list[str]:
        low, high = expit([min(calibration.details), max(calibration.details)])
        return [
            *super().remarks(task, calibration, scores, where),
            f"Each label has its own threshold, from {low:.2f} to {high:.2f}. Untuned scores are with 0.5 for all.",
        ]

    def example_answer(self, task: TaskInfo, calibration: Calibration) -> str:
        thresholds = dict(zip(task.labels, np.round(expit(calibration.details), 6).tolist(), strict=True))
        return (
            f"probabilities = (logits / {calibration.temperature!r} + {calibration.bias!r}).sigmoid()\n"
            f"thresholds = {thresholds!r}\n"
            "prediction = [label for label, each in zip(thresholds, probabilities) if each > thresholds[label]]"
        )

    def describe_calibration(self, calibration: Calibration) -> str:
        return (
            f"The combined logits are divided by {calibration.temperature:.4g}, and {calibration.bias:.4g} is added. "
            "A sigmoid then gives each label's calibrated probability."
        )
