"""From a file to its bytes, and from bytes to text."""

import gzip
import io
import re
import zlib
from pathlib import Path

import chardet

from search_spaces.errors import InputError
from tune_almen.data import limits

_CANDIDATES = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "cp866", "koi8-r"),
    *("iso8859-2", "iso8859-5", "iso8859-7", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
"""Other Latin code pages are left out, since chardet takes too many Windows-1252 files for them."""
_LEAST_CONFIDENCE = 0.15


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


def decode(name: str, content: bytes, encoding: str | None) -> tuple[str, list[str]]:
    """The text, with `\\n` for every line end, and a note if the encoding is a guess."""
    notes = []
    if encoding is None:
        encoding = _detect(content)
        if not encoding.startswith("utf"):
            notes.append(f"{name} is not UTF-8, and was read as {encoding}. You can overrule this with --encoding.")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding).count("\n") + 1
        raise InputError(
            f"{name}, line {line} is not valid {encoding.upper()}. Save it as UTF-8, or name its encoding with "
            "--encoding, such as --encoding cp1252."
        ) from None
    except (LookupError, ValueError):
        raise InputError(
            f"{name} can't be read with --encoding {encoding!r}. Name a text encoding, such as utf-8 or cp1252."
        ) from None
    # Ctrl-Z is the end mark of some Windows programs.
    text = text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{name}, line {line} holds a NUL byte, so it is no text. Use CSV, TSV, JSON, Parquet or xlsx, or name "
            "its encoding with --encoding."
        )
    return text, notes


def _detect(content: bytes) -> str:
    """chardet's answer. Where it could well garble the text, this is UTF-8, so that the faulty line is refused."""
    found = chardet.detect(content, max_bytes=limits.FILE_BYTES, include_encodings=_CANDIDATES, compat_names=False)
    encoding = found["encoding"] or "utf-8"
    if encoding.startswith("utf"):
        return encoding
    # One stray byte makes chardet take UTF-8 for a code page, which would garble every other accent.
    runs = re.findall(rb"[\x80-\xff]+", content)
    mostly_utf8 = 4 * sum("\ufffd" not in run.decode("utf-8", "replace") for run in runs) >= len(runs)
    # Where there is little text to go by, Windows-1252 is as likely as what chardet names.
    doubtful = found["confidence"] < _LEAST_CONFIDENCE and (
        content.decode(encoding, "replace") != content.decode("cp1252", "replace")
    )
    return "utf-8" if mostly_utf8 or doubtful else encoding
