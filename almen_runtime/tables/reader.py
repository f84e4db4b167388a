"""Choosing the reader for a source. A file's content decides before its name does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..paths import user_path
from . import conll, folders
from .decoding import decode, read_bytes
from .delimited import read_delimited
from .fasttext import looks_like_fasttext, read_fasttext
from .records import looks_like_json, read_json
from .table import Table, pick_split
from .typed import from_dataset, from_frame, read_parquet
from .workbook import read_workbook


def read_table(
    source: Any,
    *,
    header: bool | None = True,
    name: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    split: str | None = None,
    labels_file: Path | None = None,
    by_line: bool = False,
    expects_conll: bool = False,
) -> Table:
    """Read a file, a folder, a DataFrame or a Dataset, with cells as text.

    `header=None` detects whether the first row is a header. Sources that name their columns ignore `header`.
    `name` is what messages call the source. `encoding` and `separator` overrule detection, in sources that have them.
    A source with several splits needs `split`, or raises SeveralSplitsError. With `by_line` or a `labels_file`, each
    line of a plain text file is one text. With `expects_conll`, CoNLL is expected.
    """
    if isinstance(source, Table):
        return source
    if isinstance(source, str | Path):
        name = name or str(source)
        if not is_local(source):
            raise InputError(f"There is no file {source}. Check the path.")
        path, split = _located(name, user_path(source), split)
        is_plain = is_of_lines(path, separator, by_line or labels_file is not None)
        labels_file = labels_file or (folders.labels_beside(path) if is_plain else None)
        if path.is_dir():
            table = folders.read_folder(name, path, encoding)
        elif (
            expects_conll
            and separator is None
            and conll.is_conll(path, lambda: decode(str(path), read_bytes(path), encoding)[0])
        ):
            table = _read_file(name, path, header, encoding, separator, split, is_conll=True)
        elif is_plain:
            table = folders.read_lines(name, path, encoding)
            if labels_file is None:
                table = table.noting(lines_note(name))
        else:
            table = _read_file(name, path, header, encoding, separator, split)
    else:
        table = _from_memory(source, name, split)
    table = conll.with_tokens_joined(table)
    return table if labels_file is None else folders.with_labels(table, labels_file, encoding)


def is_local(source: str | Path) -> bool:
    """Whether it names a file or a folder, or a split in one: FILE/SPLIT or FOLDER/SPLIT."""
    path = user_path(source)
    try:
        if path.exists() or path.parent.is_file():
            return True
    except OSError as error:
        raise InputError(f"{source} can't be read: {error.strerror}.") from None
    return path.parent.is_dir() and path.parent != Path() and path.name in folders.splits_in(path.parent)


def is_of_lines(path: Path, separator: str | None, is_expected: bool) -> bool:
    """Whether each line of a file is one text."""
    is_plain = path.is_file() and separator is None and not folders.is_table_file(path)
    return is_plain and (is_expected or folders.is_texts_file(path)) and not folders.has_a_header(path)


def lines_note(name: str) -> str:
    return f"Each line of {name} is read as one text. If it is a table, give --separator."


def text_format(path: Path, text: str, separator: str | None, is_conll: bool) -> str:
    suffix = folders.suffix_of(path)
    if suffix in (".json", ".jsonl", ".ndjson") or looks_like_json(text):
        return "json"
    if is_conll or suffix in conll.SUFFIXES or (separator is None and conll.looks_like_conll(text)):
        return "conll"
    return "fasttext" if separator is None and looks_like_fasttext(text) else "delimited"


def _located(name: str, path: Path, split: str | None) -> tuple[Path, str | None]:
    """The file or folder to read, and the split that is still to be picked in it."""
    if not path.exists():  # FILE/SPLIT or FOLDER/SPLIT
        path, split = path.parent, path.name
    if path.is_dir() and (parts := folders.splits_in(path)):
        return pick_split(name, parts, split), None
    return path, split


def _from_memory(source: Any, name: str | None, split: str | None) -> Table:
    if isinstance(source, Mapping) and len(source) > 0 and all(map(_is_dataset, source.values())):
        source = pick_split(name or "The DatasetDict", {str(key): each for key, each in source.items()}, split)
    if _is_dataset(source):
        return from_dataset(name or "the Dataset", source)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return from_frame(name or "the DataFrame", source)
    raise InputError(f"Rows can't be read from a {type(source).__name__}. Give a path, a DataFrame or a Dataset.")


def _is_dataset(source: Any) -> bool:
    # By its shape, since importing `datasets` to ask would cost every command a second.
    return hasattr(source, "features") and hasattr(source, "with_format") and hasattr(source, "num_rows")


def _read_file(
    name: str,
    path: Path,
    header: bool | None,
    encoding: str | None,
    separator: str | None,
    split: str | None,
    is_conll: bool = False,
) -> Table:
    content = read_bytes(path)
    suffix = folders.suffix_of(path)
    if split is not None and suffix != ".json" and b"{" not in content[:100]:
        raise InputError(f"There is no file {name}. Check the path.")
    if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or suffix == ".parquet"):
        return read_parquet(name, content)
    if content.startswith(b"PK\x03\x04"):
        if suffix == ".zip":
            raise InputError(f"{name} is a zip archive. Unpack it, and name the file or the folder that it holds.")
        return read_workbook(name, content, header)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old (.xls) or password-protected workbook. Save it as plain xlsx or CSV.")
    if suffix == ".spacy":
        raise InputError(
            f'{name} is spaCy\'s binary format. Save each doc as a JSON line of its "text" and its "cats".'
        )
    text, notes = decode(name, content, encoding)
    del content
    read = {
        "json": lambda: read_json(name, text, header, split),
        "conll": lambda: conll.read_conll(name, text),
        "fasttext": lambda: read_fasttext(name, text),
        "delimited": lambda: read_delimited(name, text, header, separator),
    }[text_format(path, text, separator, is_conll)]
    return read().noting(*notes)
