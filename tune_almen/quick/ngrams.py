"""The n-grams of a task's rows, as features."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from almen_runtime.limits import CELL_CHARACTERS
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.ngram_rows import ngram_rows
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.text.ngrams import Vocabulary
from tune_almen.long_texts import has_long_texts
from tune_almen.ngram_vectors import ngram_vectors
from tune_almen.task import Task
from tune_almen.training.linear import Features

WHOLE_TEXT = {"template": "", "characters": CELL_CHARACTERS}
IN_PASSAGES = WHOLE_TEXT | {"pooling": "peak"}
"""The settings of the two n-gram models."""
_PENALTIES, _PENALTY_FOR_LONG_TEXTS = (0.5, 0.05), 0.005
"""A long text's vector has the same length as a short one's, so each n-gram needs a larger weight to count."""

_PAGE = 2000
_MOST_LETTERS, _MOST_CHARACTERS = 6_000_000, 150_000_000
"""In all the train texts, after the first page of each. Letters take several times the time and memory of words."""


def _after_first_pages(rows: Split) -> np.ndarray:
    """For each row, the characters that its texts have beyond a page. Each option repeats the context."""
    sizes = np.array([sum(max(0, len(text) - _PAGE) for text in texts) for texts in rows.texts])
    if rows.choices is None:
        return sizes
    options = [sum(max(0, len(option) - _PAGE) for option in row) for row in rows.choices]
    return sizes * list(map(len, rows.choices)) + options


def affords_letters(train: Split) -> bool:
    """On much text, the words of all the rows teach more than the letters of a few."""
    return bool(_after_first_pages(train).sum() <= _MOST_LETTERS)


def rows_in_memory(train: Split) -> int:
    """How many of the first rows an n-gram model can learn from."""
    return int(np.searchsorted(np.cumsum(_after_first_pages(train)), _MOST_CHARACTERS, side="right"))


def ngram_penalties(task: Task) -> tuple[float, ...]:
    return (*_PENALTIES, _PENALTY_FOR_LONG_TEXTS) if has_long_texts(task) else _PENALTIES


def ngram_features(vocabulary: Vocabulary, rows: Split, info: TaskInfo, setting: Mapping[str, Any]) -> Features:
    readout = readout_of(info)
    sequences, counts, pool = ngram_rows(rows, readout, setting)
    return Features(ngram_vectors(vocabulary, sequences), counts, readout.outputs, pool)
