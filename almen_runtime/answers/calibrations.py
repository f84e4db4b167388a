"""From combined logits to answers, for classes, label sets, numbers and tags. `ensemble.methods` fits these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..arrays import Array, log_softmax
from .decoding import best_valid_tags
from .merges import CELLS_IN_CACHE, Merge, merged, sum_logits
from .scales import NumberScale


@dataclass(frozen=True, eq=False)
class Answers:
    predictions: Array
    log_probabilities: Array
    """What the metrics score: the calibrated logits."""
    novelty: Array | None = None
    """How unlike train each line's row is, if that was measured."""

    def lines(self, lines: Array | slice) -> "Answers":
        novelty = None if self.novelty is None else self.novelty[lines]
        return Answers(self.predictions[lines], self.log_probabilities[lines], novelty)

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        novelty = [each.novelty for each in parts if each.novelty is not None]
        return cls(
            np.concatenate([each.predictions for each in parts]),
            np.concatenate([each.log_probabilities for each in parts]),
            np.concatenate(novelty) if novelty else None,
        )


@dataclass(frozen=True)
class Calibration:
    """The default one changes nothing: it gives the softmax, and answers the largest logit."""

    temperature: float = 1.0
    shifted_class: int | None = None
    bias: float = 0.0
    """Added to the shifted class's logit, after the temperature."""
    cutoff: float = 0.0
    """The shifted class is the answer where its logit leads by more than this, before calibration."""
    details: tuple[float, ...] = ()
    """Further figures of a subclass."""
    moves_answers: ClassVar[bool] = False
    """Whether it may change the answers for any metric."""

    @property
    def threshold(self) -> float | None:
        """The cutoff as a calibrated probability."""
        log_odds = self.cutoff / self.temperature + self.bias
        return None if self.shifted_class is None else float(np.exp(-np.logaddexp(0, -log_odds)))

    @property
    def untuned(self) -> "Calibration":
        """Without all that was fitted."""
        return type(self)()

    def shifted(self, logits: Array, amount: float) -> Array:
        if self.shifted_class is None:
            return logits
        return logits + np.where(np.arange(logits.shape[-1]) == self.shifted_class, amount, 0.0)

    @staticmethod
    def merged(merge: Merge, logits: Array, weights: Array) -> Array:
        """The logits that it takes, from those of the members."""
        return merged(merge, logits, weights)

    def answers(self, logits: Array) -> Answers:
        calibrated = self.shifted(logits / self.temperature, self.bias)
        return Answers(self.shifted(logits, -self.cutoff).argmax(axis=-1), log_softmax(calibrated))


class Thresholds(Calibration):
    """Its `details` are the calibrated log-odds above which each label is given. Without them, that is 0."""

    moves_answers = True

    def answers(self, logits: Array) -> Answers:
        log_odds = (logits / self.temperature + self.bias).astype(np.float32)
        return Answers(log_odds > np.array(self.details or 0.0), log_odds)

    @staticmethod
    def merged(merge: Merge, logits: Array, weights: Array) -> Array:
        """Each label is merged as a choice between two classes."""
        if merge is sum_logits:
            return merged(merge, logits, weights)
        used = weights > 0
        cells = logits[used].reshape(used.sum(), -1)
        parts = []
        for block in np.array_split(cells, 1 + cells.size // CELLS_IN_CACHE, axis=1):
            # The two classes lie apart in memory, since NumPy is slow to reduce along a short last axis.
            pairs = merge(np.stack([np.zeros_like(block), block], axis=1).swapaxes(1, 2), weights[used])
            parts.append(pairs[:, 1] - pairs[:, 0])
        return np.concatenate(parts).reshape(logits.shape[1:])


class Line(Calibration):
    """Its `details` are what to add to a logit for the two ends of its interval, and then its scale's `figures`."""

    @property
    def scale(self) -> NumberScale:
        return NumberScale(*self.details[2:])

    @property
    def untuned(self) -> "Line":
        return Line(details=(0.0, 0.0, *self.scale.figures))

    def answers(self, logits: Array) -> Answers:
        values = self.scale.capped(logits[:, 0] / self.temperature + self.bias)
        with_ends = self.scale.numbers(values[:, None] + np.array([0.0, *(self.details[:2] or (0.0, 0.0))]))
        return Answers(with_ends[:, 0].copy(), with_ends)

    @staticmethod
    def merged(merge: Merge, logits: Array, weights: Array) -> Array:
        """Numbers have no probabilities, so every method takes their weighted mean."""
        return sum_logits(logits, weights)


class Decoding(Calibration):
    """Its `cutoff` is taken off the calibrated logit of `O`, and so trades precision for recall."""

    moves_answers = True

    def answers(self, logits: Array) -> Answers:
        calibrated = log_softmax(np.asfortranarray(logits) / self.temperature)
        return Answers(self.tags(calibrated), calibrated)

    def tags(self, calibrated: Array) -> Array:
        return best_valid_tags(calibrated - np.where(np.arange(calibrated.shape[1]) == 0, self.cutoff, 0.0))
