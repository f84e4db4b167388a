"""The file of suggestions. Its columns have train's names, so that it can be given as a further train file."""

from pathlib import Path

from almen_runtime.answers.calibrations import Answers
from almen_runtime.answers.forms import Columns
from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.files.safe_paths import check_output
from almen_runtime.prediction.destination import check_destination
from almen_runtime.prediction.writers import WRITERS
from almen_runtime.rows.roles import OPTION, Roles
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, is_blank, read_table, text_key
from ensemble.kinds import ensemble_kind
from tune_almen.labels.suggested import DOUBT, GUESS


def sheet_columns(task: TaskInfo, table: Table, roles: Roles, rows: Split, answers: Answers, doubts: Array) -> Columns:
    """Those of the input, then the guess and the empty label. `roles` are the table's."""
    predicted = ensemble_kind(task).columns(task, rows.ids, answers, rows)
    ours = _named_as_in_train(task, table, roles, rows)
    ours[GUESS] = predicted["tags" if "tags" in predicted else "prediction"]
    ours[DOUBT] = doubts.round(3).tolist()
    ours[str(task.label_column)] = [""] * len(table)
    columns: Columns = {}
    for column, cells in zip(table.columns, table.cells, strict=True):
        if column not in ((GUESS, DOUBT) if table.has_header else roles.used):
            name = column if table.has_header else f"column_{column}"
            while text_key(name) in map(text_key, (*ours, *columns)):
                name = f"input_{name}"
            columns[name] = cells
    return columns | ours


def _named_as_in_train(task: TaskInfo, table: Table, roles: Roles, rows: Split) -> Columns:
    """The columns that the table has under other names, or without any."""
    named: Columns = {}
    for role, columns in roles.by_role.items():
        wanted = task.by_role[role] or (role.name,)
        if not columns or (table.has_header and list(columns) == list(map(table.find, wanted[: len(columns)]))):
            continue
        if role is OPTION and rows.choices is not None:
            options = rows.choices
            apart: Columns = {name: ["".join(own[at : at + 1]) for own in options] for at, name in enumerate(wanted)}
            named |= apart if len(wanted) > 1 else {wanted[0]: list(map(list, options))}
        elif task.by_role[role] or not table.has_header:
            named.update(zip(wanted, map(table.column, columns), strict=False))
    return named


def without_blank_inputs(columns: Columns, task: TaskInfo) -> Columns:
    """The input's own label column gives way to the new one, unless something stands in it."""
    name = text_key(f"input_{task.label_column}")
    return {key: cells for key, cells in columns.items() if text_key(key) != name or not is_blank(list(cells))}


def check_sheet_destination(path: Path, inputs: list[Path], task: TaskInfo) -> None:
    """Earlier suggestions are replaced only if nobody has begun to label them."""
    check_output(path, inputs)
    try:
        earlier = read_table(path) if path.is_file() and path.suffix.lower() in WRITERS else None
    except InputError:
        earlier = None
    if earlier is None or GUESS not in earlier.columns:
        check_destination(path, inputs, any_format=False)
    elif earlier.columns[-1] != task.label_column or not is_blank(earlier.cells[-1]):
        raise InputError(f"--out {path} would overwrite labels that were filled in. Give it another name.")
