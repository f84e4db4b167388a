"""Reading rows to predict."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from search_spaces import InputError, user_path
from tune_almen.data.listed_rows import as_list, from_list
from tune_almen.data.rows import Columns, id_column, match_columns
from tune_almen.data.tables import Table, quoted, read_table
from tune_almen.data.tables.blocks import BLOCK_ROWS, Blocks, read_blocks
from tune_almen.data.tables.nested import with_paths
from tune_almen.data.tables.table import tidy
from tune_almen.data.task import Split, TaskInfo
from tune_almen.formatting import counted
from tune_almen.kinds import kind_of


@dataclass(frozen=True)
class Reading:
    """How a source is read. What is left out is as in the task."""

    text: str | Sequence[str] | None = None
    choices: str | Sequence[str] | None = None
    id: str | None = None
    header: bool | None = None
    encoding: str | None = None
    separator: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Reading":
        if unknown := options.keys() - {each.name for each in fields(cls)}:
            raise InputError(
                f"There is no option {min(unknown)!r}. The options are the command's flags, with underscores."
            )
        return cls(**options)

    def table_options(self, info: TaskInfo) -> dict[str, Any]:
        return {
            "header": info.header if self.header is None else self.header,
            "encoding": self.encoding,
            "separator": self.separator,
            "by_line": info.by_line and self.header is None,
            "by_word": kind_of(info).head(info).per_word,
        }

    def table(self, source: Any, info: TaskInfo) -> Table:
        if (rows := as_list(source)) is not None:
            return self.with_paths(from_list(rows, info), info)
        is_prose = isinstance(source, str) and len(source.split()) > 2 and not re.search(r"/|\.\w+$", source)
        if is_prose and not os.path.lexists(source):
            raise InputError(f"There is no file {quoted(source)}. If that is a text to label, give it in a list.")
        return self.with_paths(read_table(source, **self.table_options(info)), info)

    def with_paths(self, table: Table, info: TaskInfo) -> Table:
        named = (*_listed(self.text), *_listed(self.choices), self.id)
        return with_paths(table, [*named, *info.text_columns, *info.choice_columns, info.id_column])


def read_inputs(source: Any, info: TaskInfo, **options: Any) -> tuple[Table, Split]:
    """Every row of a source, in order and without labels. The keywords are those of `Reading`."""
    reading = Reading.of(options)
    table = reading.table(source, info)
    return table, input_rows(table, input_columns(table, info, reading), info)


class Inputs:
    """The same in blocks, for a source of any size. It is read through at the start, so that a fault shows then."""

    def __init__(self, source: Any, info: TaskInfo, reading: Reading) -> None:
        self._info, self._whole = info, None
        is_file = isinstance(source, str | os.PathLike) and os.path.isfile(path := user_path(source))  # noqa: PTH113
        if blocks := read_blocks(path, **reading.table_options(info)) if is_file else None:
            self._tables: Blocks = lambda: (reading.with_paths(table, info) for table in blocks())
            self._names = _all_columns(self._tables())
            first = self._with_all_columns(next(self._tables()))
            self._columns = input_columns(first, info, reading)
        else:
            first = reading.table(source, info)
            self._whole = first, input_rows(first, input_columns(first, info, reading), info)
        self.rows, self.notes = 0, list(first.notes)
        self.longest_cells: dict[str, int] = {}
        """By column."""
        self.holds_its_ids = "id" in first.columns
        """Whether the column `id` says nothing that the rows' ids don't."""
        first_empty, empty = "", 0
        for table, rows in self:
            self.rows += len(rows)
            for name, cells in zip(table.columns, table.cells, strict=True):
                self.longest_cells[name] = max(self.longest_cells.get(name, 0), *map(len, cells))
            self.holds_its_ids = self.holds_its_ids and [cell.strip() for cell in table.column("id")] == rows.ids
            if found := [row for row, texts in enumerate(rows.texts) if not all(map(tidy, texts))]:
                first_empty, empty = first_empty or table.where(found[0]), empty + len(found)
        if empty:
            self.notes.append(
                f"Warning: {first_empty} has an empty or missing text ({counted(empty, 'row')} in all). "
                "Such rows get an answer too, but it means little."
            )

    def __iter__(self) -> Iterator[tuple[Table, Split]]:
        if self._whole is not None:
            table, rows = self._whole
            if len(rows) <= BLOCK_ROWS:
                yield self._whole
                return
            for start in range(0, len(rows), BLOCK_ROWS):
                some = np.arange(start, min(start + BLOCK_ROWS, len(rows)))
                yield table.take(some.tolist()), rows.take(some)
            return
        done = 0
        for table in map(self._with_all_columns, self._tables()):
            yield table, input_rows(replace(table, positions=range(done, done + len(table))), self._columns, self._info)
            done += len(table)

    def _with_all_columns(self, table: Table) -> Table:
        found = (table.find(name) for name in self._names)
        cells = [[""] * len(table) if name is None else table.column(name) for name in found]
        return table if table.columns == self._names else replace(table, columns=self._names, cells=cells)


def _all_columns(tables: Iterator[Table]) -> list[str]:
    """In JSON Lines a key may first turn up in any block, in another case, or as an object where it was null."""
    is_filled: dict[str, bool] = {}
    for table in tables:
        for name, cells in zip(table.columns, table.cells, strict=True):
            alike = (each for each in is_filled if each not in table.columns and table.find(each) == name)
            known = name if name in is_filled else next(alike, name)
            is_filled[known] = is_filled.get(known, False) or any(cells)
    return [
        name
        for name, filled in is_filled.items()
        if filled or not any(each.startswith(f"{name}.") for each in is_filled)
    ]


def input_columns(table: Table, info: TaskInfo, reading: Reading) -> Columns:
    text, choices, id = reading.text, reading.choices, reading.id
    stored = Columns.of(info)
    if text is None and kind_of(info).head(info).per_word and not table.find(stored.text[0]):
        text = next(filter(None, map(table.find, ("tokens", "text"))), None)  # It can tag either.
    own_text, own_choices = _named(table, text, "--text"), _named(table, choices, "--choices")
    if own_choices and not stored.choices:
        raise InputError("--choices is for multiple choice, and these models classify. Use --text.")
    if own_text and (bool(stored.text) != bool(own_text) or (not stored.choices and len(own_text) != len(stored.text))):
        raise InputError(f"--text names {len(own_text)} column(s), but the models were trained on {len(stored.text)}.")

    wanted = replace(stored, text=() if own_text else stored.text, choices=() if own_choices else stored.choices)
    if table.has_header:
        advice = "Name the columns with --text or --choices. If the first row is data, add --no-header."
        found = match_columns(table, wanted, info.file_columns, advice)
    elif wanted.text or wanted.choices:
        found = match_columns(table, stored, info.file_columns or stored.used, "Or name them with --text or --choices.")
    else:
        found = Columns(())  # The file has a layout of its own, so the train file's says nothing about its ids.
    columns = Columns(own_text or found.text, own_choices or found.choices)
    if id is not None:
        columns = replace(columns, id=table.require(id, "Check --id.") if id else None)
    elif (inferred := found.id or id_column(table)) not in columns.used:
        columns = replace(columns, id=inferred)

    return columns


def input_rows(table: Table, columns: Columns, info: TaskInfo) -> Split:
    split = kind_of(info).read_rows(table, columns)
    for row, options in enumerate(split.choices or ()):
        if len(options) > len(info.labels):
            raise InputError(
                f"{table.where(row)} has {len(options)} options, but the task has at most {len(info.labels)}. "
                "Remove some, or search on data with as many."
            )
    return split


def _named(table: Table, names: str | Sequence[str] | None, flag: str) -> tuple[str, ...]:
    return tuple(table.require(name, f"Check {flag}.") for name in _listed(names))


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return list(map(str, [names] if isinstance(names, str | int) else names or ()))
