"""What an n-gram model reads of some rows: each text as a whole, or its passages."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..rows.split import Split
from ..text.passages import in_passages
from .base import Readout, Sequences
from .pools import NO_POOL, PassagePool, Pool

_OLDER_CHARACTERS = 2000
"""A model whose setting names no length was fitted to so many characters of each text."""


class NgramRows(NamedTuple):
    sequences: Sequences
    counts: Array
    """How many of the sequences each row has."""
    pool: Pool


def ngram_rows(rows: Split, readout: Readout, setting: Mapping[str, Any]) -> NgramRows:
    """A model with a `pooling` in its setting reads passages."""
    whole, counts = readout.ngram_sequences(rows)
    characters = setting.get("characters", _OLDER_CHARACTERS)
    sequences = [tuple(text[:characters] for text in parts) for parts in whole]
    if "pooling" not in setting:
        return NgramRows(sequences, counts, NO_POOL)
    cut = list(map(in_passages, sequences))
    passages = np.array(list(map(len, cut)))
    pool = PassagePool.of(passages, readout.poolings[setting["pooling"]])
    return NgramRows(list(chain.from_iterable(cut)), np.add.reduceat(passages, np.cumsum(counts) - counts), pool)
