"""Labels that are numbers: amounts or codes, and the marks that stand in for a missing one."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from almen_runtime import limits
from almen_runtime.errors import InputError
from almen_runtime.tables import Table, label_key, listed
from almen_runtime.tables.names import SCORES

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_NINES = ("9", "99", "999", "9999", "99999", "999999", "99.9", "999.9", "99.99", "999.99")
MISSING_NUMBERS = ("-1", "-100", *(f"-{nines}" for nines in _NINES), *_NINES)
"""What surveys and older programs write where they have no number."""
MISSING_WORDS = frozenset(("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "unknown", ".", "-", "?"))
_FAR = 3
"""A mark lies at least so many times the range of the real numbers away from them."""

_AMOUNT_WORDS = frozenset(
    (
        *SCORES,
        *("scores", "price", "amount", "cost", "salary", "age", "count", "points", "percent", "percentage", "total"),
        *("duration", "minutes", "hours", "days", "votes", "likes", "views", "revenue", "weight", "length"),
    )
)
_CODE_WORDS = frozenset(
    (
        *("code", "codes", "id", "icd", "diagnosis", "section", "chapter", "version", "zip"),
        *("class", "category", "type", "intent", "topic", "cluster", "group"),
    )
)
"""A word of a column's name says which of the two its numbers are."""
_MOST_RATINGS = 11
"""Up to so many different numbers may as well be classes, as ratings from 0 to 10 or half stars may."""
_FEW_CLASSES = 20
_ROWS_OF_A_CLASS = 5
_MOSTLY_DISTINCT = 0.8
_MOSTLY_NUMBERS = 0.9
_REPEATING = 1.5
"""Rows for each different number, on average."""
_SPARSE = 0.2
"""Amounts that repeat fill more than this share of the steps between the lowest and the highest."""


def number_in(cell: str) -> float:
    """NaN if the cell holds none. A decimal comma is understood."""
    key = label_key(cell)
    return float(key.replace(",", ".")) if _NUMBER.fullmatch(key) else math.nan


def missing_marks(cells: Iterable[str]) -> set[str]:
    """The labels that stand for no number, as `label_key` gives them."""
    keys = {label_key(cell) for cell in set(cells)}
    numbers = {key: value for key in keys if not math.isnan(value := number_in(key))}
    suspects = {key for key, value in numbers.items() if f"{value:g}" in MISSING_NUMBERS}
    real = [value for key, value in numbers.items() if key not in suspects]
    marks = keys & MISSING_WORDS
    if len(real) < 2:
        return marks
    low, high = min(real), max(real)
    for key in suspects:
        is_far = max(low - numbers[key], numbers[key] - high) > _FAR * (high - low)
        is_sole_negative = numbers[key] < 0 <= low and len(real) >= _MOST_RATINGS
        if is_far or is_sole_negative:
            marks.add(key)
    return marks


def are_amounts(table: Table, column: str) -> bool:
    """Whether the labels are numbers to predict, and no classes. If they may well be either, the user has to say."""
    counts = Counter(cell.strip() for cell in table.column(column) if cell.strip())
    marks = missing_marks(counts)
    by_cell = {cell: number_in(cell) for cell in counts if label_key(cell) not in marks}
    rows = Counter[float]()
    for cell, value in by_cell.items():
        if not math.isnan(value):
            rows[value] += counts[cell]
    values = sorted(rows)
    if len(values) < _MOST_RATINGS or rows.total() < _MOSTLY_NUMBERS * sum(map(counts.__getitem__, by_cell)):
        return False
    words = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column).lower()))
    if words & _AMOUNT_WORDS and not words & {"code", "id"} and len(values) > _MOST_RATINGS:
        return True
    if words & _CODE_WORDS or _are_written_as_codes(by_cell):
        return False
    is_whole = all(value.is_integer() for value in values)
    answer = _are_whole_amounts(values, rows) if is_whole else _are_fine_amounts(values, rows)
    if answer is None:
        raise InputError(
            f"The column {column!r} of {table.name} has {len(values):,} different numbers, such as "
            f"{listed([cell for cell, _ in counts.most_common(3)])}, which could be amounts or codes. Add --kind "
            "regression if near numbers mean much the same, and else --kind classification."
        )
    return answer


def _are_whole_amounts(values: Sequence[float], rows: Counter[float]) -> bool | None:
    has_gaps = values[-1] - values[0] >= len(values)
    if len(values) > limits.CLASSES or (rows.total() >= _FEW_CLASSES and len(values) > _MOSTLY_DISTINCT * rows.total()):
        return has_gaps  # Without a gap, they are ids.
    if len(values) <= _FEW_CLASSES:
        return False
    is_percent = values[-1] == 100
    are_indexes = values[0] in (0, 1) and len(values) >= _MOSTLY_DISTINCT * values[-1]
    return False if are_indexes and not is_percent else None


def _are_fine_amounts(values: Sequence[float], rows: Counter[float]) -> bool | None:
    steps = np.diff(values)
    if len(values) > _FEW_CLASSES and steps.max() < 1.01 * steps.min():
        return True
    if min(rows.values()) >= _ROWS_OF_A_CLASS:
        return False
    hundredths = np.array(values) * 100
    if values[-1] - values[0] <= _MOST_RATINGS or not np.allclose(hundredths, hundredths.round(), rtol=0):
        return True  # Means of ratings, or measurements.
    step = np.gcd.reduce(np.diff(hundredths.round().astype(np.int64))) / 100
    is_sparse = len(values) < _SPARSE * (values[-1] - values[0]) / step
    return None if is_sparse and rows.total() >= _REPEATING * len(values) else True


def _are_written_as_codes(by_cell: dict[str, float]) -> bool:
    """A column of amounts has no zeros in front, and either a fixed number of decimals or no zeros at the end."""
    if any(re.match(r"0\d", cell) for cell in by_cell):
        return True
    decimals = [cell.partition(".")[2] for cell in by_cell if "." in cell]
    padded = [each for each in decimals if len(each) > 1 and each.endswith("0")]
    spellings = {(value, len(cell.partition(".")[2])) for cell, value in by_cell.items() if value % 1}
    return bool(padded) and max(map(len, decimals)) == 2 and len(spellings) > len({value for value, _ in spellings})
