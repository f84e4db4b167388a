"""Where a report goes: `report.html`, and beside it `report/` with each table and figure as a file of its own."""

import zlib
from contextlib import suppress
from pathlib import Path

from almen_runtime.errors import InputError
from almen_runtime.files.atomic import atomic_write, write_json, write_text
from almen_runtime.files.safe_paths import check_no_links
from tune_almen.store.records import DamageError, read_json

_MARKER = ".made-by-tune-almen"
"""It lists the files of the last report, with their CRC-32. That of the first release is empty."""


def write_report(folder: Path, page: str, files: dict[str, bytes]) -> Path:
    """Replace an earlier report, and return the page's path. Other files in `report/` stay."""
    page_file, parts = folder / "report.html", folder / "report"
    check_no_links(parts, below=False)
    earlier: dict[str, int] = {}
    with suppress(DamageError):
        earlier = read_json(parts / _MARKER)
    is_ours = (parts / _MARKER).exists()
    in_the_way = []
    if page_file.exists() and not _is_a_report(page_file, if_empty=is_ours):
        in_the_way.append(page_file)
    if parts.exists() and not is_ours and not (parts.is_dir() and _is_a_report(page_file, if_empty=False)):
        in_the_way.append(parts)
    if earlier:
        in_the_way += [parts / name for name in files if name not in earlier and (parts / name).exists()]
    if in_the_way:
        raise InputError(f"{in_the_way[0]} is in the way, and is not an earlier report. Move it, or give --out.")
    checksums = {name: zlib.crc32(content) for name, content in files.items()}
    write_json(parts / _MARKER, earlier | checksums)  # So that an interrupted report is still known as ours.
    for name, content in files.items():
        with atomic_write(parts / name) as partial:
            partial.write_bytes(content)
    for path in parts.iterdir():
        is_stale = path.name in earlier and path.name not in files and path.is_file()
        if is_stale and zlib.crc32(path.read_bytes()) == earlier[path.name]:
            path.unlink()
    write_json(parts / _MARKER, checksums)
    write_text(page_file, page)
    return page_file


def _is_a_report(page_file: Path, *, if_empty: bool) -> bool:
    if not page_file.is_file():
        return False
    with page_file.open("rb") as file:
        head = file.read(4096)
    return b"tune-almen report</title>" in head if head else if_empty
