"""Classification: a text or a pair has one of several classes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from almen_runtime import limits
from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.rows.roles import Roles
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, is_number, label_key, label_name, listed, quoted
from almen_runtime.wording import counted
from tune_almen.kinds.base import SMALL_DEV, TaskKind, with_counts
from tune_almen.labels.scheme import Labelled, LabelScheme, check_filled
from tune_almen.labels.shares import with_largest_shares
from tune_almen.labels.spellings import merges_note, respellings
from tune_almen.labels.unlabelled import marks_among_classes, with_single_labels
from tune_almen.metrics import metric_named
from tune_almen.task import Task
from tune_almen.training.recipe import Head

if TYPE_CHECKING:
    from search_spaces.schema import Data

POSITIVE_NAMES = ("true", "yes", "y", "positive", "pos")
SMALL_CLASS = 10


class Classification(TaskKind):
    name = title = "classification"
    has_classes = True

    def fits(self, train: Table, roles: Roles) -> bool:
        return True

    def with_plain_labels(self, table: Table, roles: Roles, data: "Data", train: Labelled) -> Table:
        column = str(roles.label_column)
        if not set(data.keep_labels) & set(train.cells):
            table = with_largest_shares(table, column, train.cells)
        table, in_train = with_single_labels(table, column), with_single_labels(train.table, train.column)
        cells = table.column(column)
        if merged := respellings(cells, Counter(in_train.column(train.column)), data.keep_labels, data.drop_labels):
            table = table.with_column(column, [merged.get(cell, cell) for cell in cells])
            table = table.noting(merges_note(table.name, merged))
        return table

    def missing_marks(self, cells: Iterable[str]) -> set[str]:
        return marks_among_classes(cells)

    def label_scheme(self, labelled: Mapping[str, Labelled], roles: Roles, width: int, base: int | None) -> LabelScheme:
        if base is not None:
            raise InputError("--label-base is for multiple choice. Name the options with --choices, or leave it out.")
        return class_scheme(labelled["train"])

    def with_metric(self, info: TaskInfo, labels: Array, metric: str | None, positive: str | None) -> TaskInfo:
        counts = np.bincount(labels, minlength=len(info.labels))
        index = _positive_class(info, counts, positive)
        metric = metric_named(metric or info.metric or _suitable_metric(counts, index, positive is not None)).name
        if metric == "f1" and index is None:
            raise InputError(f"The metric f1 needs two classes, and this task has {len(counts)} classes. Use macro-f1.")
        return replace(info, metric=metric, positive=index)

    def check_labels(self, split: str, cells: Labelled, labels: Array, info: TaskInfo) -> Iterator[str]:
        table = cells.table
        if labels.min() == labels.max():
            raise InputError(
                f"{table.name} has a single class: every row from {table.place(0)} on has "
                f"{info.labels[labels[0]]!r}, so it can't tell good models from bad. Add rows of another class."
            )
        if split == "train" and (rows := np.flatnonzero(np.bincount(labels)[labels] == 1).tolist()):
            first, *others = self.label_values(info, labels[rows])
            more = f" The same goes for {listed(others, 5)}." if others else ""
            where = table.where(rows[0])
            yield f"Warning: {where} is the only row of the class {quoted(first)}, so check its spelling.{more}"

    def diagnostics(self, task: Task) -> Iterator[str]:
        info, train = task.info, task.train
        in_train, in_dev = (np.bincount(each.known_labels, minlength=len(info.labels)) for each in (train, task.dev))
        yield f"Classes in train: {with_counts(info.labels, in_train)}."
        first: dict[str, int] = {}
        labels, keys = train.known_labels.tolist(), train.row_keys
        if rows := [row for row, key in enumerate(keys) if labels[first.setdefault(key, row)] != labels[row]]:
            ids = listed([train.ids[first[keys[rows[0]]]], train.ids[rows[0]]])
            yield f"Warning: train repeats a text with another label in {counted(len(rows), 'row')} (first: ids {ids})."
        rare = [label for label, count in zip(info.labels, in_dev, strict=True) if count < SMALL_CLASS]
        if rare and len(task.dev) >= SMALL_DEV and info.metric not in ("accuracy", "log-loss"):
            yield (
                f"Warning: dev has under {SMALL_CLASS} rows of {listed(rare, 5)}, too few to choose on. "
                "Use more dev rows (--dev, --dev-share, --max-eval)."
            )

    def head(self, info: TaskInfo) -> Head:
        return Head(len(info.labels), info.labels, "single_label_classification")


def _suitable_metric(counts: Array, positive: int | None, is_named: bool) -> str:
    """Accuracy, unless a class has under half the rows of another, so that ignoring it would score well."""
    if 2 * counts.min() >= counts.max():
        return "accuracy"
    if positive is not None and (is_named or counts[positive] == counts.min()):
        return "f1"
    return "macro-f1"


def _positive_class(info: TaskInfo, counts: Array, named: str | None) -> int | None:
    """The named class; else the task's own; else the one that reads as "yes"; else the rarer."""
    keys = [label_key(label) for label in info.labels]
    if named is not None:
        if len(keys) != 2:
            raise InputError(f"--positive needs a task with two classes, and this one has {len(keys)}. Leave it out.")
        named = respellings([named], Counter(), info.labels).get(named, named)
        if label_key(named) not in keys:
            raise InputError(f"--positive names {named!r}, but the classes are {listed(info.labels)}.")
        return keys.index(label_key(named))
    if len(keys) != 2 or info.positive is not None:
        return info.positive
    if keys in (["0", "1"], ["-1", "1"]):
        return 1
    return next((index for index, key in enumerate(keys) if key in POSITIVE_NAMES), int(counts[1] <= counts[0]))


def class_scheme(train: Labelled) -> LabelScheme:
    """The classes of train, each in its commonest spelling: numbers by size, other names by the alphabet."""
    check_filled(train)
    table, spellings = train.table, Counter(train.cells)
    by_key: dict[str, str] = {}
    for cell, _ in spellings.most_common():
        by_key.setdefault(label_key(cell), label_name(cell))
        if len(by_key) > limits.CLASSES:
            raise InputError(
                f"The column {train.column!r} of {table.name} has more than {limits.CLASSES:,} classes, which is the "
                "limit. Check --label, or merge classes."
            )
    if len(by_key) == 1:
        raise InputError(
            f"{table.name} has a single class: every row from {table.place(0)} to {table.place(len(table) - 1)} has "
            f"{listed(list(by_key.values()))} in the column {train.column!r}. Add rows of another class, "
            "or check --label."
        )
    if len(table) >= 20 and len(by_key) > 0.8 * len(table):
        raise InputError(
            f"The column {train.column!r} of {table.name} has {len(by_key):,} different values in {len(table):,} rows, "
            "so they are no classes. Check --label. If the labels are the texts of options, give --choices, and if "
            "they are amounts, --kind regression."
        )
    keys = sorted(by_key)
    words = [key for key in keys if not (is_number(key) and key[-1].isdigit())]
    if len(keys) - len(words) >= 2:
        _check_strays(train, words, spellings)
    if not words:
        keys.sort(key=lambda key: float(key.replace(",", ".")))
    return LabelScheme(tuple(by_key[key] for key in keys), "class")


def _check_strays(train: Labelled, words: Sequence[str], spellings: Counter[str]) -> None:
    """Among classes that are numbers, a word that stands once, NaN or a spreadsheet's error marks a missing label."""
    counts: Counter[str] = Counter()
    for cell, count in spellings.items():
        counts[label_key(cell)] += count
    strays = {word for word in words if counts[word] == 1 or word == "nan" or word.startswith("#")}
    if cell := next((cell for cell in spellings if label_key(cell) in strays), ""):
        raise InputError(
            f"{train.table.where(train.cells.index(cell))}: the label {quoted(cell)} is no number, as the other "
            "classes are. Correct it, or remove the row, or give the label to --drop-labels."
        )
