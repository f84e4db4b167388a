"""JSON and JSON Lines."""

import json
import re
from collections.abc import Sequence
from typing import Any

from .. import limits
from ..errors import InputError
from .grid import build_table
from .names import SPLIT_NAMES
from .table import Table, check_size, pick_split, text_key
from .typed import cell_text, from_columns

_VALUE_START = re.compile(r"\S")


def looks_like_json(text: str) -> bool:
    return re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', text) is not None


def read_json(name: str, text: str, header: bool | None, split: str | None = None) -> Table:
    lines, values = _documents(name, text)
    parts = _splits(values[0]) if len(values) == 1 else {}
    if parts or split is not None:
        values = [pick_split(name, parts, split)]
    if len(values) != 1:
        return _from_rows(name, values, lines, "line", header)
    rows = _as_rows(name, values[0]) if isinstance(values[0], dict) else values[0]
    if not isinstance(rows, list):
        raise InputError(f'{name} holds no rows. Write a list of objects, such as [{{"text": "...", "label": 1}}].')
    return _from_rows(name, rows, range(1, len(rows) + 1), "row", header)


def read_json_lines(name: str, text: str, first_line: int) -> Table:
    """A stretch of a file that has an object on each line."""
    lines, values = _documents(name, text, first_line)
    return _from_rows(name, values, lines, "line", True)


def _documents(name: str, text: str, first_line: int = 1) -> tuple[list[int], list[Any]]:
    """Each JSON value of the text, and the line on which it starts."""
    decoder = json.JSONDecoder(strict=False)
    lines: list[int] = []
    values: list[Any] = []
    line, start, end = first_line, 0, 0
    while found := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            # In JSON Lines an unclosed row only shows on the next line, so name the line where the row starts.
            is_a_row = values or first_line > 1 or text.startswith("{", text.find("\n", start) + 1)
            at = line if is_a_row else getattr(error, "lineno", line)
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
            raise InputError(f"{name}, line {at} is not valid JSON ({cause}). Correct or remove it.") from None
        if text.count("[", start, end) + text.count("{", start, end) > limits.NESTING and isinstance(
            value, list | dict
        ):
            _check_nesting(name, f"line {line}", value)
        lines.append(line)
        values.append(value)
        check_size(name, len(values))
    return lines, values


def _splits(document: Any) -> dict[str, Any]:
    """The lists of rows in an object such as {"train": [...], "test": [...]}."""
    if not isinstance(document, dict):
        return {}
    parts = {key: rows for key, rows in document.items() if isinstance(rows, list | dict) and rows}
    known = [key for key in parts if any(key.lower() in names for names in SPLIT_NAMES.values())]
    firsts = (next(iter(rows.values() if isinstance(rows, dict) else rows)) for rows in map(parts.__getitem__, known))
    are_rows = all(isinstance(first, list | dict) for first in firsts)
    return parts if known and are_rows else {}


def _check_nesting(name: str, place: str, value: Any) -> None:
    level = [value]
    for _ in range(limits.NESTING + 1):
        level = [
            each
            for outer in level
            for each in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(each, list | dict)
        ]
        if not level:
            return
    raise InputError(f"{name}, {place} is nested over {limits.NESTING} levels deep, which is the limit. Flatten it.")


def _as_rows(name: str, document: dict[str, Any]) -> list[Any]:
    """The rows of a file that is one object: around a list of rows, or in one of the layouts that pandas writes."""
    match document:
        case {"columns": list(titles), "data": list(rows)} if _equal_lists([titles, *rows]):
            return [dict(zip(map(cell_text, titles), row, strict=True)) for row in rows]
    values = list(document.values())
    lists = [key for key, value in document.items() if _are_pairs(value) or _are_objects(value)]
    if len(lists) > 1:
        raise InputError(f"{name} holds several lists of rows ({', '.join(lists)}). Save each as a file of its own.")
    if lists:
        return document[lists[0]]
    if _equal_lists(values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) for value in values):
        return [document]
    if all(value.keys() == values[0].keys() for value in values) and all(map(str.isdigit, values[0])):
        return [{title: cells[row] for title, cells in document.items()} for row in values[0]]
    return [{"id": key, **row} for key, row in document.items()]


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _are_pairs(value: Any) -> bool:
    """A text and its annotations, as spaCy's examples are written. Annotators' tools put null for a skipped one."""
    if not isinstance(value, list) or not any(value):
        return False
    return all(row is None or (isinstance(row, list) and list(map(type, row)) == [str, dict]) for row in value)


def _equal_lists(values: list[Any]) -> bool:
    return all(isinstance(value, list) and len(value) == len(values[0]) for value in values)


def _are_paragraphs(value: Any) -> bool:
    """As in the training files of spaCy 2."""
    return isinstance(value, list) and all(isinstance(each, dict) and "raw" in each for each in value)


def _from_rows(name: str, rows: list[Any], places: Sequence[int], unit: str, header: bool | None) -> Table:
    check_size(name, len(rows))
    if _are_pairs(rows):
        places = [place for place, row in zip(places, rows, strict=True) if row]
        rows = [{"text": text, **annotations} for text, annotations in filter(None, rows)]
    if rows and all(isinstance(row, dict) and _are_paragraphs(row.get("paragraphs")) for row in rows):
        places = [place for place, row in zip(places, rows, strict=True) for _ in row["paragraphs"]]
        rows = [{"text": each["raw"], "cats": each.get("cats")} for row in rows for each in row["paragraphs"]]
    if not any(isinstance(row, dict) for row in rows):
        cells = ([cell_text(value) for value in (row if isinstance(row, list) else [row])] for row in rows)
        return build_table(name, zip(places, cells, strict=True), header, unit)
    for place, row in zip(places, rows, strict=True):
        if not isinstance(row, dict):
            raise InputError(f"{name}, {unit} {place} is not an object, as the other rows are. Correct or remove it.")
    spellings: dict[str, list[str]] = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        spellings.setdefault(text_key(key), []).append(key)
    check_size(name, 0, len(spellings))
    columns = []
    for keys in spellings.values():
        if len(keys) > 1 and all(sum(key in row for key in keys) <= 1 for row in rows):
            columns.append((keys[0], [next((row[key] for key in keys if key in row), None) for row in rows]))
        else:
            columns += [(key, [row.get(key) for row in rows]) for key in keys]
    return from_columns(name, columns, places, unit)
