"""On which side of a run's split each of its rows was, and which later rows belong there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from almen_runtime.arrays import Array, numbered
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from tune_almen.kinds import kind_of
from tune_almen.leaks.resent_rows import as_compared
from tune_almen.leaks.seen_rows import SeenRows
from tune_almen.leaks.word_hashes import digests, row_keys
from tune_almen.task import Task

TRAIN, DEV, NO_SIDE = -1, 0, -2
"""A side is the fold in which a row is held out, and dev counts as the first. Every model learns from `TRAIN`."""


def label_digests(rows: Split, info: TaskInfo) -> Array:
    """Of the labels as the user wrote them, since a new class shifts their numbers."""
    return digests(map(str, kind_of(info).label_values(info, rows.known_labels)))


@dataclass(frozen=True, eq=False)
class Sides:
    seen: SeenRows
    sides: Array
    labels: Array
    """As `label_digests` gives them."""

    @classmethod
    def of(cls, rows: Split, info: TaskInfo, sides: Array | int) -> Self:
        return cls(SeenRows.of(rows, info), np.zeros(len(rows), int) + sides, label_digests(rows, info))

    @classmethod
    def of_task(cls, task: Task) -> Self:
        if task.folds is not None:
            return cls.of(task.train, task.info, task.folds)
        return cls.joined([cls.of(task.train, task.info, TRAIN), cls.of(task.dev, task.info, DEV)])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        sides, labels = (np.concatenate([getattr(part, name) for part in parts]) for name in ("sides", "labels"))
        return cls(SeenRows.joined([part.seen for part in parts]), sides, labels)

    def after(self, older: Self) -> Self:
        """With the rows of an older run that are gone, or that have another side or label now."""
        both = self.joined([self, older])
        kinds = numbered(zip(both.seen.keys.tolist(), both.sides.tolist(), both.labels.tolist(), strict=True))
        is_kept = ~np.isin(kinds, kinds[: len(self.sides)])
        is_kept[: len(self.sides)] = True
        return both.where(is_kept)

    def where(self, is_kept: Array) -> Self:
        return type(self)(self.seen.where(is_kept), self.sides[is_kept], self.labels[is_kept])

    def without_folds(self) -> Self:
        """As the model of the first fold had them."""
        return replace(self, sides=np.where(self.sides == DEV, DEV, TRAIN))

    def touched_by(self, rows: Split, info: TaskInfo) -> dict[int, Array]:
        """For each side: which rows repeat one of its rows, exactly or nearly, or are of one of its groups."""
        rows = as_compared(rows, info)
        keys = row_keys(rows)
        unknown = np.flatnonzero(~np.isin(keys, self.seen.keys))
        touched = {}
        for side in np.unique(self.sides).tolist():
            seen = self.seen.where(self.sides == side)
            touched[side] = np.isin(keys, seen.keys) | seen.share_a_group(rows.group_keys or [""] * len(rows))
            if len(unknown):
                touched[side][unknown] |= seen.repeated_by(rows.take(unknown))
        return touched

    def own_sides(self, rows: Split, info: TaskInfo, touched: dict[int, Array]) -> Array:
        """Of a row that touches several: that of its customer or the like, else of its very text, else the lowest."""
        own, keys = np.full(len(rows), NO_SIDE), row_keys(as_compared(rows, info))
        groups = digests(rows.group_keys or [""] * len(rows))
        highest_first = sorted(touched, reverse=True)
        for side in highest_first:
            own[touched[side]] = side
        for values, known in ((keys, self.seen.keys), (groups, self.seen.groups)):
            for side in highest_first:
                own[np.isin(values, known[(self.sides == side) & (known > 0)])] = side
        return own

    def holds(self, rows: Split, info: TaskInfo) -> Array:
        """For each row, whether it is one of these, with the same label."""
        return np.isin(row_keys(as_compared(rows, info)) ^ label_digests(rows, info), self.seen.keys ^ self.labels)
