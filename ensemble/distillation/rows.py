"""The rows of a distillation: the teacher's own task, read again, and the user's unlabelled text."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.paths import user_path
from almen_runtime.prediction.inputs import input_rows, read_inputs
from almen_runtime.prediction.reading import Reading
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables.folders import read_lines, suffix_of
from almen_runtime.text.words import joined_tokens, word_spans
from almen_runtime.wording import counted
from tune_almen.data.sources import local_source
from tune_almen.data.splitting import default_dev_share, hold_out
from tune_almen.data.stored_rows import task_read_again
from tune_almen.kinds import kind_of
from tune_almen.store.run import Run
from tune_almen.task import Task


def teachers_task(run: Run, info: TaskInfo, given: dict[str, Any], notify: Notify) -> Task:
    """A run keeps no train rows, so they are read as its search read them. `given` stands in for its train or dev."""
    mend = "Give the rows that it was searched on with --train, and with --dev if the search had that."
    try:
        task = task_read_again(run, {name: source for name, source in given.items() if source is not None})
    except InputError as error:
        raise InputError(f"{error} {mend}") from None
    if task.info.labels != info.labels:
        raise InputError(f"The train rows are no longer those that {run.folder} learnt from. {mend}")
    if run.folds == 1:
        train, dev = task.train, run.split("dev") or task.dev
    else:
        train, dev = _held_out(task)
        notify(
            f"The teacher has folds, and a student is one model, so {len(dev):,} train rows are held out as its dev."
        )
    # Dev counts as given, so that nothing is refitted on it: a refit would learn without the soft labels.
    return Task(info, train, dev, run.split("test"), task.subset_of, checks=run.checks)


def _held_out(task: Task) -> tuple[Split, Split]:
    """Train and dev. Folds that follow the time end with the latest rows."""
    if task.info.time_column is not None:
        is_last = task.folds == task.fold_count - 1
        return task.train.take(np.flatnonzero(~is_last)), task.train.take(np.flatnonzero(is_last))
    kind, share = kind_of(task.info), default_dev_share(len(task.train))
    return hold_out(
        task.train, share, 0, "train", keep_classes=kind.has_classes or kind.has_rare_labels, strata=kind.strata
    )


def unlabelled_rows(source: Any, task: Task, reading: dict[str, Any], notify: Notify) -> Split:
    """Less those that a labelled split has: a student must not learn the teacher's answers to dev or test."""
    info = task.info
    try:
        table, rows = read_inputs(local_source(source), info, **reading)
    except InputError:
        is_plain = isinstance(source, str | Path) and suffix_of(path := user_path(source)) == ".txt" and path.is_file()
        if not is_plain or len(info.inputs) > 1:
            raise
        table = read_lines(str(source), path, reading.get("encoding")).noting(
            f"Each line of {source} is read as one text."
        )
        rows = input_rows(table, Reading.of({"text": "text"}).roles_in(table, info), info)
    for note in table.notes:
        notify(note)
    if task.train.is_tokenized and not rows.is_tokenized:
        tokens = ([text[start:stop] for start, stop in word_spans(text, False).tolist()] for (text,) in rows.texts)
        rows = replace(rows, texts=[(joined_tokens(each),) for each in tokens])
    seen, kept = {"", *(key for split in task.splits.values() for key in split.row_keys)}, []
    for row, key in enumerate(rows.row_keys):
        if rows.repeat_keys[row].strip() and key not in seen:
            kept.append(row)
        seen.add(key)
    if len(kept) < len(rows):
        notify(
            f"{table.name}: left out {counted(len(rows) - len(kept), 'row')} as empty, repeated, "
            "or already in train, dev or test."
        )
    ids = [f"unlabelled {row}" for row in kept]
    return replace(rows.take(np.array(kept, int)), ids=ids, is_tokenized=task.train.is_tokenized)
