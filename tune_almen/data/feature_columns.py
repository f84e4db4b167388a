"""The steps of loading a task that concern its features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.features.unreadable import UnreadableCells
from almen_runtime.rows.feature import Feature
from almen_runtime.rows.roles import AUTO
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, listed
from search_spaces.schema import Data
from tune_almen.features.choice import (
    GIVEAWAY,
    LIKE_A_GROUP,
    left_out_in_words,
    named_features,
    safe_features,
    with_cells,
    with_features,
)
from tune_almen.features.learning import learnt_feature
from tune_almen.features.offer import offer
from tune_almen.kinds import kind_of
from tune_almen.leaks.resent_rows import judged_features
from tune_almen.task import Task

Splits = dict[str, Split]


class FeatureColumns:
    """`tables` have just the rows of the splits. `stored` is the task of a run that goes on."""

    def __init__(self, tables: Mapping[str, Table], data: Data, stored: TaskInfo | None, notify: Notify) -> None:
        self._tables, self._data, self._stored, self._notify = tables, data, stored, notify
        self._left_out: dict[str, str] = {}

    def chosen(self, info: TaskInfo, splits: Splits) -> tuple[TaskInfo, Splits]:
        """Before the checks for leaks, which must see what the models will."""
        if self._data.features != AUTO and not info.feature_columns:
            return info, splits
        if not kind_of(info).readout.takes_features:
            raise InputError(
                f"--features is for a label of a whole row, and this is {kind_of(info).title}. Leave it out."
            )
        if info.feature_columns:
            found = named_features(self._tables["train"], splits["train"], info, self._data.allow_label_in_text)
        else:
            found = safe_features(self._open_tables(), splits["train"], info)
        self._left_out = found.left_out
        info, splits = self._with_cells(with_features(info, found.features), splits)
        return with_features(info, judged_features(splits["train"], info)), splits

    def _open_tables(self) -> Mapping[str, Table]:
        """A stored run keeps its choice, though the test file that narrowed it may not be read again.

        Its group may have been a feature until the checks found it, and they must see the same again.
        """
        if self._stored is None:
            return self._tables
        train, kept = (
            self._tables["train"],
            {*self._stored.used, *self._stored.feature_columns, self._stored.group_column},
        )
        return {**self._tables, "train": train.without([name for name in train.columns if name not in kept])}

    def settled(self, info: TaskInfo, splits: Splits) -> tuple[TaskInfo, Splits]:
        """After those checks, which may have found that a column holds groups."""
        if info.group_column in self._left_out:
            self._left_out[str(info.group_column)] = "the group"
        if self._data.features == AUTO and info.group_column in info.feature_columns:
            self._left_out[str(info.group_column)] = "the group"
            others = tuple(feature for feature in info.features if feature.name != info.group_column)
            return self._with_cells(with_features(info, others), splits)
        is_open = self._data.features is None and self._stored is None and kind_of(info).readout.takes_features
        if is_open and (offered := offer(self._tables, splits["train"], info)):
            self._notify(offered)
        return info, splits

    def learnt(self, task: Task, given: Splits) -> Task:
        """What the models know of a column comes from train alone, without the rows that were held out of it."""
        info = task.info
        if self._stored is not None and self._stored.feature_columns == info.feature_columns:
            info = with_features(info, self._stored.features)
        else:
            columns = zip(info.features, zip(*task.train.features, strict=True), strict=True)
            info = with_features(info, tuple(_learnt_again(each, cells, task.train) for each, cells in columns))
        for line in self._described(info, given):
            self._notify(line)
        return replace(task, info=info)

    def _with_cells(self, info: TaskInfo, splits: Splits) -> tuple[TaskInfo, Splits]:
        return info, {name: with_cells(split, self._tables[name], info) for name, split in splits.items()}

    def _described(self, info: TaskInfo, given: Splits) -> Iterator[str]:
        if info.features:
            types = dict.fromkeys(feature.type for feature in info.features)
            parts = (f"{each} {listed([one.name for one in info.features if one.type == each])}" for each in types)
            yield f"Features: {'; '.join(parts)}. Rows to predict will need these columns."
        elif self._data.features == AUTO:
            yield "Features: none, since no other column can be used."
        if self._left_out:
            mend = " Name one with --features and --allow-label-in-text if new rows will have it."
            yield (
                f"Left out of the features: {left_out_in_words(self._left_out)}."
                + (mend if GIVEAWAY in self._left_out.values() else "")
            )
        if LIKE_A_GROUP in self._left_out.values():
            yield "If new rows will share the values of a column that repeats like a group, name it with --features."
        unreadable = UnreadableCells(info.features)
        for name, split in given.items() if info.features else ():
            unreadable.count(self._tables[name], with_cells(split, self._tables[name], info))
        yield from unreadable.warnings()


def _learnt_again(feature: Feature, cells: Sequence[str], train: Split) -> Feature:
    own = learnt_feature(feature.name, cells, train.groups)
    return replace(own, is_written=feature.is_written and own.type != "text", tells_rows_apart=feature.tells_rows_apart)
