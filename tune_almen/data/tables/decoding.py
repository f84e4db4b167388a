"""From a file to its bytes, and from bytes to text."""

import codecs
import gzip
import io
import re
import zlib
from pathlib import Path

from search_spaces.errors import InputError
from tune_almen.data import limits

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip."""
    try:
        check_bytes(str(path), path.stat().st_size)
        content = path.read_bytes()
        if not content.startswith(b"\x1f\x8b"):
            return content
        # Measured before it is kept, since a small file can unpack to more than the memory holds.
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as packed:
            check_bytes(str(path), packed.seek(limits.FILE_BYTES + 1))
        return gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy or pack it again.") from None
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None


def check_bytes(name: str, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(f"{name} holds more than {limits.FILE_BYTES:,} bytes, which is the limit. Use a sample of it.")


def decode(name: str, content: bytes) -> tuple[str, list[str]]:
    """The text, with `\\n` for every line end, and a note if the encoding is a guess."""
    encoding = next((encoding for mark, encoding in _MARKS if content.startswith(mark)), None) or _utf16(content)
    notes = []
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding or "utf-8", "replace").count("\n") + 1
        if encoding or not _is_western(content):
            raise InputError(
                f"{name}, line {line} is not valid {(encoding or 'utf-8').upper()}, and the file does not look like "
                "Windows-1252. Save it as UTF-8."
            ) from None
        text = content.decode("cp1252")
        notes.append(f"{name} is not UTF-8 (line {line}), so it was read as Windows-1252.")
    # Ctrl-Z is the end mark of some Windows programs.
    text = text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{name}, line {line} holds a NUL byte, so it is no text. Use CSV, TSV, JSON, Parquet or xlsx."
        )
    return text, notes


def _utf16(content: bytes) -> str | None:
    """UTF-16 without a byte-order mark shows in the zero halves of its separators, digits and Latin letters."""
    even, odd = content[:2000:2].count(0), content[1:2000:2].count(0)
    if len(content) % 2 or max(even, odd) < max(4, 4 * min(even, odd), len(content[:2000]) / 40):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _is_western(content: bytes) -> bool:
    """Almost any bytes decode as Windows-1252, so rule out damaged UTF-8 and the code pages of other scripts.

    Western text has an accented letter here and there. Cyrillic, Greek or Chinese has them in runs.
    """
    if re.search(rb"[\x81\x8d\x8f\x90\x9d]", content):
        return False
    runs = re.findall(rb"[\x80-\xff]+", content)
    in_long_runs = sum(len(run) for run in runs if len(run) >= 4)
    valid_utf8 = sum("\ufffd" not in run.decode("utf-8", "replace") for run in runs)
    return 2 * in_long_runs < sum(map(len, runs)) and 4 * valid_utf8 < len(runs)
