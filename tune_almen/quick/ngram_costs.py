"""How long the n-gram models take, before they have run."""

from itertools import chain

from almen_runtime.readout.kinds import readout_of
from tune_almen.kinds import kind_of
from tune_almen.long_texts import has_long_texts
from tune_almen.quick.fitting import learning_order
from tune_almen.quick.ngrams import affords_letters
from tune_almen.quick.trees import can_have_trees
from tune_almen.task import Task

WITH_TREES = 2.5
"""A linear member's fits then take so many times as long, since the trees need its logits out of fold."""
_COUNTING_SECONDS, _FITTING_SECONDS_AN_OUTPUT = 2.5e-6, 7e-8
"""What a character costs, on one core."""
_WORDS_SHARE, _PASSAGES_SHARE = 0.15, 0.3
"""Of that, for a model without runs of letters, and for the model of passages."""
_LEAST_ROWS = 1000
"""They always get so many, whose length stands for that of all."""


def ngram_seconds_a_row(task: Task) -> float:
    sample = task.train.take(learning_order(task)[:_LEAST_ROWS])
    sequences, _ = readout_of(task.info).ngram_sequences(sample)
    characters = sum(len(text) + 1 for text in chain(*sequences)) / len(sample)
    work = 1.0 if affords_letters(task.train) else _WORDS_SHARE
    if has_long_texts(task):
        work += _PASSAGES_SHARE
    if can_have_trees(task):
        work *= WITH_TREES
    outputs = kind_of(task.info).head(task.info).outputs
    return work * characters * (_COUNTING_SECONDS + _FITTING_SECONDS_AN_OUTPUT * outputs)


def ngram_rows_within(task: Task, seconds: float) -> int | None:
    """None for all. With folds every row needs its logits."""
    rows = max(_LEAST_ROWS, int(seconds / ngram_seconds_a_row(task)))
    return rows if rows < len(task.train) and task.folds is None else None
