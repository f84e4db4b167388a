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
