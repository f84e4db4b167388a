"""A model's files: their checksums and their size."""

import zlib
from pathlib import Path


def files_in(model: Path) -> dict[str, Path]:
    return {path.relative_to(model).as_posix(): path for path in sorted(model.rglob("*")) if path.is_file()}


def checksum_of(path: Path) -> int:
    if path.suffix in (".json", ".txt", ".codes", ".jinja", ".md"):  # git may change their line ends.
        return zlib.crc32(path.read_bytes().replace(b"\r\n", b"\n"))
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def checksums_of(model: Path) -> dict[str, int]:
    return {name: checksum_of(path) for name, path in files_in(model).items()}


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_in(folder).values())
