"""Rows that the user says a model has seen, or that are spoken for in another way."""

from typing import Any

import numpy as np

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.prediction.inputs import input_rows
from almen_runtime.prediction.reading import Reading
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.wording import counted
from ensemble.scoring.labelled import LabelledRows, new_table
from tune_almen.data.sources import sources_in
from tune_almen.labels.suggested import as_filled_in
from tune_almen.leaks.resent_rows import as_compared
from tune_almen.leaks.seen_rows import SeenRows


def excluded_rows(exclude: Any, task: TaskInfo) -> list[SeenRows]:
    """For each source. They are read as the search read its own, and need no labels."""
    found, reading = [], Reading()
    for source in () if exclude is None else sources_in(exclude):
        table = as_filled_in(new_table(source, task, reading), task.used)
        found.append(SeenRows.of(input_rows(table, reading.roles_in(table, task), task), task))
    return found


def without_excluded(labelled: LabelledRows, exclude: Any, notify: Notify) -> LabelledRows:
    if not (known := excluded_rows(exclude, labelled.task)):
        return labelled
    is_known = SeenRows.joined(known).repeated_by(as_compared(labelled.rows, labelled.task))
    if is_known.all():
        raise InputError(f"Every row of {labelled.table.name} repeats one that --exclude names. Score on others.")
    notify(f"{labelled.table.name}: left out {counted(int(is_known.sum()), 'row')} that --exclude has too.")
    return labelled.take(np.flatnonzero(~is_known))
