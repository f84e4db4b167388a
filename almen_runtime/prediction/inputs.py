"""Reading rows to predict."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..features.unreadable import UnreadableCells
from ..paths import user_path
from ..readout.kinds import readout_of
from ..rows.roles import Roles
from ..rows.split import Split
from ..rows.task_info import TaskInfo
from ..tables import Table
from ..tables.blocks import BLOCK_ROWS, Blocks, read_blocks
from ..tables.table import tidy
from ..wording import counted
from .reading import Reading


def read_inputs(source: Any, info: TaskInfo, **options: Any) -> tuple[Table, Split]:
    """Every row of a source, in order and without labels. The keywords are the flags of `predict`."""
    reading = Reading.of(options)
    table = _every_row(reading.table(source, info), info)
    return table, input_rows(table, reading.roles_in(table, info), info)


class Inputs:
    """The same in blocks, for a source of any size. It is read through at the start, so that a fault shows then."""

    def __init__(self, source: Any, info: TaskInfo, reading: Reading) -> None:
        self._info, self._whole = info, None
        is_file = isinstance(source, str | os.PathLike) and os.path.isfile(path := user_path(source))  # noqa: PTH113
        if blocks := read_blocks(path, **reading.table_options(info)) if is_file else None:
            self._tables: Blocks = lambda: (_every_row(reading.with_paths(table, info), info) for table in blocks())
            self._names = _all_columns(self._tables())
            first = self._with_all_columns(next(self._tables()))
            self._roles = reading.roles_in(first, info)
        else:
            first = _every_row(reading.table(source, info), info)
            self._whole = first, input_rows(first, reading.roles_in(first, info), info)
        self.rows, self.notes = 0, list(first.notes)
        self.longest_cells: dict[str, int] = {}
        """By column."""
        self.holds_its_ids = "id" in first.columns
        """Whether the column `id` says nothing that the rows' ids don't."""
        first_empty, empty, unreadable = "", 0, UnreadableCells(info.features)
        for table, rows in self:
            self.rows += len(rows)
            for name, cells in zip(table.columns, table.cells, strict=True):
                self.longest_cells[name] = max(self.longest_cells.get(name, 0), *map(len, cells))
            self.holds_its_ids = self.holds_its_ids and [cell.strip() for cell in table.column("id")] == rows.ids
            if found := [row for row, texts in enumerate(rows.texts) if not all(map(tidy, texts))]:
                first_empty, empty = first_empty or table.where(found[0]), empty + len(found)
            unreadable.count(table, rows)
        self.notes += unreadable.warnings()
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
            yield table, input_rows(replace(table, positions=range(done, done + len(table))), self._roles, self._info)
            done += len(table)

    def _with_all_columns(self, table: Table) -> Table:
        found = (table.find(name) for name in self._names)
        cells = [[""] * len(table) if name is None else table.column(name) for name in found]
        return table if table.columns == self._names else replace(table, columns=self._names, cells=cells)


def _every_row(table: Table, info: TaskInfo) -> Table:
    """One row in is one row out, even an empty one. Without options there is nothing to choose from."""
    return table if info.choice_columns else table.with_empty_rows()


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


def input_rows(table: Table, roles: Roles, info: TaskInfo) -> Split:
    split = readout_of(info).read_rows(table, roles)
    for row, options in enumerate(split.choices or ()):
        if len(options) > len(info.labels):
            raise InputError(
                f"{table.where(row)} has {len(options)} options, but the task has at most {len(info.labels)}. "
                "Remove some, or search on data with as many."
            )
    return replace(split, word_cuts=info.word_cuts)
