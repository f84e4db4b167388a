"""Labels that give each class a number: 0 or 1, or its share of the votes."""

import math
from collections.abc import Sequence

from almen_runtime.errors import InputError
from almen_runtime.tables import Table, is_number, label_key, listed, quoted
from almen_runtime.tables.typed import cell_text
from tune_almen.labels.numbers import MISSING_WORDS, number_in
from tune_almen.labels.sets import listed_labels, vectors

_WORDS = dict.fromkeys(("true", "yes", "x"), 1.0) | dict.fromkeys(("false", "no", ""), 0.0)
_HALF = 0.5
_ROUNDING = 0.03
SHARES_NOTE = "A row has each label whose share is at least 0.5"
LARGEST_NOTE = "A row's class is the one with the largest share, and in a tie it has none"


def add_up_alike(rows: Sequence[Sequence[float]]) -> bool:
    """Whether each row shares out one whole, or one number of votes, among the classes."""
    sums = [sum(row) for row in rows]
    is_shared = any(0 < value < max(sums) for row in rows for value in row)
    return is_shared and min(map(min, rows)) >= 0 and max(sums) - min(sums) <= _ROUNDING * min(1, max(sums))


def _largest(shares: Sequence[float]) -> int | None:
    return shares.index(max(shares)) if shares.count(max(shares)) == 1 else None


def listed_shares(cells: Sequence[str]) -> dict[str, list[float]]:
    """By cell, if each is a list of equally many numbers."""
    return {cell: list(map(number_in, own)) for cell, own in vectors(cells).items()}


def check_no_share_is_missing(table: Table, column: str) -> None:
    """With a gap in one of them, lists of shares would pass for lists of labels, such as `0.2`."""
    cells = table.column(column)
    lists = {cell: listed_labels(cell) or [] for cell in set(cells) if cell.strip()}
    if len({len(each) for each in lists.values()}) != 1:
        return
    broken = {cell for cell, each in lists.items() if any(math.isnan(number_in(share)) for share in each)}
    if broken and vectors([cell for cell in lists if cell not in broken]) and 2 * len(broken) <= len(lists):
        row = next(row for row, cell in enumerate(cells) if cell in broken)
        if all(label_key(share) in MISSING_WORDS | {""} or is_number(share) for share in lists[cells[row]]):
            raise InputError(f"{table.where(row)}: {quoted(cells[row])} lacks a number. Fill it in, or remove the row.")


def are_label_shares(by_cell: dict[str, list[float]]) -> bool:
    """Whether each number says on its own if a label applies. An ascending pair is rather an interval."""
    rows = list(by_cell.values())
    values = {value for row in rows for value in row}
    if not rows or not all(0 <= value <= 1 for value in values):
        return False
    if values <= {0, 1}:
        return any(sum(row) != 1 for row in rows)
    return not add_up_alike(rows) and not all(len(row) == 2 and row[0] < row[1] for row in rows)


def positions_on(shares: Sequence[float]) -> list[str]:
    return [str(at) for at, share in enumerate(shares) if share >= _HALF]


def with_largest_shares(table: Table, column: str, train: Sequence[str]) -> Table:
    """Lists that share out a whole become classes, named by position. Other labels are returned as they are."""
    rows = list(listed_shares(train).values())
    if rows and add_up_alike(rows):
        classes = {cell: cell_text(_largest(own)) for cell, own in listed_shares(table.column(column)).items()}
        table = table.with_column(
            column, [classes.get(cell, cell) for cell in table.column(column)], marks_unlabelled=True
        )
        return table.noting(f"{table.name} has lists of shares. {LARGEST_NOTE}. Classes are named by position, from 0.")
    if rows and len(rows[0]) > 2 and any(not value.is_integer() for row in rows for value in row):
        raise InputError(
            f"The column {column!r} of {table.name} has several numbers in a row, and a search learns to predict one. "
            f"Search once for each, as in --label {column}.0 --kind regression."
        )
    return table


def several_numbers(columns: Sequence[str]) -> str:
    return (
        "Several label columns must hold 0 and 1, or shares between those. To predict numbers or classes, search once "
        f"for each of {listed(columns, 5)}, as in --label {columns[0]!r}."
    )


def with_indicators_listed(table: Table, columns: Sequence[str], name: str) -> Table:
    """With one column of lists in place of one for each label. A row of -1 has had its labels withheld."""
    rows = _shares_by_row(table, columns)
    known = [row for row in rows if row is not None]
    has_shares = any(0 < share < 1 for row in known for share in row)
    is_one_of = has_shares and add_up_alike(known)
    lists = []
    for row in rows:
        if row is None:
            lists.append("")
        elif is_one_of:
            largest = _largest(row)
            lists.append("" if largest is None else cell_text([columns[largest]]))
        else:
            lists.append(cell_text([columns[int(at)] for at in positions_on(row)]))
    if has_shares:
        table = table.noting(f"{table.name} has columns of shares. {LARGEST_NOTE if is_one_of else SHARES_NOTE}.")
    return table.without(columns).with_column(name, lists, marks_unlabelled=True)


def _shares_by_row(table: Table, columns: Sequence[str]) -> list[list[float] | None]:
    """None for a row without labels."""
    keys = {cell: label_key(cell) for column in columns for cell in set(table.column(column))}
    shares = {cell: _WORDS.get(key, number_in(key)) for cell, key in keys.items()}
    unlabelled = {"-1", "?"}
    if any(key and shares[cell] == 0 for cell, key in keys.items()):
        unlabelled.add("")  # Where "no" is written out, a row of blanks was never labelled.
    rows: list[list[float] | None] = []
    for row, cells in enumerate(zip(*map(table.column, columns), strict=True)):
        if all(keys[cell] in unlabelled for cell in cells):
            rows.append(None)
            continue
        for column, cell in zip(columns, cells, strict=True):
            if math.isnan(shares[cell]) or not 0 <= shares[cell] <= 1:
                raise InputError(
                    f"{table.where(row)} has {quoted(cell)} in the column {column!r}. {several_numbers(columns)}"
                )
        rows.append([shares[cell] for cell in cells])
    return rows
