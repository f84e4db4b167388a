"""From a file to its bytes, and from bytes to text."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from .. import limits
from ..errors import InputError

_DETECTED = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"]
"""Given more code pages, detectors take many a Windows-1252 file for one of them. Those need `--encoding`."""


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """A file's content, unpacked if it is gzip."""
    try:
        with path.open("rb") as file:
            yield io.BufferedReader(gzip.GzipFile(fileobj=file)) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy or pack it again.") from None
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:
        check_bytes(str(path), path.stat().st_size)
        if file.seekable() and path.is_file():
            # Measured before it is kept, since a small file can unpack to more than the memory holds.
            if file.seek(limits.FILE_BYTES) == limits.FILE_BYTES and file.read(1):
                check_bytes(str(path), limits.FILE_BYTES + 1)
            file.seek(0)
        return file.read()


def check_bytes(name: str, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(f"{name} holds more than {limits.FILE_BYTES:,} bytes, which is the limit. Use a sample of it.")


def decode(
    name: str, content: bytes, encoding: str | None, *, keep_stray_returns: bool = False
) -> tuple[str, list[str]]:
    """The text, with `\\n` for every line end, and a note if the encoding is a guess."""
    encoding, notes = (encoding, []) if encoding is not None else detect_encoding(name, content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise invalid_text(name, error.object[: error.start].decode(encoding).count("\n") + 1, encoding) from None
    except (LookupError, ValueError):
        raise unknown_encoding(name, encoding) from None
    # Ctrl-Z is the end mark of some Windows programs.
    text = text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n")
    if not (keep_stray_returns and "\n" in text):
        text = text.replace("\r", "\n")
    if "\0" in text:
        raise nul_byte(name, text.count("\n", 0, text.index("\0")) + 1)
    return text, notes


def detect_encoding(name: str, content: bytes) -> tuple[str, list[str]]:
    """With a note if it is a guess. An ONNX export reads UTF-8 without the detector."""
    is_utf8 = content.isascii() or not content.decode(errors="ignore").isascii()  # Perhaps with a stray byte.
    if is_utf8 and b"\0" not in content:
        return "utf-8", []
    import charset_normalizer

    found = charset_normalizer.from_bytes(content, cp_isolation=_DETECTED, preemptive_behaviour=False).best()
    if found is None or found.encoding in ("ascii", "utf_8"):
        return "utf-8", []  # Decoding then names the line at fault.
    encoding, mend = found.encoding.replace("_", "-"), "If its letters look wrong, give --encoding."
    if encoding == "cp1252" and (accent := re.search(r"[^\0-\x7f]", text := str(found))):
        example = text[max(0, accent.start() - 10) : accent.start() + 30]
        return encoding, [f"Warning: {name} was read as CP1252, which gives {example!r}. {mend}"]
    return encoding, [f"{name} was read as {encoding.upper()}. {mend}"]


def invalid_text(name: str, line: int, encoding: str) -> InputError:
    return InputError(
        f"{name}, line {line} is not valid {encoding.upper()}. Save it as UTF-8, or name its encoding with "
        "--encoding, such as --encoding cp1251."
    )


def unknown_encoding(name: str, encoding: str) -> InputError:
    return InputError(
        f"{name} can't be read with --encoding {encoding!r}. Name a text encoding, such as utf-8 or cp1252."
    )


def nul_byte(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line} holds a NUL byte, so it is no text. Use CSV, TSV, JSON, Parquet or xlsx, or name "
        "its encoding with --encoding."
    )
