"""What ties a task's rows together: repeats, groups and time. It says which rows can be scored apart from which."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from almen_runtime.arrays import Array, numbered
from almen_runtime.rows.roles import GROUP
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table
from tune_almen.data_checks import SplitTest
from tune_almen.kinds import kind_of
from tune_almen.leaks import identifiers
from tune_almen.leaks.dates import likely_orders, may_hold_dates, time_order
from tune_almen.leaks.repeats import like_texts, merged, repeats_in, sharing_a_text, with_same_features
from tune_almen.leaks.split_test import LEAST_ROWS, group_test, time_test

MOST_TESTS = 4
"""For each role. One takes about a second."""


@dataclass(frozen=True, eq=False)
class Dependence:
    info: TaskInfo
    """With the columns that were found."""
    repeats: Array
    """A number for each train row, the same for near-duplicates."""
    groups: Array
    """The same for all rows that must stay together."""
    keys: list[str] | None = None
    """The customer, author or the like of each row of all the splits in turn, if they are grouped so."""
    times: Array | None = None
    """The rank of each train row's time. The rows of a group have that of its first."""
    tests: tuple[SplitTest, ...] = ()

    @property
    def shapes_dev(self) -> bool:
        """Whether dev must be drawn group by group. With only a few repeats, each class can get its exact share."""
        has_many_repeats = LEAST_ROWS < self.groups.max() < 0.75 * len(self.groups)
        return self.keys is not None or self.times is not None or has_many_repeats


def among_repeats(train: Split, info: TaskInfo, largest: int) -> Dependence:
    """`largest` is the most rows that a shared text may chain."""
    strata = kind_of(info).strata(train.known_labels)
    repeats = repeats_in(train, strata, by_labels=True)
    if not _can_be_split(repeats, strata):  # Each class is a form that was filled in.
        repeats = numbered(train.repeat_keys)
    return Dependence(info, repeats, merged(repeats, sharing_a_text(train, largest, like_texts)))


def _can_be_split(groups: Array, strata: Array) -> bool:
    """Whether most rows are of classes that have several groups."""
    groups_of_class = np.bincount(strata[np.unique(groups * (strata.max() + 1) + strata, return_index=True)[1]])
    return groups.max() >= identifiers.LEAST_GROUPS and (groups_of_class[strata] > 1).mean() > 0.5


def with_named_groups(found: Dependence, splits: Mapping[str, Split], *, was_found: bool = False) -> Dependence:
    """A split without the column has no groups. A column that an earlier run found is read as it was then."""
    cells = chain.from_iterable(split.carried.get(GROUP.name, [("",)] * len(split)) for split in splits.values())
    keys = identifiers.group_keys([cell for (cell,) in cells])
    return _grouped(found, identifiers.without_placeholders(keys, len(found.groups)) if was_found else keys)


def with_found_groups(
    found: Dependence, tables: Mapping[str, Table], splits: Mapping[str, Split], *, among_features: bool
) -> Dependence:
    """By the column whose test shows the largest loss, if any shows one. It is no feature that the user has named."""
    train, info = splits["train"], found.info
    if len(train) < LEAST_ROWS:
        return found
    strata, candidates = kind_of(info).strata(train.known_labels), {}
    spare = [name for name in _spare(tables["train"], info) if among_features or name not in info.feature_columns]
    for name in [*(name for name in spare if not _is_of_dates(tables["train"], name)), None]:
        cells = identifiers.signatures(Split.joined(_bare(splits))) if name is None else _cells(tables, name)
        keys = identifiers.without_placeholders(identifiers.group_keys(cells), len(train))
        if identifiers.repeats_like_ids(name, keys[: len(train)], strata, found.repeats):
            candidates[name] = keys
    likeliest = sorted(
        candidates, key=lambda name: -identifiers.label_agreement(candidates[name][: len(train)], strata)
    )
    tests = [
        group_test(name, train, info, _grouped(found, candidates[name]).groups, found.groups)
        for name in likeliest[:MOST_TESTS]
    ]
    best, tests = _chosen(tests)
    found = replace(found, tests=(*found.tests, *tests))
    if best is None:
        return found
    return _grouped(replace(found, info=replace(info, group_column=best.column)), candidates[best.column])


def with_named_time(found: Dependence, table: Table, column: str, *, was_found: bool = False) -> Dependence:
    """A column that an earlier run found is read as it was then."""
    if was_found and len(orders := likely_orders(table, column)) == 1 and orders[0].max() > 1:
        return _timed(found, column, orders[0])
    return _timed(found, column, time_order(table, column))


def with_found_time(found: Dependence, table: Table, train: Split) -> Dependence:
    if len(train) < LEAST_ROWS:
        return found
    columns = [name for name in _spare(table, found.info) if _is_of_dates(table, name)][:MOST_TESTS]
    orders = {name: likely_orders(table, name) for name in columns}
    strata, tests = kind_of(found.info).strata(train.known_labels), []
    for column, order in ((name, each) for name in columns for each in orders[name]):
        times = _first_of_group(order, found.groups)
        # Where each class was gathered in its own time, the latest rows are no picture of what is to come.
        latest = strata[times >= np.quantile(times, 0.8)]
        if (np.ptp(latest) > 0 or np.ptp(strata) == 0) and np.ptp(times) > 0:
            tests.append(time_test(column, train, found.info, times, found.groups))
    best, tests = _chosen(tests)
    found = replace(found, tests=(*found.tests, *tests))
    if best is None or best.column is None:
        return found
    first, *others = orders[best.column]
    return with_named_time(found, table, best.column) if others else _timed(found, best.column, first)


def _timed(found: Dependence, column: str, times: Array) -> Dependence:
    return replace(found, info=replace(found.info, time_column=column), times=_first_of_group(times, found.groups))


def _first_of_group(times: Array, groups: Array) -> Array:
    firsts = np.full(groups.max() + 1, times.max())
    np.minimum.at(firsts, groups, times)
    return firsts[groups]


def with_group_keys(found: Dependence, splits: Mapping[str, Split]) -> Mapping[str, Split]:
    if found.keys is None:
        return splits
    keys = iter(found.keys)
    return {name: replace(split, group_keys=list(islice(keys, len(split)))) for name, split in splits.items()}


def with_overlaps(found: Dependence, splits: Mapping[str, Split]) -> dict[str, Split]:
    """The splits with their groups, and each later one with the rows that overlap an earlier one. No label of dev or
    test takes part."""
    train = replace(splits["train"], groups=found.groups)
    if len(splits) == 1:
        return {"train": train}
    strata = kind_of(found.info).strata(train.known_labels)
    ties = [repeats_in(Split.joined(_bare(splits)), strata, by_labels=False)]
    if found.keys is not None:
        ties.append(identifiers.as_groups(found.keys))
    overlapping = [with_same_features(ties[0], splits.values(), found.info), *ties[1:]]
    marked, start = {"train": train}, len(train)
    for name, split in list(splits.items())[1:]:
        own = [tie[start : start + len(split)] for tie in ties]
        overlaps = np.any([np.isin(tie[start : start + len(split)], tie[:start]) for tie in overlapping], axis=0)
        marked[name] = replace(split, groups=merged(own[-1], own[0]), overlaps=overlaps if overlaps.any() else None)
        start += len(split)
    return marked


def _grouped(found: Dependence, keys: list[str]) -> Dependence:
    return replace(found, keys=keys, groups=merged(identifiers.as_groups(keys[: len(found.groups)]), found.groups))


def _chosen(tests: list[SplitTest]) -> tuple[SplitTest | None, list[SplitTest]]:
    """A column comes before the signatures, which it explains."""
    flattering = [test for test in tests if test.flatters]
    best = max(
        flattering, key=lambda test: (test.column is not None, abs(test.random_score - test.score)), default=None
    )
    return best, [replace(test, is_used=test is best) for test in tests]


def _spare(table: Table, info: TaskInfo) -> list[str]:
    return [name for name in table.columns if name not in info.used or name in info.feature_columns]


def _is_of_dates(table: Table, name: str) -> bool:
    cells = table.column(name)
    return may_hold_dates(name, cells[:: max(1, len(cells) // 200)]) and len(set(cells)) > 2


def _cells(tables: Mapping[str, Table], name: str) -> list[str]:
    return [
        cell for table in tables.values() for cell in (table.column(name) if table.find(name) else [""] * len(table))
    ]


def _bare(splits: Mapping[str, Split]) -> list[Split]:
    return [replace(split, carried={}) for split in splits.values()]
