"""Which n-grams the n-gram model may know.

Their hashes hide nothing: runs of letters overlap, so trying one more letter at a time spells out every word. And the
n-grams of a rare word get one and the same weight, which links even its shortest runs. So all sizes have one bound.
"""

from itertools import chain

import numpy as np

from almen_runtime.arrays import Array, numbered
from almen_runtime.readout.kinds import readout_of
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.text.ngrams import MOST_WEIGHTS, Vocabulary
from tune_almen.kinds import kind_of

LEAST_GROUPS = 5
"""An n-gram is kept if it stands in so many rows that are independent: not near-duplicates, nor of one customer."""
FEW_A_CLASS, LEAST_AMONG_FEW = 20, 3
"""With fewer such rows a class, most words that mark a class are rare too, and the higher bound would cost points."""


def least_groups(train: Split, info: TaskInfo) -> int:
    classes = len(np.unique(kind_of(info).strata(train.known_labels)))
    return LEAST_AMONG_FEW if len(np.unique(_groups(train))) < FEW_A_CLASS * classes else LEAST_GROUPS


def vocabulary_of(train: Split, info: TaskInfo, least: int, *, letters: bool = True) -> Vocabulary:
    """A row counts once, however many of its options, words or texts have the n-gram."""
    readout = readout_of(info)
    sequences, counts = readout.ngram_sequences(train)
    groups = np.repeat(np.repeat(_groups(train), counts), [len(parts) for parts in sequences])
    weights_each = kind_of(info).head(info).outputs * (3 if len(readout.placeholders(info)) > 1 else 1)
    return Vocabulary.of(list(chain(*sequences)), MOST_WEIGHTS // weights_each, groups, least, letters=letters)


def _groups(train: Split) -> Array:
    return numbered(train.repeat_keys) if train.groups is None else train.groups
