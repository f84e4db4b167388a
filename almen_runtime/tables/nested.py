"""Lists and objects inside cells, and the dotted paths that reach into them."""

import ast
import json
import re
import warnings
from collections.abc import Iterable
from typing import Any

from .table import Table, text_key
from .typed import cell_text

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_LONGEST_LITERAL = 100_000


def parsed(cell: str) -> list[Any] | dict[Any, Any] | None:
    """The list or object in a cell, as JSON, Python or NumPy writes it."""
    cell = cell.strip()
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            # NumPy puts no commas between the items, and Python would join those into one.
            if re.fullmatch(rf"\[\s*(?:{_QUOTED}[\s,]*)*+\]", cell):
                return [ast.literal_eval(item) for item in re.findall(_QUOTED, cell)]
            value = ast.literal_eval(cell) if len(cell) < _LONGEST_LITERAL else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, list | dict) else None


def with_paths(table: Table, paths: Iterable[str | None]) -> Table:
    """The table with a column for each path, such as `annotations.0.result`, that some row has a value at."""
    for path in (path for path in paths if path and table.find(path) is None):
        steps = re.sub(r"\[(-?\d*|\*)\]", r".\1", path).replace("..", ".").replace(".*", "").strip(".").split(".")
        for count in range(len(steps), 0, -1):
            if column := table.find(".".join(steps[:count])):
                cells, rest = table.column(column), steps[count:]
                values = [_at(parsed(cell), rest) if rest else cell for cell in cells]
                if any(value not in (None, []) for value in values):
                    table = table.with_column(path, list(map(cell_text, values)), marks_unlabelled=True)
                break
    return table


def _at(value: Any, steps: list[str]) -> Any:
    """A key on a list is looked up in each item. A single finding stands for itself."""
    if not steps or value is None:
        return value
    step, rest = steps[0], steps[1:]
    if isinstance(value, dict):
        key = step if step in value else next((key for key in value if text_key(str(key)) == text_key(step)), None)
        return _at(value.get(key), rest)
    if not isinstance(value, list | tuple):
        return None
    if re.fullmatch(r"-?[0-9]{1,9}", step):
        return _at(value[int(step)], rest) if -len(value) <= int(step) < len(value) else None
    found = [each for item in value if isinstance(item, dict) and (each := _at(item, steps)) is not None]
    return found if len(found) > 1 else next(iter(found), None)
