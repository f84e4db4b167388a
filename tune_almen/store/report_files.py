"""Where a report goes: `report.html`, and beside it `report/` with each table and figure as a file of its own."""

from pathlib import Path

from search_spaces import InputError
from tune_almen.store.files import atomic_write, remove, write_text

_MARKER = ".made-by-tune-almen"


def write_report(folder: Path, page: str, files: dict[str, bytes]) -> Path:
    """Replace an earlier report, and return the page's path."""
    page_file, parts = folder / "report.html", folder / "report"
    if not (parts / _MARKER).exists():
        for path in (page_file, parts):
            if path.exists():
                raise InputError(f"{path} is in the way, and is not an earlier report. Move it, or give --out.")
    with atomic_write(parts) as partial:
        partial.mkdir()
        for name, content in {**files, _MARKER: b""}.items():
            (partial / name).write_bytes(content)
        remove(parts)
    write_text(page_file, page)
    return page_file
