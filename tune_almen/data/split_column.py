"""A column that says which rows are train, dev and test."""

import re
from collections.abc import Mapping
from dataclasses import replace

from almen_runtime.errors import InputError
from almen_runtime.rows.roles import Roles
from almen_runtime.tables import Table, label_key, names, quoted
from almen_runtime.tables.names import SPLIT_NAMES, bare
from almen_runtime.tables.nested import with_paths
from almen_runtime.wording import counted
from search_spaces.schema import Data

_SPLITS = {
    "train": re.compile(r"train(ing)?(set)?\w?|trn"),
    "dev": re.compile(r"(dev(el|elopment)?|val(id|idate|idation)?|eval(uation)?|trial)(set)?\w?"),
    "test": re.compile(r"(public|private)?(test(ing)?|tst|h[eo]ldout)(set|\w|(mis)?matched|(un)?seen)?"),
}
_COLUMN_NAMES = ("set", "subset", "partition", "usage", "semevalset")
_YES_OR_NO = {"istest": ("test", "train"), "isdev": ("dev", "train"), "istrain": ("train", "test")}
"""By a column's name: the split of a row that has yes there, and of one that has no."""


def by_split_column(tables: Mapping[str, Table], data: Data) -> tuple[dict[str, Table], Data]:
    """The train file's rows, each in its split. A split with a file of its own keeps that."""
    whole = with_paths(tables["train"], [data.split]) if data.split else tables["train"]
    column = whole.require(data.split, "Check --split.") if data.split else _split_column(whole, data)
    if column is None:
        return dict(tables), data
    cells = whole.column(column)
    split_of = {cell: _split_of(column, cell) for cell in set(cells)}
    rows: dict[str | None, list[int]] = {}
    for row, cell in enumerate(cells):
        rows.setdefault(split_of[cell], []).append(row)
    mend = 'Write train, dev or test in each row, or give --split "" to train on them all.'
    if None in rows:
        row = rows[None][0]
        raise InputError(
            f"{whole.where(row)} has {quoted(cells[row])} in the column {column!r}, which is no split. {mend}"
        )
    if "train" not in rows:
        raise InputError(f"No row of {whole.name} has train in the column {column!r}. {mend}")
    parts, notes = dict(tables), []
    for split in ("dev", "test"):
        if split in rows and split in tables:
            notes.append(
                f"{whole.name}: left out {counted(len(rows[split]), f'{split} row')}, since --{split} is given."
            )
        elif split in rows:
            parts[split] = replace(whole.take(rows[split]), name=f"{whole.name} ({split} rows)", notes=())
    note = f'{whole.name}: the column {column!r} says which rows are train, dev and test. --split "" turns that off.'
    parts["train"] = replace(whole.take(rows["train"]), name=f"{whole.name} (train rows)").noting(note, *notes)
    return {split: parts[split] for split in SPLIT_NAMES if split in parts}, data.model_copy(update={"split": column})


def _split_column(table: Table, data: Data) -> str | None:
    """One that holds train and another split. Unless its name says so too, it holds nothing else and is no label."""
    if data.split is not None:
        return None
    taken = {table.find(name) for name in (*Roles.named_in(dict(data)).used, *data.label_columns)}
    for name in (name for name in table.columns if name not in taken):
        values = set(table.column(name))
        splits = {_split_of(name, value) for value in values} if len(values) < 20 else set()
        is_named = bare(name) in _COLUMN_NAMES or "split" in bare(name)
        could_be_the_label = names.is_known(name) or len(table.columns) < 3
        if "train" in splits and splits & {"dev", "test"} and (is_named or not (None in splits or could_be_the_label)):
            return name
    return None


def _split_of(column: str, cell: str) -> str | None:
    if bare(column) in _YES_OR_NO and label_key(cell) in ("1", "true", "yes", "0", "false", "no"):
        yes, no = _YES_OR_NO[bare(column)]
        return yes if label_key(cell) in ("1", "true", "yes") else no
    return next((split for split, pattern in _SPLITS.items() if pattern.fullmatch(bare(cell))), None)
