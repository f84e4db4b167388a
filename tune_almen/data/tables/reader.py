"""Choosing the reader for a source. A file's content decides before its name does."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from search_spaces import InputError, user_path
from tune_almen.data.tables.decoding import decode, read_bytes
from tune_almen.data.tables.delimited import read_delimited
from tune_almen.data.tables.hub import open_dataset
from tune_almen.data.tables.records import looks_like_json, read_json
from tune_almen.data.tables.table import Table, listed
from tune_almen.data.tables.typed import from_dataset, from_frame, read_parquet
from tune_almen.data.tables.workbook import read_workbook


def read_table(
    source: Any,
    *,
    header: bool | None = True,
    name: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
) -> Table:
    """Read a file, a saved or Hub data set (`NAME[:CONFIG[:SPLIT]]`), a DataFrame or a Dataset, with cells as text.

    `header=None` detects whether the first row is a header. Sources that name their columns ignore `header`.
    `name` is what messages call the source. `encoding` and `separator` overrule detection, in sources that have them.
    """
    if isinstance(source, str | Path):
        name, source = name or str(source), open_dataset(source)
        if isinstance(source, str | Path):
            return _read_file(name, user_path(source), header, encoding, separator)
    if has_splits(source):
        if len(source) > 1:
            raise InputError(
                f"{name or 'The DatasetDict'} has the splits {listed(list(map(str, source)))}. Name one, as "
                "FOLDER/SPLIT or NAME:CONFIG:SPLIT (CONFIG may be empty)."
            )
        (source,) = source.values()
    if _is_dataset(source):
        return from_dataset(name or "the Dataset", source)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return from_frame(name or "the DataFrame", source)
    raise InputError(f"Rows can't be read from a {type(source).__name__}. Give a path, a DataFrame or a Dataset.")


def has_splits(source: Any) -> bool:
    return isinstance(source, Mapping) and len(source) > 0 and all(map(_is_dataset, source.values()))


def _is_dataset(source: Any) -> bool:
    # By its shape, since importing `datasets` to ask would cost every command a second.
    return hasattr(source, "features") and hasattr(source, "with_format") and hasattr(source, "num_rows")


def _read_file(name: str, path: Path, header: bool | None, encoding: str | None, separator: str | None) -> Table:
    content = read_bytes(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or suffix == ".parquet"):
        return read_parquet(name, content)
    if content.startswith(b"PK\x03\x04"):
        return read_workbook(name, content, header)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old (.xls) or password-protected workbook. Save it as plain xlsx or CSV.")
    text, notes = decode(name, content, encoding)
    del content
    if suffix in (".json", ".jsonl", ".ndjson") or looks_like_json(text):
        table = read_json(name, text, header)
    else:
        table = read_delimited(name, text, header, separator)
    return replace(table, notes=(*notes, *table.notes)) if notes else table
