"""Sources whose cells have types (DataFrames, Parquet, `datasets`), and how a typed value becomes text."""

import io
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, time
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .decoding import check_bytes
from .grid import column_names
from .table import Table, check_size, listed


def cell_text(value: Any) -> str:
    """A value as a CSV file would hold it. A list becomes JSON, and a missing value the empty text."""
    if isinstance(value, str):
        # Half of a surrogate pair, as in a tweet cut short, can be neither tokenized nor written.
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if value is None:
        return ""
    if isinstance(value, np.ndarray | np.number | np.bool_):
        return cell_text(value.tolist())
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, set | frozenset):
        return cell_text(sorted(value, key=str))
    if isinstance(value, list | tuple | dict):
        return cell_text(json.dumps(value, ensure_ascii=False, default=_plain))
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def from_columns(
    name: str, columns: Sequence[tuple[Any, Sequence[Any]]], places: Sequence[int] | None = None, unit: str = "row"
) -> Table:
    """A table from named columns of values. A column of objects becomes one column a key, such as `choices.text`."""
    flat = [part for title, values in columns for part in _flatten(cell_text(title), values)]
    names = column_names(name, enumerate(title for title, _ in flat))
    cells = [[cell_text(value) for value in values] for _, values in flat]
    return Table(name, names, cells, places or range(1, max(map(len, cells), default=0) + 1), unit)


def _flatten(title: str, values: Sequence[Any]) -> list[tuple[str, Sequence[Any]]]:
    if not all(value is None or isinstance(value, Mapping) for value in values) or not any(values):
        return [(title, values)]
    keys = dict.fromkeys(key for value in values if value for key in value)
    check_size(f"The column {title!r}", 0, len(keys))
    if keys.keys() == {"bytes", "path"}:  # A picture or a sound.
        del keys["bytes"]
    return [part for key in keys for part in _flatten(f"{title}.{key}", [(value or {}).get(key) for value in values])]


def from_frame(name: str, frame: Any) -> Table:
    check_size(name, *frame.shape)
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [(title, cells.astype(object).where(cells.notna(), None).tolist()) for title, cells in frame.items()]
    return from_columns(name, columns)


def from_dataset(name: str, dataset: Any) -> Table:
    check_size(name, len(dataset), len(dataset.column_names))
    media = _media_columns(dataset.features.arrow_schema)
    columns = dataset.remove_columns(media).with_format("arrow")[:].to_pydict()
    named = [(title, _with_names(values, dataset.features[title])) for title, values in columns.items()]
    classes = frozenset(title for title in columns if hasattr(dataset.features[title], "names"))
    return replace(from_columns(name, named), marks_unlabelled=classes).noting(*_media_note(name, media))


def _with_names(values: list[Any], feature: Any) -> list[Any]:
    """A ClassLabel, at any depth, holds indexes into its names, and -1 where the label is withheld."""
    if "ClassLabel" not in repr(feature):
        return values
    return [_named(value, feature) for value in values]


def _named(value: Any, feature: Any) -> Any:
    if value is None:
        return None
    if isinstance(feature, Mapping):
        return {key: _named(each, feature[key]) for key, each in value.items()}
    if hasattr(feature, "feature"):
        return [_named(each, feature.feature) for each in value]
    if hasattr(feature, "names"):
        return feature.names[value] if value >= 0 else None
    return value


def _media_columns(schema: Any) -> list[str]:
    """`datasets` stores pictures, sound and video as their bytes beside their path."""
    return [field.name for field in schema if re.search(r"struct<bytes: \w*binary", str(field.type))]


def _media_note(name: str, media: list[str]) -> list[str]:
    return [f"{name}: passed over {listed(media)}, which holds pictures, sound or video."] if media else []


def read_parquet(name: str, content: bytes) -> Table:
    with _parquet(name, io.BytesIO(content)) as (file, media):
        about = file.metadata
        check_size(name, about.num_rows, about.num_columns)
        chunks = (
            about.row_group(group).column(n) for group in range(about.num_row_groups) for n in range(about.num_columns)
        )
        check_bytes(
            name,
            sum(each.total_uncompressed_size for each in chunks if each.path_in_schema.partition(".")[0] not in media),
        )
        return _from_arrow(name, file.read(_other_columns(file, media)), media, 1)


def parquet_blocks(path: Path, rows: int) -> Callable[[], Iterator[Table]] | None:
    """Reads a file so many rows at a time. None if it has no more than that, or is no plain Parquet file."""

    def read() -> Iterator[Table]:
        with _parquet(str(path), path) as (file, media):
            first = 1
            for batch in file.iter_batches(rows, columns=_other_columns(file, media), use_threads=False):
                yield _from_arrow(str(path), batch, media, first)
                first += len(batch)

    with suppress(InputError), _parquet(str(path), path) as (file, _):
        return read if file.metadata.num_rows > rows else None
    return None


def parquet_columns(path: Path) -> list[str]:
    """None of a damaged file."""
    with suppress(InputError), _parquet(str(path), path) as (file, _):
        return file.schema_arrow.names
    return []


@contextmanager
def _parquet(name: str, source: Any) -> Iterator[tuple[Any, list[str]]]:
    """The file, and its columns of media."""
    import pyarrow
    import pyarrow.parquet

    try:
        # Without a buffer of a fixed size, a whole group of rows would be read at once.
        with pyarrow.parquet.ParquetFile(source, buffer_size=2**20, pre_buffer=False) as file:
            yield file, _media_columns(file.schema_arrow)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Copy or save it again.") from None


def _other_columns(file: Any, media: list[str]) -> list[str] | None:
    return [title for title in file.schema_arrow.names if title not in media] if media else None


def _from_arrow(name: str, arrow: Any, media: list[str], first_row: int) -> Table:
    columns = [(title, arrow[n].to_pylist()) for n, title in enumerate(arrow.column_names)]
    return from_columns(name, columns, range(first_row, first_row + len(arrow))).noting(*_media_note(name, media))
