"""Ensembles that give a row any number of labels."""

from collections import Counter

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit

from almen_runtime.answers.calibrations import Answers, Calibration
from almen_runtime.answers.forms import LabelSetForm
from almen_runtime.answers.merges import sum_logits, sum_probabilities
from almen_runtime.arrays import Array
from almen_runtime.rows.task_info import TaskInfo
from ensemble.kinds.base import EnsembleKind, LabelCounts
from ensemble.kinds.label_errors import surprisal
from ensemble.methods.calibration import Objective
from ensemble.methods.label_sets import SetObjective
from tune_almen.kinds import KINDS, kind_of, metric_of
from tune_almen.kinds.multi_label import label_counts


class MultiLabel(LabelSetForm, EnsembleKind):
    job, claim_noun = "gives a row any number of its labels", "label"
    example_merges = {sum_logits: "weights @ each", sum_probabilities: "(weights @ each.sigmoid()).logit()"}  # noqa: RUF012

    def objective(self, task: TaskInfo) -> Objective:
        return SetObjective(metric_of(task), None, kind_of(task).strata)

    def why_useless(self, logits: Array, labels: Array, objective: Objective) -> str | None:
        return "it does no better than chance on dev" if KINDS["multi-label"].at_chance(logits, labels) else None

    def reordered_labels(self, labels: Array, columns: list[int]) -> Array:
        return labels[:, columns]

    def detail_count(self, task: TaskInfo) -> int:
        return len(task.labels)

    def remarks(self, task: TaskInfo, calibration: Calibration, scores: dict[str, float], where: str) -> list[str]:
        low, high = expit([min(calibration.details), max(calibration.details)])
        return [
            *super().remarks(task, calibration, scores, where),
            f"Each label has its own threshold, from {low:.2f} to {high:.2f}. Untuned scores are with 0.5 for all.",
        ]

    def answers_from(self, predictions: Array, probabilities: Array) -> Answers:
        return Answers(predictions, logit(probabilities))

    def right_claims(self, predictions: Array, labels: Array, task: TaskInfo) -> Array:
        return labels[predictions]

    def label_error_scores(self, predictions: Array, probabilities: Array, labels: Array) -> Array:
        return surprisal(np.where(labels, probabilities, 1 - probabilities)).max(axis=1)

    def label_counts(self, task: TaskInfo, predictions: Array, labels: Array) -> LabelCounts:
        return task.labels, *label_counts(predictions, labels)

    def confusions(self, task: TaskInfo, predictions: Array, labels: Array) -> Counter[tuple[str, str]]:
        """The rows that lack a label which they have, and got one which they don't."""
        missed, wrong = (csr_array(each, dtype=int) for each in (labels & ~predictions, predictions & ~labels))
        pairs = (missed.T @ wrong).tocoo()
        cells = sorted(zip(pairs.row.tolist(), pairs.col.tolist(), pairs.data.tolist(), strict=True))
        return Counter({(task.labels[true], task.labels[given]): count for true, given, count in cells})

    def doubts(self, answers: Answers, logits: Array) -> Array:
        """That of the row's most doubtful label."""
        return 1 - np.abs(2 * self.probabilities(answers) - 1).min(axis=1)

    def as_soft_labels(self, task: TaskInfo, labels: Array) -> Array:
        return labels.astype(np.float32)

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
