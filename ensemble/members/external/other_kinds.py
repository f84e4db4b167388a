"""Reading another tool's answers to tasks that have no single class a row: numbers, sets of labels, and tags."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.readout.lines import flat_labels
from almen_runtime.readout.words import words_of
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, listed
from almen_runtime.tables.typed import cell_text
from ensemble.members.external.label_files import first_named
from ensemble.members.external.logits import BARE_LABEL_CONFIDENCE, Values, from_labels, from_scores
from ensemble.members.external.member_files import PREDICTION_NAMES, Reading, answer_table, ids_by_order, load_array
from ensemble.members.external.score_columns import is_scores, numbers, score_columns
from ensemble.members.pool import Rows, row_order
from tune_almen.kinds import kind_of
from tune_almen.labels.scheme import Labelled
from tune_almen.labels.sets import joining_character, labels_in
from tune_almen.labels.spans import holds_spans
from tune_almen.labels.tags import holds_tags, tags_in
from tune_almen.store.members import Logits

_MOSTLY = 0.99
"""If this share of the scores lie from 0 to 1, they are probabilities: a few faulty cells must not make them logits."""


def _reader(
    of_array: Callable[[Array], Values], of_table: Callable[[Table, list[str], TaskInfo], Values]
) -> Callable[..., Reading]:
    def read(source: Any, task: TaskInfo, rows: Rows | None, **text_format: Any) -> Reading:
        if (found := _array(source, len(task.labels))) is not None:
            name, values, notes = found[0], of_array(found[1]), tuple[str, ...]()
            ids, by = ids_by_order(len(found[1]), name, rows), "in row order"
        else:
            table, columns, ids, by = answer_table(source, task, rows, text_format)
            name, values, notes = table.name, of_table(table, columns, task), table.notes
        description = f"{name} was read as {values.description}, {by}"
        return Reading(Logits(ids, None, values.logits), description, values.is_labels_only, notes=notes)

    return read


def _array(source: Any, width: int) -> tuple[str, Array] | None:
    if (found := load_array(source)) is None:
        return None
    name, array = found
    if array.dtype.kind == "U" or array.size != len(array) * width:
        raise InputError(f"{name} has the shape {array.shape}. Save {width} numbers for each row or word.")
    return name, array.reshape(len(array), width).astype(float)


def _answers_column(table: Table, columns: list[str], what: str) -> str:
    """Never one of several that is not named as a prediction, since it could hold the right labels."""
    if column := first_named(table, PREDICTION_NAMES, columns) or (columns[0] if len(columns) == 1 else None):
        return column
    raise InputError(f"Can't tell which of {listed(columns)} in {table.name} holds the {what}. Name it prediction.")


def _numbers(table: Table, columns: list[str], task: TaskInfo) -> Values:
    column = _answers_column(table, [name for name in columns if is_scores(table.column(name))] or columns, "numbers")
    return Values(numbers(table, column)[:, None], f"predicted numbers ({column})")


def _label_scores(scores: Array, order: str = "in the labels' order") -> Values:
    if np.isin(scores, (0, 1)).all():
        return Values((2 * scores - 1) * logit(BARE_LABEL_CONFIDENCE), f"predicted labels {order}", True)
    if ((scores >= 0) & (scores <= 1)).mean() > _MOSTLY:
        return Values(logit(scores.clip(1e-7, 1 - 1e-7)), f"probabilities {order}")
    return Values(scores, f"logits {order}")


def _label_sets(table: Table, columns: list[str], task: TaskInfo) -> Values:
    prediction = first_named(table, PREDICTION_NAMES, columns)
    numeric = [
        name for name in columns if is_scores(table.column(name)) and not _lists_labels(table.column(name), task)
    ]
    if found := score_columns(table, columns, numeric, task):
        return _label_scores(*found)
    column = prediction or _answers_column(table, columns, "labels")
    separator = joining_character(table.column(column))
    lists = table.with_column(column, [cell_text(labels_in(cell, separator)) for cell in table.column(column)])
    given = kind_of(task).fixed_scheme_of(task.labels).read(Labelled(lists, column))
    return _label_scores(given.astype(float), f"({column})")


def _lists_labels(cells: list[str], task: TaskInfo) -> bool:
    """Labels can be numbers too, but their lists differ in length."""
    return cells[0].startswith("[") and any(len(cell.replace(",", " ").split()) != len(task.labels) for cell in cells)


read_numbers = _reader(lambda array: Values(array, "predicted numbers"), _numbers)
read_label_sets = _reader(_label_scores, _label_sets)


def read_tags(source: Any, task: TaskInfo, rows: Rows | None, **text_format: Any) -> Reading:
    """Tags or spans for each row, or an array with a line of scores for each word."""
    if rows is None or rows.texts is None:
        raise InputError("Tags are lined up by the words of a run's rows. Name a run that has this split.")
    texts, notes = rows.texts, tuple[str, ...]()
    if (found := _array(source, len(task.labels))) is not None:
        ids_by_order(len(found[1]), found[0], replace(rows, source=f"{rows.source}, counting words,"))
        name, values, by = found[0], from_scores(found[1], "for each word"), "in order"
    else:
        whole_rows = Rows(texts.ids, None, rows.source)
        table, columns, ids, by = answer_table(source, task, whole_rows, text_format)
        table = table.take(row_order(ids, whole_rows, f"The rows of {table.name}").tolist())
        name, notes, values = table.name, table.notes, _tags(table, columns, task, texts)
    is_first = np.array([each.endswith("#0") for each in rows.ids])
    continues_entity = np.arange(len(task.labels)) > len(task.labels) // 2
    logits = np.where(is_first[:, None] & continues_entity, -np.inf, values.logits)
    return Reading(
        Logits(rows.ids, None, logits),
        f"{name} was read as {values.description}, {by}",
        values.is_labels_only,
        notes=notes,
    )


def _sole_marks(table: Table, columns: list[str]) -> str | None:
    found = [name for name in columns if holds_spans(table.column(name)) or holds_tags(table.column(name))]
    return found[0] if len(found) == 1 else None


def _tags(table: Table, columns: list[str], task: TaskInfo, texts: Split) -> Values:
    column = (
        first_named(table, (*PREDICTION_NAMES, "tags"), columns)
        or _sole_marks(table, columns)
        or _answers_column(table, columns, "tags")
    )
    cells = table.column(column)
    if not holds_spans(cells) and any(map(tags_in, cells)):
        # A tag for each word reads the same on any words, so these stand in for them.
        counts = (len(words) for words in words_of(texts))
        texts = replace(texts, texts=[(" ".join("w" * count),) for count in counts], is_tokenized=True)
    elif not holds_spans(cells):
        texts = replace(texts, is_tokenized=False)
    tags = flat_labels(kind_of(task).fixed_scheme_of(task.labels).read(Labelled(table, column, (), texts)))
    return Values(from_labels(tags, len(task.labels)), f"predicted entities ({column})", is_labels_only=True)
