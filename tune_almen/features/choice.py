"""Which columns are features: those that the user names, or with `auto` all that are safe."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from almen_runtime import limits
from almen_runtime.arrays import numbered
from almen_runtime.errors import InputError
from almen_runtime.features.values import column_values, is_missing
from almen_runtime.rows.cells import read_rows
from almen_runtime.rows.feature import Feature
from almen_runtime.rows.roles import FEATURE, Roles
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, listed, names
from tune_almen.features.giveaways import GIVES_AWAY, skill, states_labels
from tune_almen.features.learning import learnt_feature
from tune_almen.kinds import kind_of
from tune_almen.leaks import identifiers

MOST_WRITTEN = 12
"""An encoder reads so many numbers, categories and dates before its text: those that tell most by themselves."""
GIVEAWAY = "gives the label away"
LIKE_A_GROUP = "repeats like a group"
_ID_NAME = re.compile(r"(^|[^a-z])((uu|gu)?id|index|unnamed: \d+)$")
_SPLIT_NAMES = ("split", "fold", "kfold", "partition")
_UNIQUE = 0.95
_SAMPLE_ROWS = 5000


@dataclass(frozen=True)
class Candidates:
    skills: dict[Feature, float] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each of the other columns is."""

    @property
    def features(self) -> tuple[Feature, ...]:
        by_skill = sorted((each for each in self.skills if each.type != "text"), key=lambda each: -self.skills[each])
        written = set(by_skill[:MOST_WRITTEN])
        return tuple(replace(each, is_written=each in written) for each in self.skills)


def named_features(table: Table, train: Split, info: TaskInfo, allows_labels: bool) -> Candidates:
    if len(info.feature_columns) > limits.FEATURES:
        raise InputError(f"--features names {len(info.feature_columns)} columns. The limit is {limits.FEATURES}.")
    found = Candidates()
    for name in info.feature_columns:
        if all(map(is_missing, set(table.column(name)))):
            raise InputError(f"The column {name!r} of {table.name} is empty. Leave it out of --features.")
        feature = learnt_feature(name, table.column(name))
        found.skills[feature] = _skill(feature, table, train, info)
        if found.skills[feature] >= GIVES_AWAY and not allows_labels:
            raise InputError(
                f"The column {name!r} of {table.name} {GIVEAWAY}: it alone settles a label in nearly all rows, as "
                "a field does that is filled in after the answer. A model would learn only that, and its score would "
                "not hold. Leave it out of --features. If new rows will have it too, add --allow-label-in-text."
            )
    return found


def safe_features(tables: Mapping[str, Table], train: Split, info: TaskInfo) -> Candidates:
    """Of the columns that have no other job. That of the time may be one too."""
    table, found = tables["train"], Candidates()
    jobs = {info.id_column: "the id", info.group_column: "the group", info.split_column: "the split"}
    for name in (name for name in table.columns if name not in (*info.inputs, info.label_column)):
        if any(re.match(rf"{re.escape(name)}[.\[]", path) for path in (*info.inputs, str(info.label_column))):
            continue  # The text or the label was taken out of it.
        if reason := jobs.get(name) or _unfit_by_name(name, tables):
            found.left_out[name] = reason
            continue
        feature = learnt_feature(name, table.column(name))
        if reason := _unfit_by_cells(feature, table.column(name)):
            found.left_out[name] = reason
        elif (told := _skill(feature, table, train, info)) >= GIVES_AWAY:
            found.left_out[name] = GIVEAWAY
        elif _is_like_a_group(feature, table.column(name), train, info):
            found.left_out[name] = LIKE_A_GROUP
        else:
            found.skills[feature] = told
    for feature in sorted(found.skills, key=lambda each: -found.skills[each])[limits.FEATURES :]:
        del found.skills[feature]
        found.left_out[feature.name] = f"over the limit of {limits.FEATURES}"
    return found


def _unfit_by_name(name: str, tables: Mapping[str, Table]) -> str | None:
    if _ID_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()) or names.bare(name) in names.IDS:
        return "an id"
    if names.bare(name) in _SPLIT_NAMES:
        return "a split"
    return next((f"not in {split}" for split, table in tables.items() if table.find(name) is None), None)


def _unfit_by_cells(feature: Feature, column: list[str]) -> str | None:
    cells = column[:_SAMPLE_ROWS]
    filled = [cell for cell in cells if not is_missing(cell)]
    if not filled and all(map(is_missing, set(column))):
        return "empty"
    if len(set(column)) == 1:
        return "always the same"
    are_unique = bool(filled) and len(set(filled)) >= _UNIQUE * len(filled)
    if are_unique and (feature.type == "category" or (feature.type == "number" and _are_serial(feature, filled))):
        return "an id"
    return "no value is common" if feature.type == "category" and not feature.categories else None


def _is_like_a_group(feature: Feature, column: list[str], train: Split, info: TaskInfo) -> bool:
    """A model would learn each customer's usual label, and store their names. Amounts and dates repeat too."""
    if feature.type != "category" and not identifiers.is_group_name(feature.name):
        return False
    keys = identifiers.without_placeholders(identifiers.group_keys(column), len(train))
    strata = kind_of(info).strata(train.known_labels)
    return identifiers.repeats_like_ids(feature.name, keys, strata, numbered(train.repeat_keys))


def _are_serial(feature: Feature, cells: list[str]) -> bool:
    """Whole numbers that count the rows, or that are all as long as a reference number."""
    values = column_values(feature, cells)
    is_counting = np.nanmax(values) - np.nanmin(values) < 2 * len(values)
    is_sorted = bool((np.diff(values) > 0).all())
    is_reference = len(set(map(len, cells))) == 1 and len(cells[0]) > 10
    return all(map(str.isdecimal, cells)) and (is_counting or is_sorted or is_reference)


def _skill(feature: Feature, table: Table, train: Split, info: TaskInfo) -> float:
    if feature.type == "text" and states_labels(table, feature.name, train, info):
        return 1.0
    return skill(feature, table.column(feature.name), train.known_labels)


def with_features(info: TaskInfo, features: tuple[Feature, ...]) -> TaskInfo:
    return replace(info, feature_columns=tuple(feature.name for feature in features), features=features)


def with_cells(split: Split, table: Table, info: TaskInfo) -> Split:
    """`table` has just the rows of the split."""
    others = {role: cells for role, cells in split.carried.items() if role != FEATURE.name}
    return replace(split, carried=others | dict(read_rows(table, Roles(feature_columns=info.feature_columns)).carried))


def left_out_in_words(left_out: Mapping[str, str]) -> str:
    reasons = dict.fromkeys(left_out.values())
    return "; ".join(f"{listed([name for name in left_out if left_out[name] == each])} ({each})" for each in reasons)
