"""What the unused columns would add, and the flag that would use them."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, listed
from tune_almen.features.choice import safe_features, with_cells, with_features
from tune_almen.kinds import metric_of
from tune_almen.leaks.split_test import LEAST_ROWS, feature_test

SAMPLE_ROWS, MOST_COLUMNS = 1500, 50
MOST_NAMED = 8


def offer(tables: Mapping[str, Table], train: Split, info: TaskInfo) -> str | None:
    """`train` has the rows of its table, with their groups. Without a column that could be used, there is none."""
    unused = [name for name in tables["train"].columns if name not in replace(info, time_column=None).used]
    if len(train) < LEAST_ROWS or not unused:
        return None
    rows = np.sort(np.random.default_rng(0).permutation(len(train))[:SAMPLE_ROWS])
    table, sample = tables["train"].without(unused[MOST_COLUMNS:]).take(rows.tolist()), train.take(rows)
    if not (features := safe_features({**tables, "train": table}, sample, info).features):
        return None
    richer, metric = with_features(info, features), metric_of(info)
    without, with_them, is_gain = feature_test(with_cells(sample, table, richer), richer)
    columns = richer.feature_columns
    if not is_gain or metric.sign * (with_them - without) <= 0:
        return f"Features: the unused columns ({listed(columns, MOST_NAMED)}) would add nothing to a quick model."
    can_be_typed = all(name.isprintable() and not name.startswith("-") for name in columns)
    words = shlex.join(columns) if can_be_typed and len(columns) <= MOST_NAMED else "auto"
    return (
        f"Features: with the unused columns ({listed(columns, MOST_NAMED)}), a quick model's {metric.title} goes from "
        f"{metric.show(without)} to {metric.show(with_them)}. If new rows will have them, add: --features {words}"
    )
