"""Models that answer for each word.

Such a row has a line of logits for each of its words, and its label is an array with a tag for each. The tags are `O`,
then every `B-`, then every `I-`. No entity goes on at a row's first word, so its `I-` logits are minus infinity. That
marks where rows begin, and makes any valid sequence of tags over all the words valid for each row.
"""

from collections.abc import Iterator

import numpy as np

from tune_almen.training.encoded import Encoded

TOKENS_AT_ONCE = 8192
"""A row can be a whole document, so a training step is computed in parts of at most this many tokens."""


def parts_of_a_step(data: Encoded, rows: np.ndarray, most: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """At `most` so many sequences at a time, in ascending order of length, with the tags of their words."""
    assert data.labels is not None and data.words is not None
    sequences = data.sequences_of(rows)
    counts, lengths = (
        data.words.counts(sequences),
        data.sequence_starts[sequences + 1] - data.sequence_starts[sequences],
    )
    targets, dtype = (data.labels, np.int64) if data.soft_labels is None else (data.soft_labels, np.float32)
    tags = np.split(np.concatenate(list(targets[rows])).astype(dtype), np.cumsum(counts)[:-1])
    order = np.argsort(lengths, kind="stable")
    size = max(1, min(most, TOKENS_AT_ONCE // int(lengths.max())))
    for part in (order[start : start + size] for start in range(0, len(order), size)):
        yield sequences[part], np.concatenate([tags[each] for each in part])
