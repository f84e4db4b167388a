"""A split's rows with their texts, as `data/SPLIT.parquet` holds them."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from almen_runtime.rows.roles import FEATURE
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from tune_almen.store.members import stored_ids, stored_labels, write_rows

_CATEGORY = "category:"


def write_split(path: Path, split: Split) -> None:
    columns: dict[str, Any] = {"texts": pa.array(split.texts, pa.list_(pa.string()))}
    if split.choices is not None:
        columns["choices"] = pa.array(split.choices, pa.list_(pa.string()))
    if FEATURE.name in split.carried:
        columns["features"] = pa.array(split.features, pa.list_(pa.string()))
    if split.is_tokenized:
        columns["tokenized"] = [True] * len(split)
    if split.groups is not None:
        columns["group"] = split.groups
    if split.overlaps is not None:
        columns["overlaps"] = split.overlaps
    columns |= {_CATEGORY + name: cells for name, cells in split.categories.items()}
    write_rows(path, split.ids, split.labels, columns)


def read_split(path: Path, task: TaskInfo) -> Split:
    table = pq.read_table(path)
    names = table.column_names
    return Split(
        ids=stored_ids(table),
        texts=list(map(tuple, table["texts"].to_pylist())),
        choices=list(map(tuple, table["choices"].to_pylist())) if "choices" in names else None,
        labels=stored_labels(table, task),
        is_tokenized="tokenized" in names,
        carried={FEATURE.name: list(map(tuple, table["features"].to_pylist()))} if task.feature_columns else {},
        word_cuts=task.word_cuts,
        groups=np.array(table["group"].to_pylist(), np.int64) if "group" in names else None,
        overlaps=np.array(table["overlaps"].to_pylist(), bool) if "overlaps" in names else None,
        categories={
            name.removeprefix(_CATEGORY): table[name].to_pylist() for name in names if name.startswith(_CATEGORY)
        },
    )
