"""Sources whose cells have types (DataFrames, Parquet, `datasets`), and how a typed value becomes text."""

import io
import json
import math
from collections.abc import Mapping, Sequence
from datetime import datetime, time
from typing import Any

import numpy as np

from search_spaces import InputError
from tune_almen.data.tables.decoding import check_bytes
from tune_almen.data.tables.grid import column_names
from tune_almen.data.tables.table import Table, check_size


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
    return [part for key in keys for part in _flatten(f"{title}.{key}", [(value or {}).get(key) for value in values])]


def from_frame(name: str, frame: Any) -> Table:
    check_size(name, *frame.shape)
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [(title, cells.astype(object).where(cells.notna(), None).tolist()) for title, cells in frame.items()]
    return from_columns(name, columns)


def from_dataset(name: str, dataset: Any) -> Table:
    check_size(name, len(dataset), len(dataset.column_names))
    columns = dataset.with_format("arrow")[:].to_pydict()
    for title, values in columns.items():
        if classes := getattr(dataset.features[title], "names", None):
            # A ClassLabel holds indexes into its names, and -1 where the label is withheld.
            columns[title] = [None if value is None or value < 0 else classes[value] for value in values]
    return from_columns(name, list(columns.items()))


def read_parquet(name: str, content: bytes) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        about = file.metadata
        check_size(name, about.num_rows, about.num_columns)
        check_bytes(name, sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups)))
        arrow = file.read()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Copy or save it again.") from None
    return from_columns(name, [(title, arrow[n].to_pylist()) for n, title in enumerate(arrow.column_names)])
