"""What an ensemble is fitted for, and fitting its temperature, with a threshold where the metric needs one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from almen_runtime.answers.calibrations import Answers, Calibration
from almen_runtime.answers.merges import Merge
from almen_runtime.arrays import Array
from ensemble.methods.log_loss import LEAST_PROBABILITY, NO_BOUND, LogLoss, centred, with_bias
from ensemble.methods.shares import influences
from ensemble.methods.threshold import peak_threshold, shrunk_threshold
from tune_almen.data.splitting import Strata
from tune_almen.metrics import METRICS, Metric, class_counts

LEAST_SCALE = 1e-3
"""Above zero, so that calibration never reorders a row's options."""


class Resampler(NamedTuple):
    rows: int
    scores: Callable[[Array], Array]
    """From how often each row was drawn, to each candidate's score."""
    cells: int
    """About how many numbers one such call works through."""


@dataclass(frozen=True)
class Objective:
    """What an ensemble is fitted for. A kind of task whose logits go through no softmax has a subclass."""

    metric: Metric
    positive: int | None = None
    """The positive class of a task with two classes. None for any other task, multiple choice included."""
    strata: Strata = np.asarray
    shrinks: bool = True
    """Whether a threshold or cutoff stays near the model's own answer where dev is small."""
    calibration: ClassVar[type[Calibration]] = Calibration
    stacking_loss: ClassVar[type[LogLoss]] = LogLoss

    @property
    def shifted_class(self) -> int | None:
        """The class that gets a bias. Accuracy keeps the largest logit as its answer, as both papers do."""
        return None if self.metric is METRICS["accuracy"] else self.positive

    @property
    def fits_threshold(self) -> bool:
        return self.shifted_class is not None and self.metric.from_counts is not None

    @property
    def reads_probabilities(self) -> bool:
        """Whether `score` may need more of the answers than their predictions."""
        return True

    def targets(self, labels: Array) -> Array:
        """The labels as the `stacking_loss` takes them."""
        return labels

    def rows_of_lines(self, logits: Array) -> Array:
        """The row of each line of logits. A row's lines stay together in a fold."""
        return np.arange(len(logits))

    def cases(self, labels: Array) -> int:
        """How many rows a faultless score rests on. Metrics of two classes may hang on the rarer one."""
        return len(labels) if self.shifted_class is None else int(np.bincount(labels, minlength=2).min())

    def weighing_scores(self, logits: Array, labels: Array) -> Callable[[Array], Array] | None:
        """From candidates by members to each weighting's score, if the methods' own ways for classes don't serve."""
        return None

    def resampler(self, candidates: list[Answers], labels: Array) -> Resampler | None:
        """The same for the bootstrap."""
        return None

    def influences(self, merge: Merge, logits: Array, weights: Array) -> Array:
        """How far each of the members that have weight moves the merged outputs."""
        return influences(merge, logits, weights)

    def from_counts(self, right: Array, given: Array, actual: Array) -> Array:
        assert self.metric.from_counts is not None
        return self.metric.from_counts(right, given, actual, 1 if self.positive is None else self.positive)

    def score(self, answers: Answers, labels: Array) -> float:
        if self.metric.from_counts is None:
            return self.metric.score(answers.log_probabilities, labels)
        return float(self.from_counts(*class_counts(answers.predictions, labels, answers.log_probabilities.shape[-1])))

    def fitness(self, answers: Answers, labels: Array) -> tuple[float, float]:
        """Larger is better: the score, with ties broken by the log loss."""
        return self.metric.sign * self.score(answers, labels), -float(self.row_losses(answers, labels).mean())

    def row_losses(self, answers: Answers, labels: Array) -> Array:
        return -np.maximum(answers.log_probabilities[np.arange(len(labels)), labels], np.log(LEAST_PROBABILITY))

    def calibrate(self, logits: Array, labels: Array) -> Calibration:
        return fit_calibration(logits, labels, self)


def fit_calibration(logits: Array, labels: Array, objective: Objective) -> Calibration:
    shifted = objective.shifted_class
    feature = centred(logits)
    spread = float(feature.std()) or 1.0
    features = with_bias(feature[None] / spread, shifted)
    start = np.array([1.0, 0.0])[: len(features)]
    lower = np.array([LEAST_SCALE, NO_BOUND])[: len(features)]
    fitted = LogLoss.of(logits, labels).minimise(features, start, lower)
    temperature = spread / float(fitted[0])
    if shifted is None:
        return Calibration(temperature)
    bias = float(fitted[1])
    if not objective.fits_threshold:
        return Calibration(temperature, shifted, bias, -bias * temperature)
    log_odds = (logits[:, shifted] - logits[:, 1 - shifted]) / temperature + bias
    is_positive = labels == shifted
    if objective.shrinks:
        threshold = shrunk_threshold(log_odds, is_positive, bias, shifted, objective.from_counts)
    else:
        threshold = peak_threshold(log_odds, is_positive.astype(float), shifted, objective.from_counts)
    tuned = Calibration(temperature, shifted, bias, (threshold - bias) * temperature)
    untuned = Calibration(temperature, shifted, bias)
    return max(tuned, untuned, key=lambda calibration: objective.score(calibration.answers(logits), labels))
