"""What a kind of task defines for reading, training and storing."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tune_almen.data.labels import Labelled, LabelScheme
from tune_almen.data.rows import Columns
from tune_almen.data.tables import Table, listed
from tune_almen.data.task import Split, Task, TaskInfo
from tune_almen.data.text.truncation import TokenizedRows, longest_first
from tune_almen.metrics import METRICS, Array, Metric, at_chance, log_loss
from tune_almen.training.recipe import Head

SMALL_DEV = 100
"""A dev split of fewer rows gets a warning."""


class TaskKind(ABC):
    """The defaults suit a text or a pair whose label is one index into `TaskInfo.labels`."""

    name: str
    """As `TaskInfo.kind` stores it."""
    metrics: Mapping[str, Metric] = METRICS
    targets = "index"
    """What a row's label is. It selects among the losses of `training/losses.py`."""
    has_classes = False
    """Whether each label must stay in train, and whether sampling and class weights apply."""

    # Reading

    @abstractmethod
    def fits(self, train: Table, columns: Columns) -> bool:
        """Whether a train file is of this kind."""

    @abstractmethod
    def label_scheme(
        self, labelled: Mapping[str, Labelled], columns: Columns, width: int, base: int | None
    ) -> LabelScheme:
        """How the label cells of each split are read. `width` is the most options in a row, and `base` the flag."""

    def fixed_scheme(self, info: TaskInfo) -> LabelScheme:
        """The same for a built-in task, whose labels are known."""
        return LabelScheme(info.labels, "class")

    @abstractmethod
    def with_metric(self, info: TaskInfo, labels: Array, metric: str | None, positive: str | None) -> TaskInfo:
        """The task with the metric and the positive class that were asked for, or that suit these labels."""

    def check_labels(self, split: str, cells: Labelled, labels: Array, info: TaskInfo) -> Iterable[str]:
        """Refuse train or dev labels that are of no use, and give warnings of doubtful ones."""
        return ()

    def describe_columns(self, info: TaskInfo, label_form: str) -> str:
        pair = " pair" if len(info.text_columns) == 2 else ""
        return f"text{pair} {listed(info.text_columns)}; label {info.label_column!r}"

    def diagnostics(self, task: Task) -> Iterable[str]:
        """Further lines about a task that has been read."""
        return ()

    def strata(self, labels: Array) -> Array:
        """A whole number for each row. Hold-outs, subsets and folds keep each number's share."""
        return labels

    # Storing

    def label_values(self, info: TaskInfo, labels: Array) -> list[Any]:
        """Labels or answers as the user wrote them."""
        return [info.labels[label] for label in labels.tolist()]

    def stored_labels(self, info: TaskInfo, values: Array) -> Array:
        """The labels in a Parquet column. Raises ValueError if they are damaged."""
        if values.min() < 0 or values.max() >= len(info.labels):
            raise ValueError(f"a label is not an index from 0 to {len(info.labels) - 1}")
        return values.astype(np.int64)

    # From a row to the model's input

    def placeholders(self, info: TaskInfo) -> tuple[str, ...]:
        """What a template calls each part of a sequence."""
        return ("text", "text_pair")[: len(info.text_columns)]

    def sequences(self, split: Split) -> Iterator[list[tuple[str, ...]]]:
        """For each row, the sequences that the model reads. A sequence is a text or a pair."""
        return ([texts] for texts in split.texts)

    def truncation_ranks(self, rows: TokenizedRows) -> Array:
        return longest_first(rows)

    # The model's output. A row's logits are the outputs of its sequences, end to end.

    @abstractmethod
    def head(self, info: TaskInfo) -> Head:
        """The model's output layer."""

    def dev_loss(self, logits: Array, labels: Array) -> float:
        return float(log_loss(logits, labels))

    def at_chance(self, logits: Array, labels: Array) -> bool:
        return at_chance(logits, labels)

    def baseline(self, info: TaskInfo, train_labels: Array, rows: int) -> Array:
        """The logits of a model that ignores the text, and gives each label its share in train."""
        counts = np.bincount(train_labels, minlength=len(info.labels)) + 1e-9
        return np.broadcast_to(np.log(counts / counts.sum()), (rows, len(counts)))
