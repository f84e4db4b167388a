"""What the user is told about a task: how it was read, and what may spoil its scores."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from tune_almen.data.splitting import row_keys
from tune_almen.data.tables import Table
from tune_almen.data.tables.table import listed, quoted
from tune_almen.data.task import Split, Task, TaskInfo
from tune_almen.formatting import counted
from tune_almen.metrics import metric_named, prior_logits

SMALL_DEV = 100
SMALL_CLASS = 10


def describe_columns(info: TaskInfo, label_form: str) -> str:
    if info.kind == "choice":
        context = f"context {listed(info.text_columns)}" if info.text_columns else "no context"
        parts = [context, f"options {listed(info.choice_columns)}", f"label {info.label_column!r} (by {label_form})"]
    else:
        parts = [
            f"text{' pair' * (len(info.text_columns) - 1)} {listed(info.text_columns)}",
            f"label {info.label_column!r}",
        ]
    parts.append("rows numbered from 0" if info.id_column is None else f"id {info.id_column!r}")
    used = (*info.text_columns, *info.choice_columns, info.label_column, info.id_column)
    if unused := [name for name in info.file_columns if name not in used]:
        parts.append(f"not used: {listed(unused)}")
    return f"Columns: {'; '.join(parts)}."


def describe(task: Task, held_out: bool) -> Iterator[str]:
    info, train, dev = task.info, task.train.labels, task.dev.labels
    assert train is not None and dev is not None
    parts = []
    for name, split in task.splits.items():
        of = f" of {task.subset_of[name]:,}" if name in task.subset_of else ""
        remark = " (held out of train)" if held_out and name == "dev" else " (no labels)" * (split.labels is None)
        parts.append(f"{len(split):,}{of} {name}{remark}")
    yield f"Rows: {', '.join(parts)}."
    if info.kind == "classification":
        counts = np.bincount(train, minlength=len(info.labels))
        shown = [f"{quoted(label)} {count:,}" for label, count in zip(info.labels[:12], counts, strict=False)]
        more = f" and {len(counts) - 12:,} more" if len(counts) > 12 else ""
        yield f"Classes in train: {', '.join(shown)}{more}."
    metric = metric_named(info.metric)
    baseline = metric.score(prior_logits(train, len(dev), len(info.labels)), dev, info.positive)
    of = f" of the class {info.labels[info.positive]!r}" if metric.name == "f1" and info.positive is not None else ""
    yield f"Metric: {metric.title}{of}. The majority baseline scores {metric.show(baseline)} on dev."


def empty_texts(table: Table, split: Split) -> Iterator[str]:
    if split.choices is None and (rows := [row for row, texts in enumerate(split.texts) if "" in texts]):
        count = counted(len(rows), "row")
        yield f"Warning: {table.where(rows[0])} has an empty text ({count} in all). Such rows are kept."


def single_row_classes(table: Table, labels: np.ndarray, names: tuple[str, ...]) -> Iterator[str]:
    rows = np.flatnonzero(np.bincount(labels)[labels] == 1).tolist()
    if rows:
        more = f" The same goes for {listed([names[labels[row]] for row in rows[1:]], 5)}." if rows[1:] else ""
        name = quoted(names[labels[rows[0]]])
        yield f"Warning: {table.where(rows[0])} is the only row of the class {name}, so check its spelling.{more}"


def warnings(task: Task) -> Iterator[str]:
    keys = {name: row_keys(split) for name, split in task.splits.items()}
    for earlier, later in combinations(keys, 2):
        shared = set(keys[later]).intersection(keys[earlier])
        if rows := [row for row, key in enumerate(keys[later]) if key in shared]:
            yield (
                f"Warning: {later} shares the text of {counted(len(rows), 'row')} with {earlier} (first: {later} id "
                f"{quoted(task.splits[later].ids[rows[0]])}), which flatters the {later} score."
            )
    yield from _contradictions(task, keys["train"])
    yield from _small_dev(task)


def _contradictions(task: Task, keys: list[str]) -> Iterator[str]:
    if task.info.kind == "choice" or task.train.labels is None:
        return
    first: dict[str, int] = {}
    labels = task.train.labels.tolist()
    if rows := [row for row, key in enumerate(keys) if labels[first.setdefault(key, row)] != labels[row]]:
        ids = listed([task.train.ids[first[keys[rows[0]]]], task.train.ids[rows[0]]])
        yield f"Warning: train repeats a text with another label in {counted(len(rows), 'row')} (first: ids {ids})."


def _small_dev(task: Task) -> Iterator[str]:
    info, dev = task.info, task.dev
    assert dev.labels is not None
    advice = "Use more dev rows (--dev, --dev-share, --max-eval)."
    counts = np.bincount(dev.labels, minlength=len(info.labels))
    if len(dev) < SMALL_DEV:
        yield (
            f"Warning: dev has only {counted(len(dev), 'row')}, too few to choose on: chance alone moves "
            f"accuracy by up to {50 / len(dev) ** 0.5:.0f} points (one standard error). {advice}"
        )
    elif info.kind == "classification" and info.metric not in ("accuracy", "log-loss") and counts.min() < SMALL_CLASS:
        rare = [label for label, count in zip(info.labels, counts, strict=True) if count < SMALL_CLASS]
        yield f"Warning: dev has under {SMALL_CLASS} rows of {listed(rare, 5)}, too few to choose on. {advice}"
