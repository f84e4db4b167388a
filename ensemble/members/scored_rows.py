"""Which rows of a split count for scores and choices, and which of them are not independent."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.task_info import TaskInfo
from ensemble.evaluation.groups import effective_count, numbered_groups
from tune_almen.leaks.repeats import merged
from tune_almen.store.members import MAKE_AGAIN, Logits
from tune_almen.store.run import Run

LEAST_FRESH_ROWS = 20
"""A test split gets no score if fewer of its rows than this, and under half, are free of overlap."""


@dataclass(frozen=True, eq=False)
class Ties:
    """For each row of a split, as `Split` has them."""

    overlaps: Array
    groups: Array | None = None

    @classmethod
    def of(cls, runs: list[Run], split: str, ids: list[str]) -> Self:
        """Runs may have learnt from different train rows, so a row overlaps if it does in any."""
        overlaps, groups = np.zeros(len(ids), bool), []
        for run in runs:
            if run.checks is None or (rows := run.split(split)) is None:
                continue
            places = {row_id: place for place, row_id in enumerate(rows.ids)}
            order = np.array([places.get(row_id, -1) for row_id in ids])
            if (order < 0).any():
                raise InputError(f"The {split} logits in {run.folder} are not of its {split} rows. {MAKE_AGAIN}")
            if rows.overlaps is not None:
                overlaps |= rows.overlaps[order]
            if (own := numbered_groups(rows.groups)) is not None:
                groups.append(own[order])
        return cls(overlaps, reduce(merged, groups) if groups else None)

    @property
    def leave_too_few(self) -> bool:
        return int((~self.overlaps).sum()) < min(LEAST_FRESH_ROWS, len(self.overlaps) / 2)


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The rows that overlap no earlier split."""

    values: Array
    """Members by lines by labels."""
    labels: Array | None
    rows: int
    groups: Array | None
    """A number from 0 for each row, or None if every row stands alone."""

    @classmethod
    def of(cls, task: TaskInfo, given: Logits, ties: Ties | None) -> Self:
        lines = readout_of(task).by_row(np.arange(len(given.ids)), given.ids)
        if ties is None or not ties.overlaps.any():  # The logits are too large to copy for nothing.
            return cls(given.values, given.labels, len(lines), numbered_groups(ties.groups if ties else None))
        rows = np.flatnonzero(~ties.overlaps)
        kept = flat_labels(lines[rows])
        labels = None if given.labels is None else given.labels[kept]
        groups = None if ties.groups is None else ties.groups[rows]
        return cls(given.values.take(kept, axis=1), labels, len(rows), numbered_groups(groups))

    @property
    def known_labels(self) -> Array:
        assert self.labels is not None
        return self.labels

    @property
    def independent_rows(self) -> float:
        return self.rows if self.groups is None else effective_count(self.groups)
