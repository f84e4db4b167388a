"""Reading another tool's answers: ids with logits, probabilities or predicted labels, or an array in row order."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, label_key, read_table
from almen_runtime.tables.table import label_name
from ensemble.members.external.label_files import GOLD_NAMES, find_id_column, first_named, is_saved_index
from ensemble.members.external.logits import Values, from_labels, from_one_score, from_scores
from ensemble.members.external.score_columns import is_scores, label_named_by, numbers, score_columns, split_at_spaces
from ensemble.members.pool import Rows
from tune_almen.labels.scheme import label_indexes
from tune_almen.store.members import Logits

PREDICTION_NAMES = (
    *("prediction", "predictions", "pred", "preds", "predict", "predicted", "ypred", "yhat"),
    *(f"{start}{end}" for start in ("prediction", "predicted", "pred") for end in ("label", "class", "answer")),
)
CONFIDENCE_NAMES = ("score", "confidence")


@dataclass(frozen=True, eq=False)
class Reading:
    logits: Logits
    description: str
    is_labels_only: bool = False
    fingerprint: str | None = None
    notes: tuple[str, ...] = ()


def read_member_file(source: Any, task: TaskInfo, rows: Rows | None, **text_format: Any) -> Reading:
    if found := load_array(source):
        return _read_array(*found, task, rows)
    table, columns, ids, by = answer_table(source, task, rows, text_format)
    values, gold_column = _read_values(table, columns, task)
    gold = None
    if gold_column is not None:
        gold = _labels_or_indexes(table.column(gold_column), task)[0]
        gold = None if (gold < 0).any() else gold
    header = "" if table.has_header else " (no header)"
    description = f"{table.name}{header} was read as {values.description}, {by}"
    return Reading(Logits(ids, gold, values.logits), description, values.is_labels_only, notes=table.notes)


def answer_table(
    source: Any, task: TaskInfo, rows: Rows | None, text_format: dict[str, Any]
) -> tuple[Table, list[str], list[str], str]:
    """The table, its columns but for the ids, its rows' ids, and in words where those came from."""
    table = _with_header_settled(source, rows, text_format)
    if len(table.columns) == 1 and not table.has_header:
        table = split_at_spaces(table)
    id_column = find_id_column(table, task.id_column, None if rows is None else rows.ids)
    id_column = None if id_column and table.column(id_column)[0].startswith("[") else id_column
    columns = [name for name in table.columns if name != id_column and not is_saved_index(table, name)]
    if id_column is None:
        return table, columns, ids_by_order(len(table), table.name, rows), "in row order"
    return table, columns, _ids(table.column(id_column), rows), f"by the ids in column {id_column}"


def _ids(cells: list[str], rows: Rows | None) -> list[str]:
    """A tool that held the ids as floats has written 11 as 11.0."""
    expected = [] if rows is None else rows.ids
    spelling = {label_name(row_id): row_id for row_id in expected} | {row_id: row_id for row_id in expected}
    return [spelling.get(cell.strip()) or spelling.get(label_name(cell), cell.strip()) for cell in cells]


def _with_header_settled(source: Any, rows: Rows | None, text_format: dict[str, Any]) -> Table:
    """The ids that we expect tell a header from a first row more surely than the cells alone can."""
    table = read_table(source, header=None, **text_format)
    if rows is None or not isinstance(source, Path):
        return table
    if table.has_header and len(table) == len(rows.ids) - 1 and table.columns[0] in rows.ids:
        return read_table(source, header=False, **text_format)
    corner = table.column(table.columns[0])[0].strip()
    is_extra = len(table) == len(rows.ids) + 1 and corner not in rows.ids
    if not table.has_header and is_extra and not (corner and is_scores([corner])):
        return read_table(source, header=True, **text_format)
    return table


def _read_values(table: Table, columns: list[str], task: TaskInfo) -> tuple[Values, str | None]:
    """The member's answers, and the column of right labels if the file has one too."""
    prediction, gold = first_named(table, PREDICTION_NAMES, columns), first_named(table, GOLD_NAMES, columns)
    if len(columns) == 1 and not table.column(columns[0])[0].startswith("["):
        return _one_column(table, columns[0], task), None
    numeric = [name for name in columns if name not in (prediction, gold) and is_scores(table.column(name))]
    if found := score_columns(table, columns, numeric, task):
        return from_scores(*found), gold

    if prediction is None and gold is not None:
        _check_sole_labels(table, gold, [name for name in columns if name not in numeric], task)
    answer = prediction or gold
    if len(numeric) == 1:
        (name,) = numeric
        # Beside `label`, only these names say that it is a prediction. Else the right labels could become a member.
        is_of_answer = prediction is not None or first_named(table, CONFIDENCE_NAMES, numeric) is not None
        shares = numbers(table, name)
        are_largest = ((shares >= 1 / len(task.labels)) & (shares <= 1)).all()
        if answer is not None and is_of_answer and are_largest and label_named_by(name, task) < 0:
            logits = from_labels(_answers(table, answer, task)[0], len(task.labels), shares[:, None])
            description = f"predicted labels ({answer}) with their probability ({name})"
            return Values(logits, description), gold if prediction else None
        if len(task.labels) == 2 and (prediction is None or _is_ranked_by(table, prediction, shares, name, task)):
            return _one_column(table, name, task), gold
    if prediction is not None:
        return _one_column(table, prediction, task), gold
    if gold is not None and not numeric:
        return _one_column(table, gold, task), None
    raise InputError(
        f"{table.name} has the columns {', '.join(columns) or '(only ids)'}, which do not fit the labels "
        f"{', '.join(task.labels)}. Give one column of predicted labels, or one of scores for each label, named after "
        "it or numbered. If dev lacks a class, list all with --classes."
    )


def _check_sole_labels(table: Table, gold: str, columns: list[str], task: TaskInfo) -> None:
    """Beside another column of labels, `label` may hold the right ones, and those must never become a member."""
    for name in columns:
        if name != gold and (_labels_or_indexes(table.column(name), task)[0] >= 0).mean() > 0.5:
            raise InputError(
                f"{table.name} has labels in both {gold} and {name}. Rename the member's own column to prediction."
            )


def _is_ranked_by(table: Table, prediction: str, scores: Array, name: str, task: TaskInfo) -> bool:
    """Whether the predicted labels are a threshold on these scores, which might else be any number about the row."""
    answers = _labels_or_indexes(table.column(prediction), task)[0]
    is_positive = answers == (1 if task.positive is None else task.positive)
    return label_named_by(name, task) >= 0 or bool(
        (answers >= 0).all() and scores[is_positive].min(initial=np.inf) >= scores[~is_positive].max(initial=-np.inf)
    )


def _one_column(table: Table, name: str, task: TaskInfo) -> Values:
    cells = table.column(name)
    # A stray 2 among labels 0 and 1 is a fault to report, and no sign that the column holds logits.
    has_fractions = not all(re.fullmatch(r"(-?\d+)?", label_key(cell)) for cell in cells)
    if len(task.labels) == 2 and (label_indexes(cells, task.labels) < 0).any() and is_scores(cells) and has_fractions:
        return from_one_score(numbers(table, name), task, label_named_by(name, task) if table.has_header else -1)
    answers, description = _answers(table, name, task)
    return Values(from_labels(answers, len(task.labels)), description, is_labels_only=True)


def _answers(table: Table, name: str, task: TaskInfo) -> tuple[Array, str]:
    cells = table.column(name)
    answers, description = _labels_or_indexes(cells, task)
    if (answers < 0).any():
        row = int(answers.argmin())
        raise InputError(
            f"{table.where(row)} predicts {cells[row][:40]!r}, which is none of the labels {', '.join(task.labels)}. "
            "Correct it, or if dev lacks a class, list all with --classes."
        )
    return answers, description


def _labels_or_indexes(cells: list[str], task: TaskInfo) -> tuple[Array, str]:
    answers = label_indexes(cells, task.labels)
    if (answers < 0).all() and not is_scores(list(task.labels)):
        # LABEL_0 is what transformers calls a class that was given no name.
        numbered = [label_key(cell).removeprefix("label_") for cell in cells]
        indexes = label_indexes(numbered, list(map(str, range(len(task.labels)))))
        return indexes, f"predicted labels, counted from 0 in the order {', '.join(task.labels)}"
    return answers, "predicted labels"


def load_array(source: Any) -> tuple[str, Array] | None:
    """What messages call it, and its values. None if the source is no array."""
    if not isinstance(source, np.ndarray) and not (isinstance(source, Path) and source.suffix.lower() == ".npy"):
        return None
    name = str(source) if isinstance(source, Path) else "the array"
    try:
        array = np.load(source, allow_pickle=False) if isinstance(source, Path) else source
    except (OSError, ValueError, EOFError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a plain array"
        raise InputError(f"{name} cannot be read: {cause}. Save numbers with numpy.save.") from None
    if not isinstance(array, np.ndarray) or array.ndim not in (1, 2) or array.dtype.kind not in "biufU":
        raise InputError(f"{name} is not a table of numbers. Save an array of rows by labels.")
    return name, array


def _read_array(name: str, array: Array, task: TaskInfo, rows: Rows | None) -> Reading:
    classes = len(task.labels)
    ids = ids_by_order(len(array), name, rows)
    if array.shape[1:] == (classes,) and array.dtype.kind != "U":
        values = from_scores(array.astype(float), f"in the order {', '.join(task.labels)}")
    elif array.size == len(array):
        cells = (array.astype(int) if array.dtype.kind == "b" else array).ravel()
        answers, description = _labels_or_indexes([str(cell) for cell in cells.tolist()], task)
        if (answers >= 0).all():
            values = Values(from_labels(answers, classes), description, is_labels_only=True)
        elif classes == 2 and array.dtype.kind == "f":
            values = from_one_score(cells.astype(float), task, -1)
        else:
            raise InputError(f"{name} holds {cells[answers.argmin()]}, none of the labels {', '.join(task.labels)}.")
    else:
        raise InputError(f"{name} has {array.shape[1]} columns. Give one for each of {', '.join(task.labels)}.")
    description = f"{name} was read as {values.description}, in row order"
    return Reading(Logits(ids, None, values.logits), description, values.is_labels_only)


def ids_by_order(count: int, name: str, rows: Rows | None) -> list[str]:
    if count == 0:
        raise InputError(f"{name} has no rows. Give one for each row of the split.")
    if rows is None:
        return [str(row) for row in range(count)]
    if count != len(rows.ids):
        raise InputError(
            f"{name} has {count:,} rows and no ids, and {rows.source} has {len(rows.ids):,}. "
            "Give one row for each, in the same order."
        )
    return rows.ids
