"""Where a model answers, and how its outputs there become the logits of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, Self, TypeVar

import numpy as np

from ..arrays import Array, offsets, runs

Level = Literal["sequence", "token"]
"""What a model's head classifies."""
T = TypeVar("T")


class Outputs(ABC):
    """Those of some sequences, numbered in the order of the sequences."""

    level: ClassVar[Level]

    @classmethod
    @abstractmethod
    def everywhere(cls, lengths: Array) -> Self:
        """All that a model has for sequences of these lengths."""

    @abstractmethod
    def first_of(self, sequences: Array) -> Array:
        """The number of each sequence's first output."""

    @abstractmethod
    def of(self, sequences: Array) -> Array:
        """The numbers of all their outputs."""

    @abstractmethod
    def picked(self, given: T, sequences: Array, lengths: Array, pick_tokens: Callable[[T, Array], T]) -> T:
        """From all that the model has `given` for a batch. `pick_tokens` indexes its tokens, laid end to end."""

    @abstractmethod
    def take(self, sequences: Array) -> Self: ...

    @abstractmethod
    def joined(self, other: Self) -> Self: ...

    @staticmethod
    @abstractmethod
    def logits(outputs: Array, counts: Array) -> Array:
        """`counts` says how many of the outputs each row has."""

    @staticmethod
    @abstractmethod
    def in_a_line(counts: Array) -> Array:
        """How many outputs stand side by side in each line of those logits."""


class SequenceOutputs(Outputs):
    """One for each sequence. A row's stand side by side, and an option that it lacks has minus infinity."""

    level = "sequence"

    @classmethod
    def everywhere(cls, lengths: Array) -> Self:
        return cls()

    def first_of(self, sequences: Array) -> Array:
        return sequences

    def of(self, sequences: Array) -> Array:
        return sequences

    def picked(self, given: T, sequences: Array, lengths: Array, pick_tokens: Callable[[T, Array], T]) -> T:
        return given

    def take(self, sequences: Array) -> Self:
        return self

    def joined(self, other: Self) -> Self:
        return self

    @staticmethod
    def logits(outputs: Array, counts: Array) -> Array:
        width = int(counts.max(initial=1))
        table = np.full((len(counts) * width, outputs.shape[1]), -np.inf, outputs.dtype)
        table[runs(np.arange(len(counts)) * width, counts)] = outputs
        return table.reshape(len(counts), width * outputs.shape[1])

    @staticmethod
    def in_a_line(counts: Array) -> Array:
        return counts


@dataclass(frozen=True, eq=False)
class WordOutputs(Outputs):
    """One for each word, at its first token. Each has a line of logits, and a row's label has a tag for each.

    The tags are `O`, then every `B-`, then every `I-`. No entity goes on at a row's first word, so its `I-` logits are
    minus infinity. That marks where rows begin, and makes any valid sequence of tags over all the words valid for each
    row. So the ensemble's code can treat words as it treats rows.
    """

    tokens: Array
    """For each word in turn, the place of its first token in its sequence."""
    starts: Array
    """Sequence `s` answers for the words from `starts[s]` up to `starts[s + 1]`."""
    level = "token"

    @classmethod
    def everywhere(cls, lengths: Array) -> Self:
        return cls(offsets(lengths), np.cumsum([0, *lengths]))

    def counts(self, sequences: Array) -> Array:
        return self.starts[sequences + 1] - self.starts[sequences]

    def first_of(self, sequences: Array) -> Array:
        return self.starts[sequences]

    def of(self, sequences: Array) -> Array:
        return runs(self.starts[sequences], self.counts(sequences))

    def picked(self, given: T, sequences: Array, lengths: Array, pick_tokens: Callable[[T, Array], T]) -> T:
        sequence_starts = np.repeat(np.cumsum(lengths) - lengths, self.counts(sequences))
        return pick_tokens(given, sequence_starts + self.tokens[self.of(sequences)])

    def take(self, sequences: Array) -> Self:
        return type(self)(self.tokens[self.of(sequences)], np.cumsum([0, *self.counts(sequences)]))

    def joined(self, other: Self) -> Self:
        starts = np.append(self.starts[:-1], other.starts + self.starts[-1])
        return type(self)(np.append(self.tokens, other.tokens), starts)

    @staticmethod
    def logits(outputs: Array, counts: Array) -> Array:
        logits = outputs.copy()
        logits[np.cumsum(counts) - counts, (outputs.shape[1] + 1) // 2 :] = -np.inf
        return logits

    @staticmethod
    def in_a_line(counts: Array) -> Array:
        return np.ones(counts.sum(), np.int64)
