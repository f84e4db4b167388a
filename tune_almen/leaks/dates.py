"""Reading a column of dates, so far as to put its rows in order."""

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.tables import Table, quoted
from almen_runtime.tables.names import bare

if TYPE_CHECKING:
    import pandas as pd

LEAST_DATES = 0.9
"""A column is taken for dates if this share of its filled cells are."""
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(rf"\d{{1,4}}[-/. \u5e74]\d\d?[-/.,\u6708] ?\d|^\d{{4}}-\d\d$|\b{_MONTH}\b.*\d\d|^\d{{4}}q\d$", re.I)
_DAY_AND_MONTH = r"^(\d\d?)[-/. ](\d\d?)\b"
_ZONE_NAME = r"\(?\b(?!OCT)([A-Z]{1,3}T|UTC)\b\)?"
_TIME_NAME = re.compile(r"date|time|created|posted|sent|received|published|^(ts|day|week|month|year|epoch)$")
_EPOCH = re.compile(r"1\d{9}(\d{3}|\.\d+)?")
_MISSING = ("", "nat", "nan", "null", "none", "n/a", "na", "-", "unknown", "0000-00-00")
_LONGEST = 45


def may_hold_dates(name: str, sample: Sequence[str]) -> bool:
    """Bare numbers must be Unix times, or have a name that says so and be too large for durations."""
    cells = [cell.strip() for cell in sample if cell.strip().lower() not in _MISSING]
    if cells and all(re.fullmatch(r"\d+(\.\d+)?", cell) for cell in cells):
        is_named = bool(_TIME_NAME.search(bare(name))) and min(map(float, cells)) > 1900
        return is_named or (name.isdigit() and all(map(_EPOCH.fullmatch, cells)))
    shaped = [cell for cell in cells if len(cell) <= _LONGEST and _DATE.search(cell)]
    if not shaped or len(shaped) < LEAST_DATES * len(cells):
        return False
    return _readings(_filled(shaped))[0].count() >= LEAST_DATES * len(cells)


def time_order(table: Table, column: str) -> Array:
    """A rank for each row, the same for equal times. Rows without a time come first."""
    cells = _filled(table.column(column))
    if cells.nunique() < 2:
        raise InputError(f"The column {column!r} of {table.name} has fewer than two different times. Check --time.")
    first, *others = _readings(cells)
    if first.isna().any():
        row = first.isna().idxmax()
        raise InputError(
            f"{table.where(row)}: {quoted(cells[row])} in the column {column!r} is no date. Write it as 2024-12-31, "
            "or leave it empty."
        )
    if not all(first.rank().equals(other.rank()) for other in others):
        raise InputError(
            f"The dates in the column {column!r} of {table.name}, such as {quoted(cells.iloc[0])}, could have the day "
            'or the month first. Write them as 2024-12-31, or give --time "".'
        )
    return _ranks(first, len(table))


def likely_orders(table: Table, column: str) -> list[Array]:
    """The same for a column that nobody named: one for each reading, in which a cell that is no date is empty."""
    return [_ranks(reading, len(table)) for reading in _readings(_filled(table.column(column)))]


def _filled(cells: Sequence[str]) -> "pd.Series":
    import pandas as pd  # Slow to import.

    stripped = pd.Series(cells, dtype=object).str.strip()
    return stripped[~stripped.str.lower().isin(_MISSING)]


def _readings(cells: "pd.Series") -> "list[pd.Series]":
    """Two, if the day and the month could change places."""
    import pandas as pd

    if (numbers := pd.to_numeric(cells, errors="coerce")).count() >= LEAST_DATES * len(cells):
        return [numbers]
    if (dates := pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)).notna().all():
        return [dates]
    cells = cells.str.replace(_ZONE_NAME, "", regex=True).str.replace("[\u5e74\u6708\u65e5]", " ", regex=True)
    first, second = (part.max() for _, part in cells.str.extract(_DAY_AND_MONTH).astype(float).items())
    day_first = [False, True] if first <= 12 and second <= 12 else [first > 12]
    with warnings.catch_warnings(action="ignore"):
        return [pd.to_datetime(cells, format="mixed", dayfirst=each, errors="coerce", utc=True) for each in day_first]


def _ranks(times: "pd.Series", rows: int) -> Array:
    return times.rank(method="dense").reindex(range(rows)).fillna(0).to_numpy(np.int64)
