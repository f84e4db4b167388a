"""Files of right labels, for members that come without a run."""

from collections.abc import Sequence

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.rows.cells import check_ids
from almen_runtime.rows.matching import id_column
from almen_runtime.rows.roles import Roles
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, label_key, read_table
from almen_runtime.tables.names import LABEL_TIERS, bare
from almen_runtime.tables.table import label_name, listed, quoted
from ensemble.members.external_files import ExternalFiles
from ensemble.members.pool import Rows
from search_spaces.schema import Data
from tune_almen.kinds import kind_for, kind_of
from tune_almen.labels.scheme import Labelled, LabelScheme
from tune_almen.labels.spans import holds_spans
from tune_almen.labels.tags import holds_tags

GOLD_NAMES = (*(name for tier in LABEL_TIERS for name in tier), "ytrue", "true", "truelabel", "actual")


def read_labels(files: ExternalFiles, split: str, task: TaskInfo | None, notify: Notify) -> tuple[TaskInfo, Rows]:
    """The right labels of a split. Without a task, they imply one, whose metric is left open."""
    source = files.dev_labels if split == "dev" else files.test_labels
    if source is None:
        raise InputError("Members from other tools need the right answers. Give them with --dev-labels FILE.")
    table = read_table(source, header=None, **files.text_format)
    labelled, ids = _find_labels(table, files.label_column, task.id_column if task else None, notify)
    columns, data = Roles(label_column=labelled.column), Data()
    kind = kind_of(task) if task else kind_for(table, columns, files.kind, notify)
    if holds_spans(labelled.cells) or holds_tags(labelled.cells) or kind.readout.reads_tokens:
        raise InputError("Tags are lined up by the words of a run's rows. Name a run, in place of --dev-labels.")
    if not kind.has_classes and not kind.has_options:
        labelled = Labelled(kind.with_plain_labels(table, columns, data, labelled), labelled.column)
    if task is None:
        own = files.classes or kind.label_scheme({"train": labelled}, columns, 0, None).names
        classes = tuple(map(str, own))
        if files.classes is not None and not 2 <= len(files.classes) == len(set(map(label_key, classes))):
            raise InputError(f"--classes lists {listed(classes)}. List two or more, each once.")
        task = TaskInfo("outside", kind.name, classes, "")
    is_one_of = kind.has_classes or kind.has_options
    scheme = _GoldLabels(task.labels, "class") if is_one_of else kind.fixed_scheme_of(task.labels)
    labels = None if split == "test" and scheme.is_withheld(labelled) else scheme.read(labelled)
    return task, Rows(ids, labels, table.name)


class _GoldLabels(LabelScheme):
    def fault(self, labelled: Labelled, row: int) -> str:
        return (
            f" has the label {quoted(labelled.cells[row])}, which is none of {listed(self.names)}. "
            "Correct it, or if dev lacks a class, list all with --classes"
        )


def _find_labels(table: Table, column: str | None, known_id: str | None, notify: Notify) -> tuple[Labelled, list[str]]:
    ids_at = find_id_column(table, known_id, None)
    free = [name for name in table.columns if name != ids_at and not is_saved_index(table, name)]
    if column is not None:
        column = table.require(column, "Check --label.")
    elif (column := free[0] if len(free) == 1 else first_named(table, GOLD_NAMES, free)) is None:
        raise InputError(
            f"Can't tell which column of {table.name} holds the labels. Its columns are {listed(table.columns)}. "
            "Name it with --label."
        )
    if ids_at is None or ids_at == column:
        ids, by = [str(row) for row in range(len(table))], "rows are numbered from 0"
    else:
        ids, by = [cell.strip() for cell in table.column(ids_at)], f"ids in column {ids_at}"
    check_ids(table, ids, "Give each row its own id.")
    for note in table.notes:
        notify(note)
    notify(f"{table.name}{'' if table.has_header else ' (no header)'}: {len(ids):,} labels in column {column}, {by}.")
    return Labelled(table, column), ids


def first_named(table: Table, names: Sequence[str], among: list[str]) -> str | None:
    by_name = {bare(column): column for column in among} if table.has_header else {}
    return next((by_name[name] for name in names if name in by_name), None)


def is_saved_index(table: Table, column: str) -> bool:
    """pandas writes its row numbers first, unless it is told not to."""
    is_first = table.has_header and column == table.columns[0] and len(table) > 2
    return is_first and table.column(column) == [str(row) for row in range(len(table))]


def find_id_column(table: Table, known: str | None, expected: list[str] | None) -> str | None:
    """The column named so, or holding the ids expected, or else the first, unless it holds scores, labels or prose."""
    if len(table.columns) == 1:
        return None
    if table.has_header and (named := (known and table.find(known)) or id_column(table)):
        return named
    candidates = table.columns[1::-1] if is_saved_index(table, table.columns[0]) else table.columns[:1]
    if expected is not None:
        wanted = set(map(label_name, expected))
        for name in [*candidates, *table.columns]:
            if set(map(label_name, table.column(name))) == wanted:
                return name
        # Row numbers that pandas or a GLUE script wrote, and that are not the ids, only give the order.
        if bare(table.columns[0]) in ("unnamed0", "index") and is_saved_index(table, table.columns[0]):
            candidates = candidates[:1] if len(table.columns) > 2 else []
    for name in candidates:
        cells = set(map(label_name, table.column(name)))
        has_fractions = any(cell.lstrip("-").replace(",", ".").partition(".")[2][:1].isdigit() for cell in cells)
        is_numeric = all(cell[:1] in "-.0123456789" for cell in cells)
        is_prose = 2 * sum(" " in cell for cell in cells) > len(cells)
        if 2 * len(cells) > len(table) and not (has_fractions and is_numeric) and not is_prose:
            return name
    return None
