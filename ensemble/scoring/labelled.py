"""Reading new labelled rows of a task whose labels are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from almen_runtime.arrays import Array
from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.paths import Place, user_path
from almen_runtime.prediction.inputs import input_rows
from almen_runtime.prediction.reading import Reading
from almen_runtime.rows.matching import match_columns
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, label_key, listed, quoted
from almen_runtime.tables.folders import with_labels
from almen_runtime.tables.names import LABEL_TIERS, LIST_LABELS, bare
from almen_runtime.tables.nested import with_paths
from almen_runtime.wording import counted
from tune_almen.data.label_column import labelled_tables
from tune_almen.data.label_settings import for_new_rows
from tune_almen.data.sources import local_source
from tune_almen.kinds import kind_of
from tune_almen.labels.annotation_tools import plain_table
from tune_almen.labels.scheme import Labelled
from tune_almen.labels.shares import with_indicators_listed
from tune_almen.labels.suggested import as_filled_in, has_unread_header

_NAMED_LABELS = 20
"""So many unknown labels fit a warning of a few lines."""


@dataclass(frozen=True, eq=False)
class LabelledRows:
    table: Table
    rows: Split
    task: TaskInfo
    """The ensemble's, with the unknown labels among its own. The labels of `rows` are of this one."""
    unknown: dict[str, int]
    """How often each label stands that the ensemble lacks."""

    def take(self, rows: Array) -> "LabelledRows":
        return replace(self, table=self.table.take(rows.tolist()), rows=self.rows.take(rows))


def read_labelled(
    source: Any,
    task: TaskInfo,
    notify: Notify,
    *,
    label: str | Sequence[str] | None = None,
    labels_file: Place | None = None,
    label_separator: str | None = None,
    drop_labels: str | Sequence[str] = (),
    **options: Any,
) -> LabelledRows:
    reading, kind = Reading.of(options), kind_of(task)
    if isinstance(drop_labels, str):
        drop_labels = [drop_labels]
    named = [label] if isinstance(label, str) else list(label or ())
    table = as_filled_in(new_table(source, task, reading), [*task.used, *reading.named.used, *named])
    if labels_file is not None:
        table = with_labels(table, user_path(labels_file), reading.encoding)
        named = [table.columns[-1]]
    needed = [*task.inputs, *named]
    table = plain_table(with_paths(table, named or [task.label_column]), named[0] if len(named) == 1 else None, needed)
    roles = reading.roles_in(table, task)
    table, column = _with_one_label_column(table, task, named)
    roles, scheme = replace(roles, label_column=column), kind.scheme_of(task)

    for note in table.notes:
        notify(note)
    data = for_new_rows(task, tuple(drop_labels), label_separator)
    table = labelled_tables({"train": table}, {"train": roles}, kind, data, notify)["train"]
    # Spans are scored as given, also for models that learnt them grown to whole words.
    rows = replace(input_rows(table, roles, task), word_cuts=task.word_cuts or ())
    cells = Labelled(table, column, rows.choices or (), rows)
    if unknown := dict(scheme.unknown(cells).most_common()):
        _warn_of(unknown, cells, task, notify)
        task = replace(task, labels=scheme.names_with(list(unknown)), positive=None)
    for note in kind.label_notes(cells):
        notify(note)
    labels = kind.scheme_of(task).read(cells)
    return LabelledRows(table, replace(rows, labels=labels, word_cuts=task.word_cuts), task, unknown)


def new_table(source: Any, task: TaskInfo, reading: Reading) -> Table:
    table = reading.table(source := local_source(source), task)
    return replace(reading, header=True).table(source, task) if has_unread_header(table) else table


def _warn_of(unknown: dict[str, int], cells: Labelled, task: TaskInfo, notify: Notify) -> None:
    name = cells.table.name
    if not set(map(label_key, cells.cells)) - set(map(label_key, unknown)):
        raise InputError(
            f"No label of {name} is known to the ensemble: it has {listed(list(unknown), 5)}, and the "
            f"ensemble knows {listed(task.labels, 5)}. Write the labels as in train, or check --label."
        )
    names = ", ".join(f"{quoted(label)} ({count:,})" for label, count in list(unknown.items())[:_NAMED_LABELS])
    if len(unknown) > _NAMED_LABELS:
        names += f" and {len(unknown) - _NAMED_LABELS:,} more"
    notify(
        f"Warning: {name} has {counted(len(unknown), 'label')} that the ensemble has not learnt and can never give: "
        f"{names}. Each counts as a mistake. To score without them, name them with --drop-labels."
    )


def _with_one_label_column(table: Table, task: TaskInfo, named: list[str]) -> tuple[Table, str]:
    if len(named) == 1:
        return table, table.require(named[0], "Check --label.")
    if not named:
        if table.has_header:
            usual = (name for name in table.columns if bare(name) in (*LABEL_TIERS[0], *LIST_LABELS))
            found = table.find(task.label_column or "") or next(usual, None)
        else:
            found = match_columns(table, task.roles, task.file_columns, "Name the labels with --label.").label_column
        if found:
            return table, found
        if not all(map(table.find, task.labels)):
            raise InputError(
                f"{table.name} has no column of labels such as {task.label_column!r}. Its columns are "
                f"{listed(table.columns)}. Name it with --label, or give --labels-file."
            )
    several = [table.require(name, "Check --label.") for name in named or task.labels]
    return with_indicators_listed(table, several, "labels"), "labels"
