"""Rows that a program gives as a list."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InputError
from ..readout.kinds import readout_of
from ..rows.task_info import TaskInfo
from ..tables import Table, listed
from ..tables.table import check_size
from ..tables.typed import from_columns
from ..wording import counted

NAME = "the list"


def as_list(source: Any) -> Sequence[Any] | None:
    """A Series and a NumPy array count as lists too."""
    if isinstance(source, list | tuple):
        return source
    if hasattr(source, "isna") and getattr(source, "ndim", 0) == 1:
        return source.astype(object).where(source.notna(), None).tolist()
    return source.tolist() if hasattr(source, "tolist") and getattr(source, "ndim", 0) in (1, 2) else None


def from_list(rows: Sequence[Any], info: TaskInfo) -> Table:
    """A row is a text, a tuple of the task's texts, options and features, or a dict by column. Tokens will do too."""
    if not rows:
        raise InputError("The list has no rows. Give at least one.")
    records = [row if isinstance(row, Mapping) else _record(number, row, info) for number, row in enumerate(rows, 1)]
    keys = dict.fromkeys(key for record in records for key in record)
    check_size(NAME, len(rows), len(keys))
    if readout_of(info).reads_tokens:
        _check_one_form([record.get(info.text_columns[0]) for record in records])
    return from_columns(NAME, [(key, [record.get(key) for record in records]) for key in keys])


def _record(number: int, row: Any, info: TaskInfo) -> dict[str, Any]:
    names, texts = [*info.text_columns, *info.choice_columns], len(info.text_columns)
    given = readout_of(info).cells_of(row)
    cells = given[: max(0, len(given) - len(info.feature_columns))]
    features = given[len(cells) :]
    if len(info.choice_columns) == 1 and len(cells) > len(names):  # The task has its options as one list.
        cells = [*cells[:texts], cells[texts:]]
    if not min(len(names), texts + 2) <= len(cells) <= len(names):  # Only the last options may be left out.
        has = counted(len(given), "value" if info.feature_columns else "text")
        raise InputError(f"Row {number} of the list has {has}. Give a tuple of {listed(info.inputs)}.")
    return dict(zip(names, cells, strict=False)) | dict(zip(info.feature_columns, features, strict=True))


def _check_one_form(cells: list[Any]) -> None:
    forms = {isinstance(cell, str): number for number, cell in reversed(list(enumerate(cells, 1))) if cell is not None}
    if len(forms) > 1:
        raise InputError(
            f"Row {forms[True]} of the list is a text, and row {forms[False]} is tokens. Give all in one form."
        )
