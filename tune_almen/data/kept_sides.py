"""Splitting the rows of a run that starts from another. Old rows keep their side, and only new ones are drawn."""

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from tune_almen.data.splitting import groups_of, random_ranks
from tune_almen.kinds import kind_of
from tune_almen.leaks.dependence import Dependence
from tune_almen.leaks.repeats import with_same_features
from tune_almen.leaks.sides import DEV, NO_SIDE, TRAIN, Sides

_MOST_SHARE = 0.5
"""Of the new rows, even where they must make up for old dev rows that are gone."""


class KeptSides:
    """`suggested` says which of the rows `suggest` chose."""

    def __init__(
        self, rows: Split, info: TaskInfo, old: Sides, suggested: Array, dependence: Dependence | None, seed: int
    ) -> None:
        kind = kind_of(info)
        self._strata, self._keeps_classes = kind.strata(rows.known_labels), kind.has_classes or kind.has_rare_labels
        self._groups = groups_of(rows, len(rows) // 5)
        self._ranks = random_ranks(self._groups, self._strata, seed)
        self._times = None if dependence is None else dependence.times
        self._ties = [self._groups]
        if dependence is not None:
            self._ties.append(with_same_features(dependence.repeats, [rows], dependence.info))
        self._touched = old.touched_by(rows, info)
        own = old.own_sides(rows, info, self._touched)
        self._settled = np.where(own == NO_SIDE, self._lowest_of_group(own), own)
        """An old row's side, which the new rows of its group follow."""
        # They are harder than the rows to come. A class that has no others is still better scored than not.
        self._is_hard = suggested & np.isin(self._strata, self._strata[~suggested])

    def _lowest_of_group(self, sides: Array) -> Array:
        known, none = sides != NO_SIDE, np.iinfo(int).max
        lowest = np.full(self._groups.max() + 1, none)
        np.minimum.at(lowest, self._groups[known], sides[known])
        return np.where(lowest == none, NO_SIDE, lowest)[self._groups]

    def _with_their_groups(self, rows: Array) -> Array:
        return np.isin(self._groups, self._groups[rows])

    def in_folds(self, count: int) -> Array:
        """Each row's fold. By time, the new rows are the latest."""
        drawn = (self._ranks * count).astype(int) if self._times is None else count - 1
        return np.where(self._settled == NO_SIDE, drawn, self._settled)

    def _learnt_until(self, times: Array) -> int:
        """The time of the latest old train row. A class that came late is in train whatever its time."""
        is_learnt = self._settled == TRAIN
        if not is_learnt.any():
            return 0
        early = self._strata[is_learnt & (times <= np.median(times[is_learnt]))]
        return int(times[is_learnt & ~self._with_their_groups(~np.isin(self._strata, early))].max(initial=0))

    def held_out(self, share: float) -> Array:
        """Each row's side. By time, dev is the latest rows that no weights have learnt, so old ones may leave it.

        Suggested rows then go by their time too, but do not count towards the size of dev.
        """
        sides, wanted = self._settled.copy(), share * len(self._settled)
        if self._times is None:
            is_open = (sides == NO_SIDE) & ~self._with_their_groups(self._is_hard)
            ranks, count, kept = self._ranks, share * is_open.sum(), (sides == DEV).sum()
            if 2 * kept < wanted:
                count = max(count, min(wanted - kept, _MOST_SHARE * is_open.sum()))
        else:
            sides[sides == DEV] = NO_SIDE
            is_open = (sides == NO_SIDE) & (self._times >= self._learnt_until(self._times))
            ranks, count = self._times + self._ranks, wanted
        if highest := sorted(ranks[is_open & ~self._is_hard], reverse=True)[: round(count)]:
            sides[is_open & (ranks >= highest[-1])] = DEV
        sides[sides == NO_SIDE] = TRAIN
        if self._keeps_classes:
            sides[is_open & self._with_their_groups(~np.isin(self._strata, self._strata[sides == TRAIN]))] = TRAIN
        return sides

    def unfit_to_score(self, sides: Array) -> Array:
        """Rows that are like those of another side, in the old run or in this one, and rows that were suggested."""
        unfit = self._is_hard.copy()
        for side in {*self._touched, *sides.tolist()}:
            is_near = np.any([np.isin(tie, tie[sides == side]) for tie in self._ties], axis=0)
            unfit |= (is_near | self._touched.get(side, False)) & (sides != side)
        return unfit
