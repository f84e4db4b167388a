"""What the user is told about a task: how it was read, and what may spoil its scores."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, listed, quoted
from almen_runtime.wording import counted
from tune_almen.findings import findings
from tune_almen.kinds import kind_of, metric_of
from tune_almen.kinds.base import SMALL_DEV
from tune_almen.task import Task


def describe_columns(info: TaskInfo, label_form: str, names_unused: bool) -> str:
    ids = "rows numbered from 0" if info.id_column is None else f"id {info.id_column!r}"
    unused = listed([name for name in info.file_columns if names_unused and name not in info.used])
    return f"Columns: {kind_of(info).describe_columns(info, label_form)}; {ids}{unused and f'; not used: {unused}'}."


def empty_texts(table: Table, split: Split) -> Iterator[str]:
    if split.choices is None and (rows := [row for row, texts in enumerate(split.texts) if "" in texts]):
        count = counted(len(rows), "row")
        yield f"Warning: {table.where(rows[0])} has an empty text ({count} in all). Such rows are kept."


def describe(task: Task) -> Iterator[str]:
    dev = task.dev.take(task.dev.fresh_rows)
    info, kind, metric = task.info, kind_of(task.info), metric_of(task.info)
    parts = []
    splits = {name: split for name, split in task.splits.items() if name != "dev" or task.folds is None}
    remarks = {"dev": " (held out of train)" if task.dev_is_held_out else "", "train": ""}
    if task.folds is not None:
        remarks["train"] = f" (in {task.fold_count} folds, which take turns as dev)"
    for name, split in splits.items():
        of = f" of {task.subset_of[name]:,}" if name in task.subset_of else ""
        remark = remarks.get(name, " (no labels)" if split.labels is None else "")
        parts.append(f"{len(split):,}{of} {name}{remark}")
    yield f"Rows: {', '.join(parts)}."
    right = flat_labels(dev.known_labels)
    baseline = metric.score(kind.baseline(info, task.train.known_labels, len(right)), right, info.positive)
    of = f" of the class {info.labels[info.positive]!r}" if metric.name == "f1" and info.positive is not None else ""
    yield f"Metric: {metric.title}{of}. The {kind.baseline_name} baseline scores {metric.show(baseline)} on dev."
    yield from kind.diagnostics(task)
    yield from _shared_texts(splits) if task.checks is None else findings(task.checks, info)
    if len(dev) < SMALL_DEV:
        advice = "Use more dev rows (--dev, --dev-share, --max-eval)." if task.folds is None else "Label more rows."
        yield (
            f"Warning: dev has only {counted(len(dev), 'row')}, too few to choose on: chance alone moves a score by "
            f"up to {50 / len(dev) ** 0.5:.0f} points (one standard error). {advice}"
        )


def _shared_texts(splits: Mapping[str, Split]) -> Iterator[str]:
    """For a task that is scored on all its rows, as its official protocol or its stored run has it."""
    keys = {name: split.row_keys for name, split in splits.items()}
    for earlier, later in combinations(keys, 2):
        shared = set(keys[later]).intersection(keys[earlier])
        if rows := [row for row, key in enumerate(keys[later]) if key in shared]:
            yield (
                f"Warning: {later} shares the text of {counted(len(rows), 'row')} with {earlier} (first: {later} id "
                f"{quoted(splits[later].ids[rows[0]])}), which makes the {later} score look better than it is."
            )
