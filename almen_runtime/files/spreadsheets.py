"""CSV in which users' text stays text."""

import csv
import json
import re
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any


def escape_formula(cell: str) -> str:
    """Put an apostrophe before a CSV cell that a spreadsheet would run as a formula. Plain numbers stay as they are."""
    runs = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runs and not re.fullmatch(r"[+-]\d+(\.\d+)?([eE][+-]?\d+)?", cell) else cell


def one_cell(value: Any) -> Any:
    """A list of labels or of spans is written as JSON."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def csv_text(
    columns: dict[str, Sequence[Any]], *, header: bool = True, delimiter: str = ",", escape: bool = True
) -> str:
    """Columns as CSV. With `escape`, no text in it can run as a formula."""
    rows = zip(*columns.values(), strict=True)
    lines: list[str] = []
    # The writer quotes a bare carriage return only if its own line ends have one.
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter, lineterminator="\r\n")
    for row in [list(columns), *rows] if header else rows:
        writer.writerow(escape_formula(cell) if escape and isinstance(cell, str) else one_cell(cell) for cell in row)
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def answers_text(predictions: dict[str, Sequence[Any]]) -> str:
    """The official scorer's format: `id,answer`, with no header. It compares them as text, so nothing is escaped."""
    return csv_text({name: predictions[name] for name in ("id", "prediction")}, header=False, escape=False)
