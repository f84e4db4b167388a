"""Loading a task to train on."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from almen_runtime.command import Notify, say
from almen_runtime.errors import InputError
from almen_runtime.rows.cells import check_ids
from almen_runtime.rows.matching import match_columns
from almen_runtime.rows.roles import AUTO, ROLES
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table
from almen_runtime.tables.names import SPLIT_NAMES
from search_spaces.schema import SETTINGS, Data
from tune_almen.data import diagnostics
from tune_almen.data.ancestry import Ancestry
from tune_almen.data.builtin.tasks import TASKS, BuiltIn
from tune_almen.data.columns import infer_roles
from tune_almen.data.dev_split import with_dev
from tune_almen.data.feature_columns import FeatureColumns
from tune_almen.data.inherited_split import with_inherited_dev
from tune_almen.data.label_column import labelled_tables
from tune_almen.data.label_settings import as_first_read, remembered
from tune_almen.data.leak_checks import checked_rows, data_checks
from tune_almen.data.number_scale import with_number_scale
from tune_almen.data.plain_tables import plain_tables
from tune_almen.data.several_files import by_split_columns, joined_splits
from tune_almen.data.sources import read_sources
from tune_almen.kinds import KINDS, kind_for, kind_named, kind_of
from tune_almen.labels.scheme import Labelled
from tune_almen.labels.unlabelled import suspect_labels
from tune_almen.metrics import metric_named
from tune_almen.task import Task

_OF_OWN_FILES = (
    *("train", "dev", "test", "train_labels", "dev_labels", "test_labels", "header", "encoding", "separator"),
    *(role.name for role in ROLES),
    *("kind", "label_base", "label_separator", "drop_labels", "keep_labels", "tag_names", "offsets"),
)
"""The settings that a built-in task has no use for."""


def load_task(
    task: str | None,
    data: Data,
    metric: str | None = None,
    *,
    tables: Mapping[str, Any] | None = None,
    default_folds: Callable[[int], int] = lambda rows: 1,
    stored: TaskInfo | None = None,
    checks_leaks: bool = True,
    ancestry: Ancestry | None = None,
    notify: Notify = say,
) -> Task:
    """Read and check a built-in task, or the user's own (`task` None). `tables` stand in for the files of `data`.

    `default_folds` is asked, with the number of train rows, if neither `data` nor the task says what dev is.
    `stored` is the task of a run that goes on, whose labels are read as they were. A run that began without the checks
    for leaks keeps its splits, and so is read without them. `ancestry` is of a run that starts from another.
    """
    if isinstance(ready := (tables or {}).get("train"), Task):  # As distillation prepares it.
        return ready
    if metric is not None:  # Before a long read or a download.
        metric_named(metric, {name: each for kind in KINDS.values() for name, each in kind.metrics.items()})
    if data.kind is not None:
        kind_named(data.kind)
    in_memory = {split: table for split, table in (tables or {}).items() if table is not None}
    if task is None:
        if data.folder is not None:
            raise InputError("--data names the folder of a built-in task. Add --task, or give your files with --train.")
        read = read_sources(data, in_memory, notify)
        if checks_leaks:
            read, data = by_split_columns(read, data)
        read, data = plain_tables(read, as_first_read(data, stored))
        known = None
    else:
        built_in = _built_in(task, data, in_memory)
        known, read = built_in.info, built_in.read(data.folder, notify)
    for table in read.values():
        for note in table.notes:
            notify(note)
    alike = stored or (ancestry.record.task if ancestry else None)
    info, read, given = _interpret(read, data, known, stored, alike, notify)
    info = (ancestry or kind_of(info)).with_metric(info, given["train"].known_labels, metric, data.positive)
    if "dev" in given and (data.dev_share is not None or data.time):
        notify(f"Warning: {'--time' if data.time else '--dev-share'} has no effect, since the task has a dev split.")
    features = FeatureColumns(read, data, stored, notify)
    info, given = features.chosen(info, given)
    if ancestry is not None:
        info = ancestry.with_features(info)
        ancestry = ancestry if data.max_train else ancestry.found_in(given["train"], info)
    splits, dependence, source = given, None, read["train"].name
    if checks_leaks and known is None:
        splits, dependence = checked_rows(info, read, given, data, ancestry)
        info, splits = features.settled(dependence.info, splits)
        source += ", which the given dev rows repeat," if given.keys() - splits.keys() else ""
    if ancestry is None:
        loaded = with_dev(info, splits, data, source, default_folds, dependence)
    else:
        suggested = np.array([place in read["train"].suggested for place in read["train"].places])
        loaded = with_inherited_dev(info, splits, data, source, dependence, ancestry, suggested, notify)
    if dependence is not None:
        checks = data_checks(loaded, dependence, read["train"], given)
        loaded = replace(loaded, checks=replace(checks, is_inherited=ancestry is not None))
    loaded = with_number_scale(features.learnt(loaded, given), data.scale, stored)
    for line in (*diagnostics.describe(loaded), *(ancestry.described(loaded) if ancestry else ())):
        notify(line)
    return loaded


def _built_in(task: str, data: Data, in_memory: Mapping[str, Any]) -> BuiltIn:
    if task not in TASKS:
        raise InputError(f"There is no task {task!r}. Use one of {', '.join(TASKS)}, or your own files with --train.")
    settings = [SETTINGS["data"][key] for key in _OF_OWN_FILES]
    if flags := [each.flag for each in settings if getattr(data, each.key) != each.default or each.key in in_memory]:
        raise InputError(
            f"The task {task} has its own files and columns, so {flags[0]} can't go with it. Leave out one of the "
            "two; --data FOLDER names a copy of the task's files."
        )
    return TASKS[task]


def _interpret(
    tables: Mapping[str, Table],
    data: Data,
    known: TaskInfo | None,
    stored: TaskInfo | None,
    alike: TaskInfo | None,
    notify: Notify,
) -> tuple[TaskInfo, dict[str, Table], dict[str, Split]]:
    """Give the columns their roles, and read the rows and labels. The tables then have just those rows.

    `alike` is the stored task, or that of the run that this one starts from. It gives the label column and the kind.
    """
    train = tables["train"]
    roles = infer_roles(train, data, alike) if known is None else known.roles
    advice = "" if known else "Give all splits the same columns."
    matched = {name: match_columns(table, roles, train.columns, advice) for name, table in tables.items()}
    for name in tables.keys() - SPLIT_NAMES:
        if matched[name].label_column is None and name.startswith("train"):
            tables[name].require(str(roles.label_column), "Give the labels the same name in all train files.")
    kind = kind_for(train, roles, data.kind, notify, alike) if known is None else kind_of(known)
    splits, labelled = {}, {}
    if not known:
        tables = joined_splits(labelled_tables(tables, matched, kind, data, notify), matched, kind, notify)
    if kind.has_classes and not known:
        for warning in suspect_labels(tables["train"], str(matched["train"].label_column), data.keep_labels):
            notify(warning)
    for name, table in tables.items():
        own = (
            matched[name] if matched[name].label_column in table.columns else replace(matched[name], label_column=None)
        )
        splits[name] = kind.readout.read_rows(table, own)
        check_ids(table, splits[name].ids)
        if own.label_column is not None or name != "test":
            label = own.label_column or table.require(roles.label_column or "", f"The {name} rows need labels.")
            labelled[name] = Labelled(table, label, splits[name].choices or (), splits[name])
        for line in diagnostics.empty_texts(table, splits[name]):
            notify(line)

    if known is None:
        cuts = stored.word_cuts if stored else kind.word_cuts(own for name, own in labelled.items() if name != "test")
        splits = {name: replace(split, word_cuts=cuts) for name, split in splits.items()}
        labelled = {name: replace(own, rows=splits[name]) for name, own in labelled.items()}
        width = max((len(options) for split in splits.values() for options in split.choices or ()), default=0)
        scheme = kind.label_scheme(labelled, roles, width, data.label_base)
        info = TaskInfo(
            name="custom",
            kind=kind.name,
            labels=scheme.names,
            metric="",
            **vars(roles),
            header=train.has_header,
            labels_are_option_texts=scheme.by_option_text,
            file_columns=tuple(train.columns),
            **remembered(data, stored),
            word_cuts=cuts,
            by_line=train.is_of_lines or kind.readout.reads_tokens,
        )
        notify(diagnostics.describe_columns(info, scheme.description, names_unused=data.features != AUTO))
    else:
        info, scheme = known, kind.fixed_scheme_of(known.labels)
    for name, cells in labelled.items():
        if name != "test" or not scheme.is_withheld(cells):
            splits[name] = replace(splits[name], labels=scheme.read(cells))
            for line in kind.label_notes(cells):
                notify(line)
        if name != "test":
            for line in kind_of(info).check_labels(name, cells, splits[name].known_labels, info):
                notify(line)
    return info, dict(tables), splits
