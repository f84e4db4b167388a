"""Learning what a column holds from its cells in train."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from almen_runtime.features.cells import days_in, decimal_mark, number_match, truth_in
from almen_runtime.features.values import column_values, is_missing
from almen_runtime.rows.feature import Feature
from almen_runtime.tables import label_key

SAMPLE_ROWS = 20_000
LEAST_READABLE = 0.9
"""The share of the filled cells that must be of a type. The others then count as missing."""
QUANTILES = 21
MOST_CATEGORIES = 250
LEAST_ROWS_OF_A_CATEGORY = 2
"""One that stands once teaches nothing, and is learnt as what a new one will be."""
LONGEST_CATEGORY = 60
"""In characters, on average."""


def learnt_feature(name: str, column: Sequence[str]) -> Feature:
    picked = np.random.default_rng(0).permutation(len(column))[:SAMPLE_ROWS].tolist()
    cells = [column[row] for row in picked if not is_missing(column[row])]
    counts = Counter(cells)
    if counts and not any(math.isnan(truth_in(cell)) for cell in counts):
        return Feature(name, "boolean", "true")
    for feature in (_as_numbers(name, counts), _as_dates(name, counts)):
        values = column_values(feature, cells)
        if cells and np.mean(~np.isnan(values)) >= LEAST_READABLE and not _are_codes(feature, counts):
            return _with_quantiles(feature, values)
    keys = Counter(map(label_key, cells))
    if _are_texts(cells, len(keys)):
        feature = Feature(name, "text", "a text")
        return _with_quantiles(feature, column_values(feature, cells))
    common = [key for key, count in keys.most_common(MOST_CATEGORIES) if count >= LEAST_ROWS_OF_A_CATEGORY]
    return Feature(name, "category", common[0] if common else "a name", categories=tuple(common))


def _as_numbers(name: str, counts: Counter[str]) -> Feature:
    """The cells that can be read in only one way decide how the others are."""
    marks, units = Counter[str](), Counter[str]()
    for match in filter(None, map(number_match, counts)):
        digits = match["digits"]
        if mark := decimal_mark(digits):
            marks[mark] += 1
        elif digits.count(".") > 1:
            marks[","] += 1
        units[match["unit"] or ""] += 1
    unit = max(units, key=units.__getitem__, default="")
    return Feature(name, "number", "12.5", decimal_comma=marks[","] > marks["."], unit=unit)


def _as_dates(name: str, counts: Counter[str]) -> Feature:
    """Where both orders fit, dots mean that the day comes first."""
    as_american, as_european = (
        sum(not math.isnan(days_in(cell, day_first)) for cell in counts) for day_first in (False, True)
    )
    is_dotted = any(re.match(r"\d\d?\.\d\d?\.", cell) for cell in counts)
    day_first = as_european > as_american or (as_european == as_american and is_dotted)
    return Feature(name, "date", "2024-12-31", day_first=day_first)


def _are_codes(feature: Feature, counts: Counter[str]) -> bool:
    """Postal codes and the like begin with zeros, as amounts don't."""
    return feature.type == "number" and any(re.fullmatch(r"0\d\d+", cell) for cell in counts)


def _are_texts(cells: list[str], different: int) -> bool:
    """Phrases that seldom repeat, or long ones. Chinese, Japanese and Thai have no spaces between words."""
    phrases = sum(" " in cell or max(cell) >= "\u0e00" for cell in cells)
    is_long = sum(map(len, cells)) > LONGEST_CATEGORY * len(cells)
    return 2 * phrases > len(cells) and (is_long or different > min(len(cells) / 2, 2 * MOST_CATEGORIES))


def _with_quantiles(feature: Feature, values: np.ndarray) -> Feature:
    quantiles = np.nanquantile(values, np.linspace(0, 1, QUANTILES), method="nearest")
    return replace(feature, quantiles=tuple(quantiles.tolist()))
