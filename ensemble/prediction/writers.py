"""Writing predictions in the format that the file's name asks for. Text stays text in each."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from search_spaces.errors import InputError
from tune_almen.data.tables import read_table
from tune_almen.data.tables.names import is_known
from tune_almen.formatting import xml_safe
from tune_almen.store.ensembles import answers_text
from tune_almen.store.files import atomic_write, check_folder_can_be_made
from tune_almen.store.paths import check_output
from tune_almen.store.spreadsheets import csv_text, one_cell

Columns = dict[str, Sequence[Any]]

_PLACEHOLDER_BYTES = 64
SHEET_ROWS = 1_048_575
SHEET_CELL_CHARACTERS = 32_767


def _text(render: Callable[[Columns], str]) -> Callable[[Path, Columns], Any]:
    return lambda path, columns: path.write_text(render(columns), encoding="utf-8", newline="")


def _json_rows(columns: Columns) -> list[str]:
    rows = zip(*columns.values(), strict=True)
    return [json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) for row in rows]


def _write_xlsx(path: Path, columns: Columns) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def as_cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, xml_safe(value))
        cell.data_type = "s"  # Or openpyxl would store "=1+1" as a formula, and "#N/A" as an error.
        return cell

    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        sheet.append([as_cell(one_cell(value)) for value in row])
    book.save(path)


WRITERS: dict[str, Callable[[Path, Columns], Any]] = {
    ".csv": _text(csv_text),
    ".tsv": _text(lambda columns: csv_text(columns, delimiter="\t")),
    ".json": _text(lambda columns: "[\n" + ",\n".join(_json_rows(columns)) + "\n]\n"),
    ".jsonl": _text(lambda columns: "".join(f"{row}\n" for row in _json_rows(columns))),
    ".parquet": lambda path, columns: pq.write_table(pa.table(columns), path),
    ".xlsx": _write_xlsx,
}


def check_destination(path: Path, inputs: list[Path], *, any_format: bool) -> None:
    """Before the models run, since that may take hours."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out a file name, such as predictions.csv.")
    check_output(path, inputs)
    if not any_format and path.suffix.lower() not in WRITERS:
        raise InputError(f"The name {path.name} gives no format. End it with one of {', '.join(WRITERS)}.")
    if path.is_file() and not _may_be_replaced(path):
        raise InputError(
            f"--out {path} would overwrite a file that holds no predictions. Give it another name, or delete it."
        )
    check_folder_can_be_made(path.parent)


def _may_be_replaced(path: Path) -> bool:
    """Earlier predictions, or a placeholder. An export knows the task's files by nothing but their content."""
    if path.stat().st_size < _PLACEHOLDER_BYTES and b"\n" not in path.read_bytes().strip():
        return True
    with path.open("rb") as file:
        if file.read(13) in (b"id,prediction", b"id\tprediction"):
            return True
    try:
        table = read_table(path, header=False, separator="\t" if path.suffix.lower() == ".tsv" else ",")
    except InputError:
        return False
    if (table.columns if table.has_header else [cells[0] for cells in table.cells])[:2] == ["id", "prediction"]:
        return True
    ids = table.cells[0]  # Answers for an official scorer have no header.
    are_ids = (
        len(set(ids)) == len(ids)
        and all(len(each.split()) == 1 and each.isascii() for each in ids)
        and not is_known(ids[0])
    )
    return len(table.columns) == 2 and not table.has_header and are_ids


def check_fits(path: Path, echoed: Columns, rows: int) -> None:
    if WRITERS.get(path.suffix.lower()) is not _write_xlsx:
        return
    if rows > SHEET_ROWS:
        raise InputError(f"A sheet holds {SHEET_ROWS:,} rows, and there are {rows:,}. Write .csv or .parquet.")
    for name, cells in echoed.items():
        if max(map(len, cells)) > SHEET_CELL_CHARACTERS:
            raise InputError(
                f"The column {name} has a text of over {SHEET_CELL_CHARACTERS:,} characters, which a sheet would cut. "
                "Write .csv or .parquet."
            )


def write_predictions(path: Path, columns: Columns, *, answers_only: bool) -> None:
    with atomic_write(path) as partial:
        (_text(answers_text) if answers_only else WRITERS[path.suffix.lower()])(partial, columns)
