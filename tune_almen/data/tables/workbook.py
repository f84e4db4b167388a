"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from typing import Any

from search_spaces.errors import InputError
from tune_almen.data.tables.decoding import check_bytes
from tune_almen.data.tables.grid import build_table, is_blank
from tune_almen.data.tables.table import Table, listed
from tune_almen.data.tables.typed import cell_text


def read_workbook(name: str, content: bytes, header: bool | None) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_bytes(name, sum(part.file_size for part in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles and extensions, which we don't read.
            sheets = _sheets(content)
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in the zip reader, the XML parser or openpyxl, each its way.
        raise InputError(
            f"{name} is no readable xlsx workbook ({error}). Unpack it, or save it as xlsx or CSV."
        ) from None
    # A cover sheet or a sheet of notes is smaller than the data.
    title = max(sheets, key=lambda title: sum(bool(cell) for cells in sheets[title] for cell in cells), default="")
    rows = sheets.get(title, [])
    others = [other for other in sheets if other != title]
    notes = [f"{name}: read the largest sheet, {title!r}, and not {listed(others)}."] if others else []
    width = max(map(len, rows), default=0)
    padded = ((number, cells + [""] * (width - len(cells))) for number, cells in enumerate(rows, 1) if cells)
    return build_table(name, padded, header, "row", notes)


def _sheets(content: bytes) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet that holds anything."""
    from openpyxl import load_workbook

    written = load_workbook(io.BytesIO(content), read_only=True)
    results = None
    sheets = {}
    for sheet in written.worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # Some programs write a wrong size, which would hide rows.
        rows = [_row(cells) for cells in sheet.iter_rows()]
        if any(cell.startswith("=") for cells in rows for cell in cells):
            # A formula gives its saved result. Without one, it is a text that starts with "=", as pandas writes it.
            results = results or load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            results[sheet.title].reset_dimensions()
            for cells, computed in zip(rows, results[sheet.title].iter_rows(), strict=True):
                for position, result in enumerate(computed[: len(cells)]):
                    if result.value is not None or result.data_type == "str":
                        cells[position] = _text(result)
        if not all(map(is_blank, rows)):
            sheets[sheet.title] = rows
    return sheets


def _row(cells: Any) -> list[str]:
    texts = [_text(cell) for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return texts


def _text(cell: Any) -> str:
    text = cell_text(cell.value)
    if cell.data_type == "n" and text.isdigit() and re.fullmatch("0+", cell.number_format):
        return text.zfill(len(cell.number_format))  # The sheet shows 007.
    return text.replace("_x000D_", "\r").replace("\r\n", "\n")
