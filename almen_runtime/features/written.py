"""The features as words, for the models that read nothing else."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..rows.feature import Feature
from ..rows.roles import FEATURE
from ..rows.split import Split
from ..tables import label_key
from .cells import MONTHS
from .values import calendar, column_values, is_missing, ranks

_LONGEST_TITLE = 120
"""In characters. A longer further text follows the row's own, which it would else push out."""
_LEVELS = ("very low", "low", "medium", "high", "very high")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FEW_VALUES = 10
_LONGEST_WORDS = 40


def text_alone(features: Sequence[Feature], rows: Split) -> Split:
    """The rows without their features, but for the further texts. Those join the first text, or else each option."""
    if FEATURE.name not in rows.carried:
        return rows
    places = [place for place, feature in enumerate(features) if feature.type == "text"]

    def joined(text: str, cells: tuple[str, ...]) -> str:
        further = [cells[place] for place in places if not is_missing(cells[place])]
        titles = [each for each in further if len(each) <= _LONGEST_TITLE]
        return "\n".join([*titles, text, *(each for each in further if len(each) > _LONGEST_TITLE)])

    others = {role: cells for role, cells in rows.carried.items() if role != FEATURE.name}
    if rows.choices is not None and not any(rows.texts):
        pairs = zip(rows.choices, rows.features, strict=True)
        choices = [tuple(joined(option, cells) for option in options) for options, cells in pairs]
        return replace(rows, choices=choices, carried=others)
    pairs = zip(rows.texts, rows.features, strict=True)
    return replace(rows, texts=[(joined(first, cells), *rest) for (first, *rest), cells in pairs], carried=others)


def leads(features: Sequence[Feature], rows: Split) -> list[str]:
    """For each row, what a fine-tuned encoder reads before its text, such as `plan: pro; amount: high 73;`."""
    parts: list[list[str]] = [[] for _ in range(len(rows))]
    for feature, cells in zip(features, zip(*rows.features, strict=True), strict=True):
        if feature.is_written:
            values = column_values(feature, cells)
            known = np.flatnonzero(~np.isnan(values)).tolist()
            for row, words in zip(known, _words(feature, values[known], [cells[row] for row in known]), strict=True):
                parts[row].append(_phrase(feature, words))
    return [" ".join(own) for own in parts]


def longest_lead(features: Sequence[Feature]) -> str:
    """About the longest that train can have. It depends on no row."""
    phrases = []
    for feature in (each for each in features if each.is_written):
        cells = list(feature.categories) or ["a name"]
        phrases.append(_phrase(feature, max(_words(feature, np.array(feature.quantiles or [1.0]), cells), key=len)))
    return " ".join(phrases)


def _phrase(feature: Feature, words: str) -> str:
    return f"{feature.name.replace('_', ' ')[-_LONGEST_WORDS:]}: {words};"


def _words(feature: Feature, values: Array, cells: list[str]) -> list[str]:
    """Small encoders compare amounts badly, so they get each one's percentile."""
    if feature.type == "category":
        return [label_key(cell)[:_LONGEST_WORDS] for cell in cells]
    if feature.type == "boolean":
        return ["yes" if value else "no" for value in values]
    are_whole = all(map(float.is_integer, feature.quantiles))
    percentiles = np.minimum(99, 100 * ranks(feature, values)).astype(int).tolist()
    if feature.type == "date":
        parts = calendar(values)
        days = [
            f"{_WEEKDAYS[day]} {MONTHS[month]}" for day, month in zip(parts["weekday"], parts["month"], strict=True)
        ]
        hours = ["" if are_whole else f" at {hour}" for hour in parts["hour"]]
        return [f"{rank}, {day}{hour}" for rank, day, hour in zip(percentiles, days, hours, strict=True)]
    if are_whole and len(set(feature.quantiles)) <= _FEW_VALUES:
        return [f"{value:g}" for value in values]
    return [f"{_LEVELS[rank // 20]} {rank}" for rank in percentiles]
