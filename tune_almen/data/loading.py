"""Loading a task to train on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from search_spaces.errors import InputError
from search_spaces.schema import Data
from tune_almen.command import Notify, say
from tune_almen.data import diagnostics
from tune_almen.data.builtin.tasks import TASKS, BuiltIn
from tune_almen.data.columns import infer_columns
from tune_almen.data.labels import Labelled, LabelScheme, choice_scheme, class_scheme
from tune_almen.data.rows import Columns, check_ids, match_columns, read_rows
from tune_almen.data.scoring import checked_metric, default_metric, positive_class
from tune_almen.data.sources import read_sources
from tune_almen.data.splitting import default_dev_share, hold_out, subset
from tune_almen.data.tables import Table
from tune_almen.data.task import Split, Task, TaskInfo
from tune_almen.metrics import metric_named


def load_task(
    task: str | None,
    data: Data,
    metric: str | None = None,
    *,
    tables: Mapping[str, Any] | None = None,
    notify: Notify = say,
) -> Task:
    """Read and check a built-in task, or the user's own (`task` None). `tables` stand in for the files of `data`."""
    if metric is not None:
        metric_named(metric)  # Before a long read or a download.
    in_memory = {split: table for split, table in (tables or {}).items() if table is not None}
    if task is None:
        if data.folder is not None:
            raise InputError("--data names the folder of a built-in task. Add --task, or give your files with --train.")
        known, read = None, read_sources(data, in_memory, notify)
    else:
        built_in = _built_in(task, data, in_memory)
        known, read = built_in.info, built_in.read(data.folder, notify)
    for table in read.values():
        for note in table.notes:
            notify(note)
    info, splits = _interpret(read, data, known, notify)
    source = read["train"].name
    del read

    assert splits["train"].labels is not None
    counts = np.bincount(splits["train"].labels, minlength=len(info.labels))
    info = replace(info, positive=positive_class(info, counts, data.positive))
    metric = metric or info.metric or default_metric(info, counts, data.positive is not None)
    info = replace(info, metric=checked_metric(metric, info))

    held_out = "dev" not in splits
    if held_out:
        share = data.dev_share or default_dev_share(len(splits["train"]))
        has_classes = info.kind == "classification"
        splits["train"], splits["dev"] = hold_out(splits["train"], share, data.seed, source, keep_classes=has_classes)
    elif data.dev_share is not None:
        notify("Warning: --dev-share has no effect, since the task has a dev split.")
    loaded = _subsets(info, splits, data)
    cut = {name: len(splits[name]) for name, split in loaded.splits.items() if len(split) < len(splits[name])}
    loaded = replace(loaded, subset_of=cut)
    for line in (*diagnostics.describe(loaded, held_out), *diagnostics.warnings(loaded)):
        notify(line)
    return loaded


def _built_in(task: str, data: Data, in_memory: Mapping[str, Any]) -> BuiltIn:
    if task not in TASKS:
        raise InputError(f"There is no task {task!r}. Use one of {', '.join(TASKS)}, or your own files with --train.")
    own = ("train", "dev", "test", "text", "choices", "label", "id", "label_base")
    flags = [f"--{key.replace('_', '-')}" for key in own if getattr(data, key) is not None or key in in_memory]
    if flags := flags + ["--no-header"] * (not data.header):
        raise InputError(
            f"The task {task} has its own files and columns, so {flags[0]} can't go with it. Leave out one of the "
            "two; --data FOLDER names a copy of the task's files."
        )
    return TASKS[task]


def _interpret(
    tables: Mapping[str, Table], data: Data, known: TaskInfo | None, notify: Notify
) -> tuple[TaskInfo, dict[str, Split]]:
    """Give the columns their jobs, and read the rows and labels. The metric is left open."""
    train = tables["train"]
    columns = infer_columns(train, data) if known is None else Columns.of(known)
    splits, labelled = {}, {}
    for name, table in tables.items():
        own = match_columns(table, columns, train.columns, "" if known else "Give all splits the same columns.")
        splits[name] = read_rows(table, own)
        check_ids(table, splits[name].ids)
        if own.label is not None or name != "test":
            label = own.label or table.require(columns.label or "", f"The {name} rows need labels.")
            labelled[name] = Labelled(table, label, splits[name].choices)
        for line in diagnostics.empty_texts(table, splits[name]):
            notify(line)

    if known is None:
        scheme = _scheme(labelled, list(splits.values()), columns, data)
        info = _custom_info(train, columns, scheme)
        notify(diagnostics.describe_columns(info, scheme.description))
    else:
        info, scheme = known, LabelScheme(known.labels, " or ".join(known.labels))
    for name, cells in labelled.items():
        if name != "test" or not scheme.is_withheld(cells):
            labels = scheme.read(cells)
            splits[name] = replace(splits[name], labels=labels)
            if name != "test" and info.kind == "classification" and labels.min() == labels.max():
                raise InputError(
                    f"{cells.table.name} has a single class: every row from {cells.table.place(0)} on has "
                    f"{info.labels[labels[0]]!r}, so it can't tell good models from bad. Add rows of another class."
                )
            if name == "train" and info.kind == "classification":
                for line in diagnostics.single_row_classes(cells.table, labels, info.labels):
                    notify(line)
    return info, splits


def _scheme(labelled: Mapping[str, Labelled], splits: Sequence[Split], columns: Columns, data: Data) -> LabelScheme:
    if not columns.choices:
        if data.label_base is not None:
            raise InputError("--label-base is for multiple choice. Name the options with --choices, or leave it out.")
        return class_scheme(labelled["train"])
    width = max(len(options) for split in splits for options in split.choices or ())
    known = [cells for name, cells in labelled.items() if name != "test"]
    return choice_scheme(known, width, columns.choices, data.label_base)


def _custom_info(train: Table, columns: Columns, scheme: LabelScheme) -> TaskInfo:
    return TaskInfo(
        name="custom",
        kind="choice" if columns.choices else "classification",
        labels=scheme.names,
        metric="",
        text_columns=columns.text,
        choice_columns=columns.choices,
        label_column=columns.label,
        id_column=columns.id,
        header=train.has_header,
        labels_are_option_texts=scheme.by_option_text,
        file_columns=tuple(train.columns),
    )


def _subsets(info: TaskInfo, splits: Mapping[str, Split], data: Data) -> Task:
    if info.kind == "classification" and data.max_train is not None and data.max_train < len(info.labels):
        raise InputError(
            f"--max-train {data.max_train} can't hold a row of each of the {len(info.labels)} classes. Raise it."
        )
    return Task(
        info,
        subset(splits["train"], data.max_train, (data.seed, 1), stratified=True),
        subset(splits["dev"], data.max_eval, (data.seed, 2), stratified=True),
        # Stratifying would let the test labels choose the test rows.
        subset(splits["test"], data.max_eval, (data.seed, 3), stratified=False) if "test" in splits else None,
    )
