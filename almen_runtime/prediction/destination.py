"""Whether predictions may be written to a place, and will fit there."""

import re
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files.atomic import check_folder_can_be_made
from ..files.safe_paths import check_output
from ..tables import read_table
from ..tables.blocks import read_blocks
from ..tables.names import is_known
from ..tables.typed import parquet_columns
from .writers import WRITERS

SHEET_ROWS = 1_048_575
SHEET_CELL_CHARACTERS = 32_767
_PLACEHOLDER_BYTES = 64
_OUR_START = re.compile(rb'id[,\t]prediction|(\[\s*)?\{"id": "[^"]*", "prediction": ')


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
        start = file.read(1000)
    if _OUR_START.match(start) or start.split() == [b"[", b"]"]:
        return True
    if start.startswith(b"PAR1"):
        return parquet_columns(path)[:2] == ["id", "prediction"]
    try:
        options: dict[str, Any] = {"header": False, "separator": "\t" if path.suffix.lower() == ".tsv" else ","}
        blocks = read_blocks(path, encoding=None, by_line=False, expects_conll=False, **options)
        table = next(blocks()) if blocks else read_table(path, **options)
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


def check_fits(path: Path, rows: int, longest_cells: dict[str, int]) -> None:
    if path.suffix.lower() != ".xlsx":
        return
    if rows > SHEET_ROWS:
        raise InputError(f"A sheet holds {SHEET_ROWS:,} rows, and there are {rows:,}. Write .csv or .parquet.")
    for name, longest in longest_cells.items():
        if longest > SHEET_CELL_CHARACTERS:
            raise InputError(
                f"The column {name} has a text of over {SHEET_CELL_CHARACTERS:,} characters, which a sheet would cut. "
                "Write .csv or .parquet."
            )
