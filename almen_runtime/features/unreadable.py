"""Cells that are filled, but not with a value of their column's type. They count as missing, and earn a warning."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..rows.feature import Feature
from ..rows.split import Split
from ..tables import Table, quoted
from ..wording import counted
from .values import column_values, is_missing


class UnreadableCells:
    """They are counted block by block."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._firsts: dict[Feature, str] = {}
        self._counts: Counter[Feature] = Counter()

    def count(self, table: Table, rows: Split) -> None:
        for feature, cells in zip(self._features, zip(*rows.features, strict=True), strict=True):
            lacking = np.flatnonzero(np.isnan(column_values(feature, cells))).tolist()
            if found := [row for row in lacking if not is_missing(cells[row])]:
                self._firsts.setdefault(feature, f"{table.where(found[0])} has {quoted(cells[found[0]])}")
                self._counts[feature] += len(found)

    def warnings(self) -> list[str]:
        return [
            f"Warning: {first} in {feature.name!r}, which is no {feature.type} such as {feature.example} "
            f"({counted(self._counts[feature], 'row')} in all). Such cells count as missing."
            for feature, first in self._firsts.items()
        ]
