"""Learning what a column holds from its cells in train."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import filterfalse, islice

import numpy as np

from almen_runtime.features.cells import days_in, decimal_mark, number_match, truth_in
from almen_runtime.features.values import column_values, is_missing
from almen_runtime.rows.feature import Feature
from almen_runtime.tables import label_key

SAMPLE_CELLS = 5000
LEAST_READABLE = 0.9
"""The share of the filled cells that must be of a type. The others then count as missing."""
QUANTILES = 21
MOST_CATEGORIES = 250
LEAST_GROUPS = 5
"""A category is known if so many independent rows have it. A rarer one teaches little, and may name a person."""
LONGEST_CATEGORY = 60
"""In characters, on average."""


def learnt_feature(name: str, column: Sequence[str], groups: np.ndarray | None = None) -> Feature:
    """`groups` are as in `Split.groups`."""
    shuffled = (column[row] for row in np.random.default_rng(0).permutation(len(column)))
    cells = list(islice(filterfalse(is_missing, shuffled), SAMPLE_CELLS))
    different = set(cells)
    if cells and not any(math.isnan(truth_in(cell)) for cell in different):
        return Feature(name, "boolean", "true")
    for reading in (_as_numbers, _as_dates) if cells and not _are_codes(different) else ():
        feature = reading(name, different)
        values = column_values(feature, cells)
        if np.mean(~np.isnan(values)) >= LEAST_READABLE:
            return _with_quantiles(feature, values)
    if _are_texts(cells, len(different)):
        feature = Feature(name, "text", "a text")
        return _with_quantiles(feature, column_values(feature, cells))
    common = _categories(column, range(len(column)) if groups is None else groups.tolist())
    return Feature(name, "category", common[0] if common else "a name", categories=common)


def _categories(column: Sequence[str], groups: Iterable[int]) -> tuple[str, ...]:
    keys = {cell: label_key(cell) for cell in set(column) if not is_missing(cell)}
    in_groups = dict.fromkeys((keys[cell], group) for cell, group in zip(column, groups, strict=True) if cell in keys)
    counts = Counter(key for key, _ in in_groups)
    return tuple(key for key, count in counts.most_common(MOST_CATEGORIES) if count >= LEAST_GROUPS)


def _as_numbers(name: str, cells: set[str]) -> Feature:
    """The cells that can be read in only one way decide how the others are."""
    marks, units = Counter[str](), Counter[str]()
    for match in filter(None, map(number_match, cells)):
        digits = match["digits"]
        if mark := decimal_mark(digits):
            marks[mark] += 1
        elif digits.count(".") > 1:
            marks[","] += 1
        units[match["unit"] or ""] += 1
    unit = max(sorted(units), key=units.__getitem__, default="")
    return Feature(name, "number", "12.5", decimal_comma=marks[","] > marks["."], unit=unit)


def _as_dates(name: str, cells: set[str]) -> Feature:
    """Where both orders fit, dots mean that the day comes first."""
    as_american, as_european = (
        sum(not math.isnan(days_in(cell, day_first)) for cell in cells) for day_first in (False, True)
    )
    is_dotted = any(re.match(r"\d\d?\.\d\d?\.", cell) for cell in cells)
    day_first = as_european > as_american or (as_european == as_american and is_dotted)
    return Feature(name, "date", "2024-12-31", day_first=day_first)


def _are_codes(cells: set[str]) -> bool:
    """Postal codes and the like begin with zeros, as amounts don't."""
    return any(re.fullmatch(r"0\d\d+", cell) for cell in cells)


def _are_texts(cells: list[str], different: int) -> bool:
    """Phrases that seldom repeat, or long ones. Chinese, Japanese and Thai have no spaces between words."""
    phrases = sum(" " in cell or max(cell) >= "\u0e00" for cell in cells)
    is_long = sum(map(len, cells)) > LONGEST_CATEGORY * len(cells)
    return 2 * phrases > len(cells) and (is_long or different > min(len(cells) / 2, 2 * MOST_CATEGORIES))


def _with_quantiles(feature: Feature, values: np.ndarray) -> Feature:
    quantiles = np.nanquantile(values, np.linspace(0, 1, QUANTILES), method="nearest")
    return replace(feature, quantiles=tuple(quantiles.tolist()))
