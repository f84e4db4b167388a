"""Tokenized rows as flat arrays, without padding."""

from dataclasses import dataclass

import numpy as np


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
    """int64, one a row."""

    def __len__(self) -> int:
        return len(self.row_starts) - 1

    @property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each sequence."""
        return np.diff(self.sequence_starts)

    def sequences_of(self, rows: np.ndarray) -> np.ndarray:
        options = self.row_starts[rows + 1] - self.row_starts[rows]
        return np.repeat(self.row_starts[rows], options) + offsets(options)

    def take(self, rows: np.ndarray) -> "Encoded":
        sequences = self.sequences_of(rows)
        lengths = self.lengths[sequences]
        places = np.repeat(self.sequence_starts[sequences], lengths) + offsets(lengths)
        return Encoded(
            self.token_ids[places],
            None if self.type_ids is None else self.type_ids[places],
            np.cumsum([0, *lengths]),
            np.cumsum([0, *np.diff(self.row_starts)[rows]]),
            None if self.labels is None else self.labels[rows],
        )

    def joined(self, other: "Encoded") -> "Encoded":
        """These rows, and then the other's. Both have labels."""
        assert self.labels is not None and other.labels is not None
        types = None if self.type_ids is None or other.type_ids is None else np.append(self.type_ids, other.type_ids)
        return Encoded(
            np.append(self.token_ids, other.token_ids),
            types,
            np.append(self.sequence_starts[:-1], other.sequence_starts + len(self.token_ids)),
            np.append(self.row_starts[:-1], other.row_starts + self.row_starts[-1]),
            np.concatenate([self.labels, other.labels]),
        )


def offsets(counts: np.ndarray) -> np.ndarray:
    """Count from 0 within each run: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def full_width(logits: np.ndarray, labels: int) -> np.ndarray:
    """No row of a split need have as many options as the task allows."""
    return np.pad(logits, ((0, 0), (0, labels - logits.shape[1])), constant_values=-np.inf)
