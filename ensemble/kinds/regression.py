"""Ensembles that predict a number."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from almen_runtime.answers.calibrations import Answers, Calibration
from almen_runtime.answers.forms import NumberForm
from almen_runtime.answers.merges import sum_logits, sum_probabilities
from almen_runtime.answers.scales import NumberScale
from almen_runtime.arrays import Array
from almen_runtime.rows.task_info import TaskInfo
from ensemble.kinds.base import EnsembleKind, LabelCounts
from ensemble.kinds.collapse import STANDARD_ERRORS
from ensemble.methods.calibration import Objective
from ensemble.methods.combiners import COMBINERS
from ensemble.methods.numbers import COVERAGE, NumberObjective
from tune_almen.kinds import kind_of, metric_of
from tune_almen.kinds.number_scales import likeliest, scales_for
from tune_almen.kinds.regression import METRICS
from tune_almen.store.members import Logits

_SAME_NUMBER = 0.01
"""Two answers count as the same within this share of the labels' standard deviation."""
_CHANCE_CORRELATION = 0.1
"""Below this a member explains under 1% of the variance. It stays only if dev is large enough to show that skill."""


class Regression(NumberForm, EnsembleKind):
    job = "gives a row a number"
    methods: Sequence[str] = tuple(name for name in COMBINERS if name in ("mean", "stack", "best", "greedy", "de"))
    example_merges = dict.fromkeys((sum_logits, sum_probabilities), "weights @ each")

    def __init__(self, scale: NumberScale | None = None) -> None:
        self._scale = scale or NumberScale()

    def for_task(self, task: TaskInfo) -> EnsembleKind:
        return type(self)(NumberScale.of(task))

    def without_a_run(self, task: TaskInfo, dev_logits: Array, labels: Array) -> TaskInfo:
        scale = likeliest(scales_for(labels), labels, lambda scale: scale.logits(dev_logits[..., 0]))
        return replace(task, **asdict(scale))

    def objective(self, task: TaskInfo) -> Objective:
        return NumberObjective(METRICS[metric_of(task).name], None, kind_of(task).strata, scale=NumberScale.of(task))

    def why_useless(self, logits: Array, labels: Array, objective: Objective) -> str | None:
        correlation = METRICS["pearson"].score(logits, objective.targets(labels))
        is_useless = correlation < min(_CHANCE_CORRELATION, STANDARD_ERRORS / len(labels) ** 0.5)
        return f"it does no better than chance on dev (correlation {correlation:.2f})" if is_useless else None

    def aligned(self, logits: Logits, name: str, own: TaskInfo, task: TaskInfo) -> Logits:
        """The one output is named for its column, whatever that is called."""
        if own.kind != task.kind:
            return super().aligned(logits, name, own, task)
        return replace(logits, values=self.in_terms_of(task, own, logits.values))

    def detail_count(self, task: TaskInfo) -> int:
        return 2 + len(NumberScale.of(task).figures)

    def other_scores(self, task: TaskInfo, answers: Answers, labels: Array) -> dict[str, float]:
        low, high = self.probabilities(answers).T
        scores = {name: metric.score(answers.predictions[:, None], labels) for name, metric in METRICS.items()}
        return scores | {"coverage": float(((low <= labels) & (labels <= high)).mean())}

    def remarks(self, task: TaskInfo, calibration: Calibration, scores: dict[str, float], where: str) -> list[str]:
        low, high = calibration.details[:2]
        reach = f"{low:+.3g} to {high:+.3g} around it"
        if self._scale.is_log:
            shifted = f", counted from {-self._scale.log_shift:g}" if self._scale.log_shift else ""
            reach = f"{np.exp(low):.3g} to {np.exp(high):.3g} times it{shifted}"
        return [
            *super().remarks(task, calibration, scores, where),
            f"Each answer has a {COVERAGE:.0%} interval, from {reach}. Those held "
            f"{scores.get('coverage', 0):.1%} of the true values {where}.",
        ]

    def answers_from(self, predictions: Array, probabilities: Array) -> Answers:
        return Answers(predictions, np.column_stack([predictions, probabilities]))

    def agree(self, one: Answers, other: Answers, labels: Array) -> Array:
        return np.abs(one.predictions - other.predictions) <= _SAME_NUMBER * (labels.std() or 1)

    def shifts(self, one: Answers, other: Answers) -> Array:
        """As a share of the interval."""
        low, high = self.probabilities(other).T
        return np.abs(one.predictions - other.predictions) / np.maximum(high - low, 1e-12)

    def contradicts(self, predictions: Array, probabilities: Array, labels: Array) -> Array:
        return (labels < probabilities[:, 0]) | (labels > probabilities[:, 1])

    def label_error_scores(self, predictions: Array, probabilities: Array, labels: Array) -> Array:
        """The error, in halves of the interval."""
        # A label far under all of train's is to stand out, so it is not raised to the least of them.
        scale = replace(self._scale, least_label=float(np.finfo(np.float32).tiny))
        low, high = scale.logits(probabilities).T
        return 2 * np.abs(scale.logits(labels) - scale.logits(predictions)) / np.maximum(high - low, 1e-12)

    def label_counts(self, task: TaskInfo, predictions: Array, labels: Array) -> LabelCounts:
        return (), np.zeros(0), np.zeros(0), np.zeros(0)

    def confusions(self, task: TaskInfo, predictions: Array, labels: Array) -> Counter[tuple[str, str]]:
        return Counter()

    def row_errors(self, answers: Answers, labels: Array) -> Array:
        return np.abs(answers.predictions - labels)

    def doubts(self, answers: Answers, logits: Array) -> Array:
        """All intervals are equally wide, so it is how far the members disagree, as a share of that width."""
        low, high = self._scale.logits(self.probabilities(answers)).T
        return np.ptp(logits[..., 0], axis=0) / max(float((high - low).max()), 1e-12)

    def soft_labels(self, answers: Answers) -> Array:
        return answers.predictions.copy()

    def as_soft_labels(self, task: TaskInfo, labels: Array) -> Array:
        return labels

    def example_answer(self, task: TaskInfo, calibration: Calibration) -> str:
        value = f"logits.item() / {calibration.temperature!r} + {calibration.bias!r}"
        if self._scale.is_log:
            value = f"min({self._scale.largest_label!r}, torch.e ** ({value}) - {self._scale.log_shift!r})"
        return f"prediction = {value}" if self._scale.least_label is None else f"prediction = max(0.0, {value})"

    def describe_calibration(self, calibration: Calibration) -> str:
        said = f"Their mean is divided by {calibration.temperature:.4g}, and {calibration.bias:.4g} is added."
        if self._scale.is_log:
            said += f" That is {self._scale.logit_name('the answer')}, up to {self._scale.largest_label:g}."
        return said if self._scale.least_label is None else f"{said} No answer is under 0."
