"""What a kind of task defines for reading, training and storing."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from almen_runtime.answers.forms import AnswerForm
from almen_runtime.answers.scales import NumberScale
from almen_runtime.arrays import Array
from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.readout.base import Readout
from almen_runtime.readout.encoded import Encoded
from almen_runtime.readout.kinds import ONE_SEQUENCE, READOUTS
from almen_runtime.rows.roles import Roles
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, listed, quoted
from almen_runtime.text.words import Cuts
from tune_almen.labels.scheme import Labelled, LabelScheme
from tune_almen.labels.unlabelled import with_single_labels
from tune_almen.metrics import METRICS, Metric, at_chance, log_loss, metric_named
from tune_almen.task import Task
from tune_almen.training.recipe import Head

if TYPE_CHECKING:
    from search_spaces.schema import Data

SMALL_DEV = 100
"""A dev split of fewer rows gets a warning."""
_LABELS_SHOWN = 12


def with_counts(labels: Sequence[str], counts: Array) -> str:
    """The first labels, each with its count."""
    shown = ", ".join(f"{quoted(name)} {count:,}" for name, count in zip(labels[:_LABELS_SHOWN], counts, strict=False))
    return shown if len(labels) <= _LABELS_SHOWN else f"{shown} and {len(labels) - _LABELS_SHOWN:,} more"


class TaskKind(ABC):
    """The defaults suit a text or a pair whose label is one index into `TaskInfo.labels`."""

    name: str
    """As `TaskInfo.kind` stores it."""
    title: str
    """As `--kind` and the plan name it."""
    metrics: Mapping[str, Metric] = METRICS
    form = AnswerForm()
    """How its labels and answers are written."""
    targets = "index"
    """What a row's label is. It selects among the losses of `training/losses.py`."""
    has_classes = False
    """Whether each label must stay in train, and whether sampling and class weights apply."""
    has_rare_labels = False
    """Whether each of the `strata` must stay in train, though it has no classes."""
    has_options = False
    has_probabilities = True
    baseline_name = "majority"
    stronger_penalties: tuple[float, ...] = ()
    """Multiples of a quick member's strongest penalty, to try as well."""
    scale = NumberScale()
    """What lies between labels and logits, if they are numbers."""

    def for_task(self, info: TaskInfo) -> "TaskKind":
        """For a kind whose logits mean something else from task to task."""
        return self

    @property
    def readout(self) -> Readout:
        return READOUTS.get(self.name, ONE_SEQUENCE)

    # Reading

    @abstractmethod
    def fits(self, train: Table, roles: Roles) -> bool:
        """Whether a train file is of this kind."""

    def other_reading(self, train: Table, roles: Roles) -> str | None:
        """For a file that is read as classes but might be of this kind, a sentence on how to say so."""
        return None

    def with_plain_labels(self, table: Table, roles: Roles, data: "Data", train: Labelled) -> Table:
        """The table with its labels in the form that the scheme reads, and with an empty cell for a skipped row."""
        return with_single_labels(table, str(roles.label_column))

    def in_one_form(self, tables: list[Table], roles: Roles, notify: Notify) -> list[Table]:
        """Tables with plain labels and the same roles, so that their rows can be read as those of one."""
        return tables

    def missing_marks(self, cells: Iterable[str]) -> set[str]:
        """The labels that in this kind can only mean "no label", as `label_key` gives them."""
        return set()

    def word_cuts(self, labelled: Iterable[Labelled]) -> Cuts | None:
        """For a kind that answers for words: where those must be cut, so that these labels can be given exactly."""
        return None

    @abstractmethod
    def label_scheme(self, labelled: Mapping[str, Labelled], roles: Roles, width: int, base: int | None) -> LabelScheme:
        """How the label cells of each split are read. `width` is the most options in a row, and `base` the flag."""

    def fixed_scheme_of(self, names: tuple[str, ...]) -> LabelScheme:
        """The same for a task whose `TaskInfo.labels` are known."""
        return LabelScheme(names, "class")

    def scheme_of(self, info: TaskInfo) -> LabelScheme:
        """For further rows of a task that has been read."""
        return self.fixed_scheme_of(info.labels)

    def with_metric(self, info: TaskInfo, labels: Array, metric: str | None, positive: str | None) -> TaskInfo:
        """The task with the metric and the positive class that were asked for, or that suit these labels."""
        if positive is not None:
            raise InputError(f"--positive needs a task with two classes, and this one is {self.title}. Leave it out.")
        return replace(info, metric=metric_named(metric or info.metric or next(iter(self.metrics)), self.metrics).name)

    def label_notes(self, cells: Labelled) -> Iterable[str]:
        """What had to be changed in the labels of any split."""
        return ()

    def shown_labels(self, info: TaskInfo) -> tuple[str, ...]:
        """The classes, the labels or the types of entity."""
        return info.labels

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
        return self.form.label_values(info, labels)

    def stored_labels(self, info: TaskInfo, values: Array) -> Array:
        """The labels in a Parquet column. Raises ValueError if they are damaged."""
        if values.min() < 0 or values.max() >= len(info.labels):
            raise ValueError(f"a label is not an index from 0 to {len(info.labels) - 1}")
        return values.astype(np.int64)

    # The model's output. A row's logits are the outputs of its sequences, end to end.

    @abstractmethod
    def head(self, info: TaskInfo) -> Head:
        """The model's output layer."""

    def finite_logits(self, info: TaskInfo, rows: Encoded) -> int:
        """How many of these rows' logits are finite, unless the model has diverged."""
        return int(rows.answers_a_row.sum()) * self.head(info).outputs

    def dev_loss(self, logits: Array, labels: Array) -> float:
        return float(log_loss(logits, labels))

    def at_chance(self, logits: Array, labels: Array) -> bool:
        return at_chance(logits, labels)

    def baseline(self, info: TaskInfo, train_labels: Array, rows: int) -> Array:
        """The logits of a model that ignores the text, and gives each label its share in train."""
        counts = np.bincount(train_labels, minlength=len(info.labels)) + 1e-9
        return np.broadcast_to(np.log(counts / counts.sum()), (rows, len(counts)))
