"""Fitting an ensemble to tags. Members are combined word by word, and only then is a valid sequence decoded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from almen_runtime.answers.calibrations import Answers, Calibration, Decoding
from almen_runtime.arrays import Array
from ensemble.methods.calibration import Objective, Resampler, fit_calibration
from ensemble.methods.evolution import counted_scores
from ensemble.methods.sample import Sample
from tune_almen.kinds.entity_scores import entity_f1, entity_marks
from tune_almen.kinds.multi_label import micro_f1

_CUTOFFS = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5)
"""What is tried off the logit of `O`. Each costs a decoding of dev, so they are few."""
_FEW_ENTITIES = 500
"""With fewer, a single entity can make a peak."""
SHRINKAGE = 20
"""With so many entities in dev, the cutoff is half of the best one."""
_MOST_WORDS = 10_000
"""A temperature is fitted to about so many, which is plenty for one number."""


def _first_peak(scores: Iterable[float]) -> float:
    """The curve has one peak, up to noise, so the cutoffs beyond it need no decoding."""
    best, best_score = 0.0, -1.0
    for cutoff, score in zip(_CUTOFFS, scores, strict=True):
        if score <= best_score:
            break
        best, best_score = cutoff, score
    return best


def _smoothed_peak(scores: list[float]) -> float:
    """Of a parabola through the scores. A flat one has it at 0."""
    cutoffs = np.linspace(0, _CUTOFFS[-1], 26)
    return float(cutoffs[np.polyval(np.polyfit(_CUTOFFS, scores, 2), cutoffs).round(9).argmax()])


@dataclass(frozen=True)
class TagObjective(Objective):
    calibration = Decoding

    def rows_of_lines(self, logits: Array) -> Array:
        return np.maximum(np.cumsum(logits[:, -1] == -np.inf) - 1, 0)

    def cases(self, labels: Array) -> int:
        """The stretches of words that are in entities."""
        return int((np.diff((labels > 0).astype(int), prepend=0) == 1).sum())

    def score(self, answers: Answers, labels: Array) -> float:
        return entity_f1(answers.predictions, labels, answers.log_probabilities.shape[1] // 2)

    def calibrate(self, logits: Array, labels: Array) -> Calibration:
        some = slice(None, None, 1 + len(labels) // _MOST_WORDS)
        plain = Decoding(fit_calibration(logits[some], labels[some], self).temperature)
        calibrated, types = logits / plain.temperature, logits.shape[1] // 2
        scores = (entity_f1(replace(plain, cutoff=cutoff).tags(calibrated), labels, types) for cutoff in _CUTOFFS)
        if self.shrinks and (entities := self.cases(labels)) < _FEW_ENTITIES:
            return replace(plain, cutoff=_smoothed_peak(list(scores)) * entities / (entities + SHRINKAGE))
        return replace(plain, cutoff=_first_peak(scores))

    def from_counts(self, right: Array, given: Array, actual: Array) -> Array:
        """The F1 of the words inside entities."""
        return micro_f1(right[..., 1:], given[..., 1:], actual[..., 1:])

    def weighing_scores(self, logits: Array, labels: Array) -> Callable[[Array], Array]:
        """Decoding for each of thousands of weightings would take too long, so these go by single words."""
        mean = self.calibrate(logits.mean(axis=0), labels)
        shift = np.zeros(logits.shape[-1])
        shift[0] = mean.cutoff * mean.temperature  # The first tag is `O`.
        return counted_scores(Sample(logits - shift, labels, self))

    def resampler(self, candidates: list[Answers], labels: Array) -> Resampler:
        first = candidates[0].log_probabilities
        rows, types = self.rows_of_lines(first), first.shape[1] // 2

        def counts_by_row(answers: Answers) -> list[Array]:
            marks = entity_marks(answers.predictions, labels, types)
            return [np.bincount(rows[starts], minlength=rows[-1] + 1) for starts in marks]

        counts = np.array([counts_by_row(answers) for answers in candidates], float)

        def scores(times: Array) -> Array:
            right, given, actual = (counts @ times).T
            return 2 * right / np.maximum(given + actual, 1)

        return Resampler(rows[-1] + 1, scores, counts.size)
