"""From the features' cells to a table of numbers, with a column for each feature and NaN for a missing cell."""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..rows.feature import Feature
from ..rows.split import Split
from ..tables import label_key
from .cells import MISSING, days_in, number_in, plain, truth_in


def is_missing(cell: str) -> bool:
    return len(cell) < 20 and not cell[-1:].isdigit() and plain(cell) in MISSING


def values_of(features: Sequence[Feature], rows: Split) -> Array:
    columns = zip(*rows.features, strict=True)
    return np.column_stack([column_values(feature, cells) for feature, cells in zip(features, columns, strict=True)])


def column_values(feature: Feature, cells: Sequence[str]) -> Array:
    """A category becomes its place in `Feature.categories`, or the place after them. A text becomes its length."""
    places = {category: place for place, category in enumerate(feature.categories)}

    def value(cell: str) -> float:
        if is_missing(cell):
            return math.nan
        match feature.type:
            case "number":
                return number_in(cell, feature.decimal_comma, feature.unit)
            case "boolean":
                return truth_in(cell)
            case "date":
                return days_in(cell, feature.day_first)
            case "category":
                return places.get(label_key(cell), len(places))
            case "text":
                return len(cell)

    known = {cell: value(cell) for cell in set(cells)}
    return np.array([known[cell] for cell in cells], float)


def ranks(feature: Feature, values: Array) -> Array:
    """The share of the train rows that lie below each value."""
    knots, firsts, counts = np.unique(feature.quantiles, return_index=True, return_counts=True)
    return np.interp(values, knots, (firsts + (counts - 1) / 2) / (len(feature.quantiles) - 1))


def calendar(days: Array) -> dict[str, Array]:
    """The parts of dates, each counted from 0. The week begins on Monday."""
    dates = np.floor(days).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    return {
        "weekday": (dates.astype(int) + 3) % 7,
        "month": months.astype(int) % 12,
        "day": (dates - months).astype(int),
        "hour": np.floor(days % 1 * 24 + 1e-6).astype(int),
    }
