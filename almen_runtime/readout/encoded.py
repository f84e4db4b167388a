"""Tokenized rows as flat arrays, without padding."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import runs
from .outputs import Outputs, SequenceOutputs
from .pools import NO_POOL, Pool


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
    outputs: Outputs = field(default_factory=SequenceOutputs)
    soft_labels: np.ndarray | None = None
    """As in `Split.soft_labels`."""
    pool: Pool = NO_POOL
    """Which sequences are windows of one text."""

    def __len__(self) -> int:
        return len(self.row_starts) - 1

    @property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each sequence."""
        return np.diff(self.sequence_starts)

    @property
    def outputs_a_row(self) -> np.ndarray:
        """How often the model answers in each row: once for each sequence, or for each word."""
        return np.diff(self.outputs.first_of(self.row_starts))

    @property
    def answers_a_row(self) -> np.ndarray:
        """The same, once the windows of each text are pooled."""
        return self.pool.answers(self.outputs_a_row)

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        """From the model's outputs, in the order of the sequences."""
        return self.outputs.logits(self.pool.pooled(outputs), self.answers_a_row)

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
            self.outputs.take(sequences),
            None if self.soft_labels is None else self.soft_labels[rows],
            self.pool.take(sequences),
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
            self.outputs.joined(other.outputs),
            pool=self.pool.joined(other.pool),
        )
