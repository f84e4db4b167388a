"""JSON and JSON Lines."""

import json
import re
from collections.abc import Sequence
from typing import Any

from search_spaces.errors import InputError
from tune_almen.data.tables.grid import build_table
from tune_almen.data.tables.table import Table, check_size, text_key
from tune_almen.data.tables.typed import cell_text, from_columns

_SPACE = re.compile(r"\s*")


def looks_like_json(text: str) -> bool:
    return re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', text) is not None


def read_json(name: str, text: str, header: bool | None, notes: Sequence[str]) -> Table:
    check_size(name, text.count("\n{"))  # Before the rows of JSON Lines fill the memory.
    lines, values = _documents(name, text)
    if len(values) != 1:
        return _from_rows(name, values, lines, "line", header, notes)
    document = values[0]
    if isinstance(document, dict):
        if columns := _as_columns(document):
            return from_columns(name, columns, notes=notes)
        document = _as_rows(name, document)
    if not isinstance(document, list):
        raise InputError(f'{name} holds no rows. Write a list of objects, such as [{{"text": "...", "label": 1}}].')
    return _from_rows(name, document, range(1, len(document) + 1), "row", header, notes)


def _documents(name: str, text: str) -> tuple[list[int], list[Any]]:
    """Each JSON value of the text, and the line on which it starts."""
    decoder = json.JSONDecoder(strict=False)
    lines: list[int] = []
    values: list[Any] = []
    line, counted, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            # In JSON Lines an unclosed row only shows on the next line, so name the line where the row starts.
            at = line if values or text.startswith("{", text.find("\n", start) + 1) else getattr(error, "lineno", line)
            raise InputError(
                f"{name}, line {at} is not valid JSON ({getattr(error, 'msg', error)}). Mend it."
            ) from None
        lines.append(line)
        values.append(value)
        check_size(name, len(values))
    return lines, values


def _as_columns(document: dict[str, Any]) -> list[tuple[str, list[Any]]] | None:
    """An object with one list for each column, or, as pandas writes it, one object keyed by row number."""
    values = list(document.values())
    if len(values) and all(isinstance(value, list) and value and len(value) == len(values[0]) for value in values):
        is_wrapper = any(isinstance(value[0], dict) for value in values) or {"columns", "data"} <= document.keys()
        return None if is_wrapper else list(document.items())
    if len(values) and all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        by_row = all(key.isdigit() for key in values[0])
        return [(key, [value[row] for row in values[0]]) for key, value in document.items()] if by_row else None
    return None


def _as_rows(name: str, document: dict[str, Any]) -> list[Any]:
    is_split = isinstance(document.get("columns"), list) and isinstance(document.get("data"), list)
    if is_split and all(isinstance(row, list) and len(row) == len(document["columns"]) for row in document["data"]):
        return [dict(zip(map(cell_text, document["columns"]), row, strict=True)) for row in document["data"]]
    wrapped = [
        key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if len(wrapped) > 1:
        raise InputError(f"{name} holds several lists of rows ({', '.join(wrapped)}). Save each as a file of its own.")
    if wrapped:
        return document[wrapped[0]]
    if document and all(isinstance(value, dict) for value in document.values()):
        return [{"id": key, **value} for key, value in document.items()]
    return [document]


def _from_rows(
    name: str, rows: list[Any], places: Sequence[int], unit: str, header: bool | None, notes: Sequence[str]
) -> Table:
    check_size(name, len(rows))
    if not any(isinstance(row, dict) for row in rows):
        cells = ([cell_text(value) for value in (row if isinstance(row, list) else [row])] for row in rows)
        return build_table(name, zip(places, cells, strict=True), header, unit, notes)
    for place, row in zip(places, rows, strict=True):
        if not isinstance(row, dict):
            raise InputError(f"{name}, {unit} {place} is not an object, as the other rows are. Mend or remove it.")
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
    return from_columns(name, columns, places, unit, notes)
