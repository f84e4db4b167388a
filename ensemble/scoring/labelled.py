"""Reading new labelled rows of a task whose labels are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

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

_NAMED_LABELS = 20
"""So many unknown labels fit a warning of a few lines."""


@dataclass(frozen=True, eq=False)
class LabelledRows:
    table: Table
    rows: Split
    unknown: dict[str, int]
    """How often each label stands that the task lacks."""
    left_out: int
    """The rows that had no other label."""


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
    table, named = reading.table(local_source(source), task), [label] if isinstance(label, str) else list(label or ())
    if labels_file is not None:
        table = with_labels(table, user_path(labels_file), reading.encoding)
        named = [table.columns[-1]]
    needed = [*task.inputs, *named]
    table = plain_table(with_paths(table, named or [task.label_column]), named[0] if len(named) == 1 else None, needed)
    roles = reading.roles_in(table, task)
    table, column = _with_one_label_column(table, task, named)
    roles, scheme = replace(roles, label_column=column), kind.scheme_of(task)

    def read(dropped: Sequence[str], notify: Notify) -> Labelled:
        data = for_new_rows(task, tuple(dropped), label_separator)
        own = labelled_tables({"train": table}, {"train": roles}, kind, data, notify)["train"]
        # Spans are scored as given, also for models that learnt them grown to whole words.
        rows = replace(input_rows(own, roles, task), word_cuts=task.word_cuts or ())
        return Labelled(own, column, rows.choices or (), rows)

    for note in table.notes:
        notify(note)
    whole = cells = read(drop_labels, notify)
    if unknown := dict(scheme.unknown(whole).most_common()):
        if not set(map(label_key, whole.cells)) - set(map(label_key, unknown)):
            raise InputError(
                f"No label of {table.name} is known to the ensemble: it has {listed(list(unknown), 5)}, and the "
                f"ensemble knows {listed(task.labels, 5)}. Write the labels as in train, or check --label."
            )
        cells = read([*drop_labels, *unknown], lambda _: None)
        names = ", ".join(f"{quoted(name)} ({count:,})" for name, count in list(unknown.items())[:_NAMED_LABELS])
        if len(unknown) > _NAMED_LABELS:
            names += f" and {len(unknown) - _NAMED_LABELS:,} more"
        effect = "The scores leave out those rows."
        if len(cells.table) == len(whole.table):
            effect = "They are taken off their rows, so an answer in their place counts as wrong."
        notify(
            f"Warning: {table.name} has {counted(len(unknown), 'label')} that the ensemble has not learnt and can "
            f"never give: {names}. {effect}"
        )
    assert cells.rows is not None
    for note in kind.label_notes(cells):
        notify(note)
    rows = replace(cells.rows, labels=scheme.read(cells), word_cuts=task.word_cuts)
    left_out = len(whole.table) - len(cells.table)
    return LabelledRows(cells.table if left_out else whole.table, rows, unknown, left_out)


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
