"""Tokenized rows as flat arrays, without padding."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Words:
    """The tokens at which a model answers, if it answers for each word."""

    tokens: np.ndarray
    """For each word in turn, the place of its first token in its sequence."""
    starts: np.ndarray
    """Sequence `s` answers for the words from `starts[s]` up to `starts[s + 1]`."""

    def counts(self, sequences: np.ndarray) -> np.ndarray:
        return self.starts[sequences + 1] - self.starts[sequences]

    def of(self, sequences: np.ndarray) -> np.ndarray:
        return runs(self.starts[sequences], self.counts(sequences))

    def among_tokens(self, sequences: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Their places in these sequences, laid end to end."""
        return np.repeat(np.cumsum(lengths) - lengths, self.counts(sequences)) + self.tokens[self.of(sequences)]

    def take(self, sequences: np.ndarray) -> "Words":
        return Words(self.tokens[self.of(sequences)], np.cumsum([0, *self.counts(sequences)]))

    def joined(self, other: "Words") -> "Words":
        return Words(np.append(self.tokens, other.tokens), np.append(self.starts[:-1], other.starts + self.starts[-1]))


@dataclass(frozen=True, eq=False)
class Encoded:
    """A split as the model reads it. A row is one sequence in classification, and one an option in multiple choice."""

    token_ids: np.ndarray
    """int32: all sequences end to end, with their special tokens."""
    type_ids: np.ndarray | None
    """int8, parallel to `token_ids`. None if the tokenizer gives the model no token types."""
    sequence_starts: np.ndarray
    """int64: sequence `s` is `token_ids[sequence_starts[s] : sequence_starts[s + 1]]`."""
    row_starts: np.ndarray
    """int64: row `r` owns the sequences from `row_starts[r]` up to `row_starts[r + 1]`."""
    labels: np.ndarray | None
    """One a row."""
    words: Words | None = None
    """If so, a row's sequences are windows on its text."""
    soft_labels: np.ndarray | None = None
    """As in `Split.soft_labels`."""

    def __len__(self) -> int:
        return len(self.row_starts) - 1

    @property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each sequence."""
        return np.diff(self.sequence_starts)

    @property
    def outputs_a_row(self) -> np.ndarray:
        """How often the model answers in each row: once for each sequence, or for each word."""
        return np.diff(self.row_starts if self.words is None else self.words.starts[self.row_starts])

    def sequences_of(self, rows: np.ndarray) -> np.ndarray:
        return runs(self.row_starts[rows], self.row_starts[rows + 1] - self.row_starts[rows])

    def take(self, rows: np.ndarray) -> "Encoded":
        sequences = self.sequences_of(rows)
        lengths = self.lengths[sequences]
        places = runs(self.sequence_starts[sequences], lengths)
        return Encoded(
            self.token_ids[places],
            None if self.type_ids is None else self.type_ids[places],
            np.cumsum([0, *lengths]),
            np.cumsum([0, *np.diff(self.row_starts)[rows]]),
            None if self.labels is None else self.labels[rows],
            self.words and self.words.take(sequences),
            None if self.soft_labels is None else self.soft_labels[rows],
        )

    def joined(self, other: "Encoded") -> "Encoded":
        """These rows, and then the other's. Both have labels, and soft ones are left behind."""
        assert self.labels is not None and other.labels is not None
        types = None if self.type_ids is None or other.type_ids is None else np.append(self.type_ids, other.type_ids)
        return Encoded(
            np.append(self.token_ids, other.token_ids),
            types,
            np.append(self.sequence_starts[:-1], other.sequence_starts + len(self.token_ids)),
            np.append(self.row_starts[:-1], other.row_starts + self.row_starts[-1]),
            np.concatenate([self.labels, other.labels]),
            self.words and other.words and self.words.joined(other.words),
        )


def offsets(counts: np.ndarray) -> np.ndarray:
    """Count from 0 within each run: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def runs(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So many places from each start, end to end."""
    return np.repeat(starts, counts) + offsets(counts)


def flat_labels(labels: np.ndarray) -> np.ndarray:
    """One for each line of logits. A row whose label is an array of its words' tags has a line for each."""
    return np.concatenate(list(labels)).astype(np.int64) if labels.dtype == object else labels


def lines_a_row(labels: np.ndarray) -> np.ndarray:
    return np.array(list(map(len, labels))) if labels.dtype == object else np.ones(len(labels), np.int64)


def lines_of(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Which lines of logits belong to these rows."""
    counts = lines_a_row(labels)
    return runs((np.cumsum(counts) - counts)[rows], counts[rows])


def full_width(logits: np.ndarray, labels: int) -> np.ndarray:
    """No row of a split need have as many options as the task allows."""
    return np.pad(logits, ((0, 0), (0, labels - logits.shape[1])), constant_values=-np.inf)


def as_logits(outputs: np.ndarray, counts: np.ndarray, per_word: bool) -> np.ndarray:
    """From a line for each sequence to one for each row, in which an absent option has -inf. `counts` are each row's.

    With `per_word` they count the words, and each keeps its line, as `words.py` describes.
    """
    if per_word:
        logits = outputs.copy()
        logits[np.cumsum(counts) - counts, (outputs.shape[1] + 1) // 2 :] = -np.inf
        return logits
    width = int(counts.max(initial=1))
    table = np.full((len(counts) * width, outputs.shape[1]), -np.inf, outputs.dtype)
    table[runs(np.arange(len(counts)) * width, counts)] = outputs
    return table.reshape(len(counts), width * outputs.shape[1])


def length_groups(lengths: np.ndarray, cost: Callable[[np.ndarray], np.ndarray], overhead: float) -> list[slice]:
    """Cut ascending `lengths` into the cheapest groups.

    A group costs `overhead`, plus `cost` of its longest length for each of its sequences.
    """
    widths, counts = np.unique(lengths, return_counts=True)
    edges = np.concatenate([[0], np.cumsum(counts)])
    cheapest = np.zeros(len(edges))
    previous = np.zeros(len(edges), dtype=np.int64)
    for end, each in enumerate(cost(widths), start=1):
        totals = cheapest[:end] + (edges[end] - edges[:end]) * each + overhead
        previous[end] = totals.argmin()
        cheapest[end] = totals[previous[end]]
    groups = []
    end = len(widths)
    while end:
        groups.append(slice(int(edges[previous[end]]), int(edges[end])))
        end = previous[end]
    return groups[::-1]
