"""What the run that `--from` names means for reading a task: its metric, its features and its rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from almen_runtime.errors import InputError
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import listed
from almen_runtime.wording import counted
from tune_almen.kinds import kind_of
from tune_almen.leaks.resent_rows import as_compared
from tune_almen.leaks.sides import DEV, TRAIN, Sides
from tune_almen.leaks.word_hashes import row_keys
from tune_almen.store.inheritance import Inheritance
from tune_almen.task import Task

_MOST_MISSING = 0.1
"""If more than this share of the old rows is gone, their file was probably forgotten."""


@dataclass(frozen=True, eq=False)
class Ancestry:
    record: Inheritance
    rows: Sides
    """Of the old run, and of those that it came from."""

    def with_metric(self, info: TaskInfo, labels: np.ndarray, metric: str | None, positive: str | None) -> TaskInfo:
        """Unless others are named, the old metric and positive class, whatever the classes' shares have become."""
        old, kind = self.record.task, kind_of(info)
        if old.kind != info.kind:
            raise _another_task(f"it is {kind_of(old).title}, and these rows are {kind.title}")
        if old.name != info.name and info.name != "custom":
            raise _another_task(f"it is not of the task {info.name}")
        keeps_positive = old.positive is not None and set(old.labels) == set(info.labels)
        if positive is None and keeps_positive:
            positive = old.labels[old.positive or 0]
        if metric is None:
            metric = "macro-f1" if old.metric == "f1" and len(info.labels) > 2 else old.metric
        return kind.with_metric(info, labels, metric, positive)

    def with_features(self, info: TaskInfo) -> TaskInfo:
        """Rows must be compared as the old run's were hashed."""
        old = self.record.task
        if len(old.text_columns) != len(info.text_columns):
            raise _another_task(f"it reads {listed(old.text_columns)}, and these rows have {listed(info.text_columns)}")
        if old.feature_columns != info.feature_columns:
            had, has = (listed(each.feature_columns) or "none" for each in (old, info))
            raise _another_task(f"its features are {had}, and those of these rows are {has}")
        pairs = zip(info.features, old.features, strict=True)
        return replace(info, features=tuple(replace(new, tells_rows_apart=was.tells_rows_apart) for new, was in pairs))

    def found_in(self, train: Split, info: TaskInfo) -> Self:
        """Train rows without hashes are known by their fingerprint, if rows were only added after them."""
        if self.record.knows_train:
            return self
        is_dev = np.isin(row_keys(as_compared(train, info)), self.rows.seen.keys)
        for among in (np.flatnonzero(~is_dev), np.arange(len(train))):
            first = train.take(among[: self.record.train_rows])
            if first.fingerprint == self.record.train_fingerprint:
                rows = Sides.joined([Sides.of(first, info, TRAIN), self.rows])
                return type(self)(replace(self.record, knows_train=True), rows)
        return self

    def marked(self, splits: Mapping[str, Split], info: TaskInfo) -> dict[str, Split]:
        """A given dev row overlaps if the old weights have learnt it, and a test row if the old run had it at all."""
        marked = dict(splits)
        for name in splits.keys() - {"train"}:
            overlaps = np.ones(len(splits[name]), bool)
            overlaps[splits[name].fresh_rows] = False
            for side, touches in self.rows.without_folds().touched_by(splits[name], info).items():
                if name == "test" or side != DEV:
                    overlaps |= touches
            marked[name] = replace(splits[name], overlaps=overlaps if overlaps.any() else None)
        return marked

    def described(self, task: Task) -> Iterator[str]:
        old, info = self.record.task, task.info
        if task.is_new is not None:
            yield f"New to the old run: {int(task.is_new.sum()):,} of {len(task.train):,} train rows."
        if new := [label for label in kind_of(info).shown_labels(info) if label not in kind_of(old).shown_labels(old)]:
            yield f"New labels: {listed(new)}."
        present = np.concatenate([row_keys(as_compared(each, info)) for each in task.splits.values()])
        missing = int((~np.isin(self.rows.seen.keys, present)).sum())
        if missing > _MOST_MISSING * len(self.rows.sides) and not task.subset_of:
            yield (
                f"Warning: these rows lack {counted(missing, 'row')} of the old run, which the models will forget. "
                "Name the old train file too: --train OLD NEW."
            )


def _another_task(difference: str) -> InputError:
    return InputError(f"The run that --from names is of another task: {difference}. Leave out --from.")
