"""From what the user named, to a pool of members that answer the same rows."""

from dataclasses import replace

import numpy as np

from ensemble.fitting.record import LeftOut
from ensemble.members.external.label_files import read_labels, task_of_labels
from ensemble.members.external.sources import ExternalFiles, read_members
from ensemble.members.fine_tuned import read_runs
from ensemble.members.pool import MemberOutputs, Pool, Rows, line_up
from ensemble.members.screening import screened
from search_spaces.errors import InputError
from tune_almen.command import Notify
from tune_almen.data.scoring import checked_metric, default_metric, positive_class
from tune_almen.data.tables.table import listed
from tune_almen.data.task import TaskInfo
from tune_almen.store.run import Run

LEAST_DEV_ROWS = 2


def gather(runs: list[Run], outside: ExternalFiles, metric: str | None, positive: str | None, notify: Notify) -> Pool:
    if not runs and not outside.members:
        raise InputError("There is nothing to combine. Name a run, or give --dev-labels and --member.")
    members: list[MemberOutputs] = []
    left_out: list[LeftOut] = []
    if runs:
        if outside.dev_labels is not None or outside.classes is not None:
            raise InputError("A run has its own dev labels and label order. Leave out --dev-labels and --classes.")
        task = runs[0].task
        members, left_out = read_runs(runs, task)
        rows = {split: found for split in ("dev", "test") if (found := _rows_of(members, split))}
    else:
        task, dev = task_of_labels(outside.dev_labels, outside.label_column, outside.classes, notify)
        rows = {"dev": dev}
    if rows["dev"].labels is None or len(rows["dev"].ids) < LEAST_DEV_ROWS:
        raise InputError(f"An ensemble needs at least {LEAST_DEV_ROWS} labelled dev rows, and more to be of use.")
    task = _scored_by(task, rows["dev"], metric, positive)
    if not runs:
        favoured = "" if task.positive is None else f" (positive: {task.labels[task.positive]!r})"
        notify(f"The classes are {listed(task.labels)}{favoured}, and the metric is {task.metric}.")
    if outside.answers_file is not None:
        task = replace(task, answers_file=outside.answers_file)
    if outside.test_labels is not None:
        rows["test"] = read_labels(outside.test_labels, outside.label_column, task, notify)

    members += read_members(outside, task, rows, notify)
    names = [outputs.origin.name for outputs in members]
    if len(set(names)) < len(names):
        raise InputError(f"Two members are called {max(names, key=names.count)}. Give --member another name.")

    on_dev, test = line_up(members, "dev", rows["dev"], notify), None
    untested = [outputs.origin.name for outputs in members if "test" not in outputs.splits]
    if not untested:
        test_rows = rows.get("test") or _rows_of(members, "test")
        assert test_rows is not None
        test = line_up(members, "test", test_rows, notify)
    elif outside.test_labels is not None:
        raise InputError(
            f"{untested[0]} has no test logits. Give each member as NAME=DEV_FILE,TEST_FILE, or no --test-labels."
        )
    elif any("test" in outputs.splits or "test" in outputs.fingerprints for outputs in members):
        notify(f"Warning: {untested[0]} has no test logits, so there are no test scores or predictions.")
    origins = [outputs.origin for outputs in members]
    return screened(Pool(task, origins, on_dev, test, left_out), notify)


def _rows_of(members: list[MemberOutputs], split: str) -> Rows | None:
    """The rows of the first member that has labels for them, or else of the first that has them at all."""
    answering = [outputs for outputs in members if split in outputs.splits]
    if not answering:
        return None
    first = min(answering, key=lambda outputs: outputs.splits[split].labels is None)
    return Rows(first.splits[split].ids, first.splits[split].labels, first.origin.name)


def _scored_by(task: TaskInfo, dev: Rows, metric: str | None, positive: str | None) -> TaskInfo:
    assert dev.labels is not None
    counts = np.bincount(dev.labels, minlength=len(task.labels))
    task = replace(task, positive=positive_class(task, counts, positive))
    metric = metric or task.metric or default_metric(task, counts, positive is not None)
    return replace(task, metric=checked_metric(metric, task))
