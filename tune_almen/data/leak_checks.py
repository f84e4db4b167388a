"""The checks of a user's rows, in the order in which they run, and the record of what they find."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from almen_runtime.arrays import numbered
from almen_runtime.rows.roles import AUTO
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table
from search_spaces.schema import Data
from tune_almen.data.ancestry import Ancestry
from tune_almen.data.splitting import default_dev_share, longest_chain
from tune_almen.data_checks import DataChecks
from tune_almen.kinds import kind_of
from tune_almen.leaks import dependence as ties
from tune_almen.leaks.dependence import Dependence
from tune_almen.leaks.label_in_text import check_no_label_in_text
from tune_almen.task import Task

LEAST_FRESH_ROWS = 20
"""A given dev split is replaced if fewer of its rows than this, and under half, are free of overlap."""
EXAMPLES = 5
MOST_CATEGORIES, MOST_CATEGORY_COLUMNS = 12, 8


def checked_rows(
    info: TaskInfo, tables: Mapping[str, Table], splits: Mapping[str, Split], data: Data, ancestry: Ancestry | None
) -> tuple[dict[str, Split], Dependence]:
    """The splits with their groups and overlaps. A dev split that overlaps train too much is left out."""
    train = splits["train"]
    if not data.allow_label_in_text:
        check_no_label_in_text(tables["train"], train, info)
    dev_rows = round((data.dev_share or default_dev_share(len(train))) * len(train))
    found = ties.among_repeats(train, info, longest_chain(dev_rows))
    once_found = ancestry.record.found_columns if ancestry else {}
    if info.group_column is not None:
        found = ties.with_named_groups(found, splits, was_found=once_found.get("group") == info.group_column)
    elif data.group is None:
        found = ties.with_found_groups(found, tables, splits, among_features=data.features == AUTO)
    marked = ties.with_overlaps(found, ties.with_group_keys(found, splits))
    if ancestry is not None:
        marked = ancestry.marked(marked, info)
    if "dev" in marked and is_spent(marked["dev"], info):
        del marked["dev"]
    if "dev" in marked:
        found = replace(found, info=replace(found.info, time_column=None))
    elif info.time_column is not None:
        was_found = once_found.get("time") == info.time_column
        found = ties.with_named_time(found, tables["train"], info.time_column, was_found=was_found)
    elif data.time is None:
        found = ties.with_found_time(found, tables["train"], train)
    columns = _category_columns(tables["train"], found.info)
    for name, split in marked.items():
        categories = {each: tables[name].column(each) for each in columns if tables[name].find(each)}
        marked[name] = replace(split, categories=categories)
    return marked, found


def is_spent(dev: Split, info: TaskInfo) -> bool:
    if dev.overlaps is None:
        return False
    fresh = dev.known_labels[dev.fresh_rows]
    has_one_class = kind_of(info).has_classes and len(np.unique(fresh)) < 2
    return len(fresh) < max(2, min(LEAST_FRESH_ROWS, len(dev) / 2)) or has_one_class


def _category_columns(table: Table, info: TaskInfo) -> list[str]:
    spare = (name for name in table.columns if name not in info.used or name in info.feature_columns)
    return [name for name in spare if 1 < len(set(table.column(name))) <= MOST_CATEGORIES][:MOST_CATEGORY_COLUMNS]


def data_checks(task: Task, found: Dependence, table: Table, given: Mapping[str, Split]) -> DataChecks:
    """`given` has the splits as they were read, and `table` is that of train."""
    train, sizes = given["train"], np.bincount(found.repeats)
    largest = [each for each in np.argsort(-sizes, kind="stable")[:EXAMPLES] if sizes[each] > 1]
    conflicts = _conflicts(train, task.info)
    dev_from = None
    if found.times is not None and task.folds is None:
        in_dev = np.flatnonzero(np.isin(train.ids, task.dev.ids))
        dev_from = table.column(str(task.info.time_column))[in_dev[found.times[in_dev].argmin()]].strip()
    return DataChecks(
        rows=len(train),
        repeats=len(train) - len(sizes),
        repeated_ids=[[train.ids[row] for row in np.flatnonzero(found.repeats == each)[:3]] for each in largest],
        conflicts=len(conflicts),
        conflicting_ids=conflicts[:EXAMPLES],
        groups=None if found.keys is None else len(set(found.keys[: len(train)]) - {""}),
        tests=list(found.tests),
        overlaps={
            name: int(each.overlaps.sum())
            for name, each in task.splits.items()
            if name != "train" and len(each.fresh_rows) < len(each) and each.overlaps is not None
        },
        dev_replaced="dev" in given and task.dev_is_held_out,
        dev_from=dev_from,
    )


def _conflicts(train: Split, info: TaskInfo) -> list[list[str]]:
    """The ids of a text's first row, and of each later one with another label. Options may come in any order."""
    texts = numbered(train.row_keys)
    firsts = np.unique(texts, return_index=True)[1][texts]
    later = np.flatnonzero(firsts != np.arange(len(train)))

    def labels(rows: np.ndarray) -> list[object]:
        if train.choices is not None:
            return [train.choices[row][train.known_labels[row]].casefold() for row in rows]
        return kind_of(info).label_values(info, train.known_labels[rows])

    pairs = zip(later, labels(firsts[later]), labels(later), strict=True)
    return [[train.ids[firsts[row]], train.ids[row]] for row, first, own in pairs if first != own]
