"""Finding the columns that hold a score for each label, and turning their cells into numbers."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.rows.cells import option_list
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, label_key

_KIND = r"log[ _]?probs?|logits?|probabilit(?:y|ies)|probas?|probs?|scores?|class|label|option|pred|pr|p"
_DECORATED = (
    re.compile(rf"(?P<kind>(?:(?:{_KIND})[ _.:=(\[-]?)+?)(?P<label>.+?)[)\]]?", re.IGNORECASE),
    re.compile(rf"(?P<kind>(?:(?:{_KIND})[ _.:=(\[-]?)+)(?P<label>.+?)[)\]]?", re.IGNORECASE),
    re.compile(rf"(?P<label>.+?)(?P<kind>[ _.-](?:{_KIND}))", re.IGNORECASE),
)
_NOT_A_NUMBER = ("na", "n/a", "#n/a", "null", "none")


def _number(cell: str) -> float:
    """Raises ValueError. A blank is minus infinity, and a decimal comma or a per cent sign is understood."""
    try:
        return float(cell)
    except ValueError:
        text = cell.strip().lower().replace("\N{MINUS SIGN}", "-").replace(",", ".")
        if not text or text in _NOT_A_NUMBER:
            return np.nan if text else -np.inf
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def _list_items(cell: str) -> list[str]:
    return re.split(r"[,\s]+", cell.strip("[] \n"))


def is_scores(cells: list[str]) -> bool:
    """Judged by most of the first cells, so that one bad cell is reported and does not hide its column."""
    filled, readable = [cell for cell in cells[:100] if cell.strip()], 0
    for cell in filled:
        with suppress(ValueError):
            _number(_list_items(cell)[0] if cell.startswith("[") else cell)
            readable += 1
    return readable > len(filled) / 2 or not filled


def numbers(table: Table, name: str) -> Array:
    return np.array([_checked(table, row, name, cell) for row, cell in enumerate(table.column(name))])


def _checked(table: Table, row: int, name: str, cell: str) -> float:
    try:
        return _number(cell)
    except ValueError:
        raise InputError(f"{table.where(row)} has {cell[:40]!r} in column {name}. Write a number there.") from None


def _named_label(column: str, task: TaskInfo) -> tuple[str, int]:
    """For "prob_spam": its kind, "prob_", and the index of the label, or -1."""
    places = {label_key(label): index for index, label in enumerate(task.labels)}
    matches = (pattern.fullmatch(column.strip().lstrip(".")) for pattern in _DECORATED)
    for kind, label in [("", column), *((match["kind"], match["label"]) for match in matches if match)]:
        if label_key(label) in places:
            return kind.lower(), places[label_key(label)]
    return "", -1


def label_named_by(column: str, task: TaskInfo) -> int:
    return _named_label(column, task)[1]


def split_at_spaces(table: Table) -> Table:
    """`numpy.savetxt` separates by spaces, which the table reader takes for text."""
    rows = [cell.split() for cell in table.cells[0]]
    if len(set(map(len, rows))) > 1 or not all(is_scores([cell]) and cell[0] != "[" for cell in rows[0]):
        return table
    cells = [list(column) for column in zip(*rows, strict=True)]
    return replace(table, columns=[str(n) for n in range(len(cells))], cells=cells)


def _ranked_scores(table: Table, columns: list[str], task: TaskInfo) -> tuple[Array, str] | None:
    """A list of scores beside a list of labels, which a zero-shot pipeline sorts anew in each row."""
    keys = list(map(label_key, task.labels))
    lists = [name for name in columns if table.column(name)[0].startswith("[")]
    naming = [name for name in lists if label_key(name) in ("labels", "classes")]
    scoring = [name for name in lists if label_key(name) in ("scores", "probabilities")]
    if not naming or not scoring:
        return None
    scores = _lists(table, scoring[0], len(keys))
    for row, cell in enumerate(table.column(naming[0])):
        order = [label_key(label) for label in option_list(cell) or ()]
        if sorted(order) != sorted(keys):
            raise InputError(f"{table.where(row)} lists other labels than {', '.join(task.labels)}. List each once.")
        scores[row] = scores[row, [order.index(key) for key in keys]]
    return scores, f"listed in column {scoring[0]} in the order of column {naming[0]}"


def score_columns(table: Table, columns: list[str], numeric: list[str], task: TaskInfo) -> tuple[Array, str] | None:
    """Rows by labels, and how the columns were matched to the labels. None if there is not one for each."""
    if ranked := _ranked_scores(table, columns, task):
        return ranked
    classes, in_order = len(task.labels), f"in the order {', '.join(task.labels)}"
    for name in numeric:
        if table.column(name)[0].startswith("["):
            return _lists(table, name, classes), f"listed in column {name} {in_order}"
    if not table.has_header:
        return (_stacked(table, numeric), in_order) if len(numeric) == classes else None

    by_label: dict[str, dict[int, str]] = {}
    by_number: dict[str, dict[int, str]] = {}
    for name in numeric:
        kind, label = _named_label(name, task)
        if label >= 0:
            by_label.setdefault(kind, {})[label] = name
        if match := re.fullmatch(r"(\D*)(\d+)\W?", name.strip()):
            by_number.setdefault(match[1].lower(), {})[int(match[2])] = name
    complete = (list(range(classes)), list(range(1, classes + 1)))
    for groups, order in ((by_label, "matched to the labels by name"), (by_number, in_order)):
        for kind, group in groups.items():
            # Of logit_0 to logit_2, two match the labels 0 and 1 by name, but the file is another task's.
            if sorted(group) in complete and len(by_number.get(kind, ())) <= classes:
                names = [group[key] for key in sorted(group)]
                return _stacked(table, names), f"({', '.join(names)}) {order}"
    return None


def _stacked(table: Table, names: list[str]) -> Array:
    return np.column_stack([numbers(table, name) for name in names])


def _lists(table: Table, name: str, classes: int) -> Array:
    rows = [_list_items(cell) for cell in table.column(name)]
    longest = max(range(len(rows)), key=lambda row: len(rows[row]))
    if len(rows[longest]) != classes:
        raise InputError(f"{table.where(longest)} lists {len(rows[longest])} scores. Give {classes}, one a label.")
    scores = np.full((len(rows), classes), -np.inf)
    for row, cells in enumerate(rows):
        scores[row, : len(cells)] = [_checked(table, row, name, cell) for cell in cells]
    return scores
