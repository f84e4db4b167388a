"""Cutting a training step into parts, where a row can be a whole document."""

from collections.abc import Iterator

import numpy as np

from almen_runtime.readout.encoded import Encoded
from almen_runtime.readout.outputs import WordOutputs
from almen_runtime.readout.pools import NO_POOL

TOKENS_AT_ONCE = 8192
"""A tagger's training step is computed in parts of at most this many tokens."""
_WINDOW_TOKENS_AT_ONCE = 4096
"""The same for rows in pooled windows. A row's loss needs all of its windows, so a longer row is a part by itself."""


def rows_at_once(data: Encoded, rows: np.ndarray, most: int) -> int:
    if data.pool is NO_POOL:
        return most
    tokens = data.sequence_starts[data.row_starts[rows + 1]] - data.sequence_starts[data.row_starts[rows]]
    return max(1, min(most, _WINDOW_TOKENS_AT_ONCE // int(tokens.max())))


def parts_of_a_step(data: Encoded, rows: np.ndarray, most: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """At `most` so many sequences at a time, in ascending order of length, with the tags of their words."""
    assert data.labels is not None and isinstance(data.outputs, WordOutputs)
    sequences = data.sequences_of(rows)
    counts = data.outputs.counts(sequences)
    lengths = data.sequence_starts[sequences + 1] - data.sequence_starts[sequences]
    targets, dtype = (data.labels, np.int64) if data.soft_labels is None else (data.soft_labels, np.float32)
    tags = np.split(np.concatenate(list(targets[rows])).astype(dtype), np.cumsum(counts)[:-1])
    order = np.argsort(lengths, kind="stable")
    size = max(1, min(most, TOKENS_AT_ONCE // int(lengths.max())))
    for start in range(0, len(order), size):
        part = order[start : start + size]
        yield sequences[part], np.concatenate([tags[each] for each in part])
