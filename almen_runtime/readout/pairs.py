"""Reading the two texts of a pair apart, and comparing their vectors, as a sentence encoder was trained to be used."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Array, starts_of
from ..rows.split import Split
from ..rows.task_info import TaskInfo
from .encoded import Encoded
from .tokenization import tokenize

APART = {"pairs": "apart"}
"""The part of a probe's setting that says so. Without it, a pair is one sequence."""


def reads_apart(setting: Mapping[str, Any]) -> bool:
    return APART.items() <= setting.items()


def texts_apart(rows: Split, info: TaskInfo, tokenizer: Any, max_length: int) -> Encoded:
    """Two sequences a row. Each has half of the max length, and what the other leaves of its own half."""
    texts: list[tuple[str, ...]] = [(text,) for pair in rows.texts for text in pair]
    tokens = tokenize(Split([""] * len(texts), texts, None, None), info, tokenizer, template="")
    full, lengths = tokens.full, tokens.full.lengths
    limits = np.maximum(max_length // 2, max_length - lengths.reshape(-1, 2)[:, ::-1].ravel())
    kept = tokens.needs <= np.repeat(limits, lengths)
    types = None if full.type_ids is None else full.type_ids[kept]
    return Encoded(
        full.token_ids[kept], types, starts_of(kept)[full.sequence_starts], full.row_starts[::2], rows.labels
    )


def compared(vectors: Array) -> Array:
    """For each two lines in turn: both, their distance and their product (Conneau et al. 2017)."""
    first, second = vectors[::2], vectors[1::2]
    return np.hstack([first, second, np.abs(first - second), first * second])
