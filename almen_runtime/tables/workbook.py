"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from typing import Any

from ..errors import InputError
from .decoding import check_bytes
from .grid import build_table
from .table import Table, listed
from .typed import cell_text


def read_workbook(name: str, content: bytes, header: bool | None) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_bytes(name, sum(part.file_size for part in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles and extensions, which we don't read.
            sheets = _sheets(content)
    except (InputError, ImportError):
        raise
    except Exception as error:  # A damaged workbook fails in the zip reader, the XML parser or openpyxl, each its way.
        raise InputError(
            f"{name} is no readable xlsx workbook ({error}). Unpack it, or save it as xlsx or CSV."
        ) from None
    # A cover sheet or a sheet of notes is smaller than the data.
    title = max(sheets, key=lambda title: sum(bool(cell) for row in sheets[title] for cell in row.values()), default="")
    rows = sheets.pop(title, [])
    notes = [f"{name}: read the largest sheet, {title!r}, and not {listed(list(sheets))}."] if sheets else []
    columns = range(1, max((max(cells) for cells in rows if cells), default=0) + 1)
    while rows and not rows[-1]:
        rows.pop()
    padded = (
        (number, [cells.get(n, "") for n in columns] if cells else ["", ""]) for number, cells in enumerate(rows, 1)
    )
    return build_table(name, padded, header, "row", notes)


def _sheets(content: bytes) -> dict[str, list[dict[int, str]]]:
    """The rows of each visible sheet that holds anything."""
    from openpyxl import load_workbook

    sheets = {}
    for sheet in load_workbook(io.BytesIO(content), read_only=True).worksheets:
        rows = _rows(sheet) if sheet.sheet_state == "visible" else []
        if any(cell.startswith("=") for cells in rows for cell in cells.values()):
            # A formula gives its saved result. Without one, it is a text that starts with "=", as pandas writes it.
            results = load_workbook(io.BytesIO(content), read_only=True, data_only=True)[sheet.title]
            rows = [cells | computed for cells, computed in zip(rows, _rows(results), strict=True)]
        if any(cell.strip() for cells in rows for cell in cells.values()):
            sheets[sheet.title] = rows
    return sheets


def _rows(sheet: Any) -> list[dict[int, str]]:
    """Each row's filled cells, by column number. A text may be empty, as that of a formula or of pandas is."""
    sheet.reset_dimensions()  # Some programs write a wrong size, which would hide rows.
    return [
        {
            cell.column: _text(cell)
            for cell in cells
            if cell.value not in (None, "") or cell.data_type in ("str", "s", "inlineStr")
        }
        for cells in sheet.iter_rows()
    ]


def _text(cell: Any) -> str:
    text = cell_text(cell.value)
    if cell.data_type == "n" and text.isdigit() and re.fullmatch("0+", cell.number_format):
        return text.zfill(len(cell.number_format))  # The sheet shows 007.
    return text.replace("_x000D_", "\r").replace("\r\n", "\n")
