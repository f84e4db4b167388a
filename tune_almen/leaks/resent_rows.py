"""Whether a known text with other features is a new row, or an old one that was sent again."""

from collections import defaultdict
from dataclasses import replace
from itertools import compress

from almen_runtime.rows.feature import Feature
from almen_runtime.rows.roles import FEATURE
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from tune_almen.kinds import kind_of

LEAST_TEXTS, LEAST_SHARE = 5, 0.2
"""Features matter if so many of the texts that recur with other features, and this share, change their label too."""


def judged_features(train: Split, info: TaskInfo) -> tuple[Feature, ...]:
    """They tell rows apart only if train shows that they matter. A date never does: each copy gets a new one."""
    undated = tuple(replace(each, tells_rows_apart=each.type != "date") for each in info.features)
    keys, strata = (
        as_compared(train, replace(info, features=undated)).feature_keys,
        kind_of(info).strata(train.known_labels),
    )
    rows_of = defaultdict(list)
    for row, text in enumerate(train.repeat_keys):
        rows_of[text].append(row)
    varied = [rows for rows in rows_of.values() if len({keys[row] for row in rows}) > 1]
    changing = [rows for rows in varied if len(set(strata[rows])) > 1]
    are_many = len(changing) >= max(LEAST_TEXTS, LEAST_SHARE * len(varied))
    fill_train = 2 * sum(map(len, changing)) > len(train)
    return undated if are_many or fill_train else tuple(replace(each, tells_rows_apart=False) for each in undated)


def as_compared(rows: Split, info: TaskInfo) -> Split:
    """With only the features that tell rows apart."""
    if not info.features:
        return rows
    kept = [feature.tells_rows_apart for feature in info.features]
    return replace(rows, carried={FEATURE.name: [tuple(compress(cells, kept)) for cells in rows.features]})
