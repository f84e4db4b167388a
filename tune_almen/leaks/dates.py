"""Reading a column of dates, so far as to put its rows in order."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.tables import Table, quoted
from almen_runtime.tables.names import bare

_DATE = re.compile(r"\d{4}[-/.]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d\d|.{0,20}\b[A-Za-z]{3,9}\b.{1,24}\b(19|20)\d\d\b")
_TIME_NAME = re.compile(r"date|time|created|posted|sent|received|published|^(ts|day|week|month|year|epoch)$")
_MISSING = ("", "nat", "nan", "null", "none", "n/a", "na", "-")
_LONGEST = 45


def may_hold_dates(name: str, sample: Sequence[str]) -> bool:
    """By their form. Bare numbers need a name that says so, and must be years or larger, and so no durations."""
    cells = [cell.strip() for cell in sample if cell.strip().lower() not in _MISSING]
    if cells and all(cell.partition(".")[0].isdecimal() and cell.count(".") < 2 for cell in cells):
        return bool(_TIME_NAME.search(bare(name))) and min(map(float, cells)) > 1900
    return 2 * len(cells) > len(sample) and all(len(cell) <= _LONGEST and _DATE.match(cell) for cell in cells)


def time_order(table: Table, column: str) -> Array:
    """A rank for each row, the same for equal times. Rows without a time come first."""
    import pandas as pd  # Slow to import.

    cells = pd.Series(table.column(column), dtype=object).str.strip()
    cells = cells[~cells.str.lower().isin(_MISSING)]
    if cells.nunique() < 2:
        raise InputError(f"The column {column!r} of {table.name} has fewer than two different times. Check --time.")
    readings = [pd.to_numeric(cells, errors="coerce")]
    with warnings.catch_warnings(action="ignore"):
        guesses = [pd.tseries.api.guess_datetime_format(cells.iloc[0], dayfirst=first) for first in (False, True)]
        for forms in (["ISO8601"], [form for form in guesses if form and not form.startswith("%Y-%d")]):
            if all(reading.isna().any() for reading in readings):
                readings += [pd.to_datetime(cells, format=form, errors="coerce", utc=True) for form in forms]
    orders = [reading.rank(method="dense") for reading in readings if reading.notna().all()]
    if not orders:
        row = max(readings, key=lambda reading: reading.count()).isna().idxmax()
        raise InputError(
            f"{table.where(row)}: {quoted(cells[row])} in the column {column!r} is no date like the others. Write "
            'them all as 2024-12-31, or give --time "".'
        )
    if not all(order.equals(orders[0]) for order in orders):
        raise InputError(
            f"The dates in the column {column!r} of {table.name}, such as {quoted(cells.iloc[0])}, could have the day "
            'or the month first. Write them as 2024-12-31, or give --time "".'
        )
    return orders[0].reindex(range(len(table)), fill_value=0).to_numpy(np.int64)
