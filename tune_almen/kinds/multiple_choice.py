"""Multiple choice: one scorer rates each of a row's options, and the label says which is right."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import TYPE_CHECKING

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.rows.roles import Roles
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, label_key, listed, quoted
from tune_almen.kinds.base import TaskKind
from tune_almen.labels.scheme import Labelled, LabelScheme, check_filled, label_indexes
from tune_almen.metrics import metric_named
from tune_almen.training.recipe import Head

if TYPE_CHECKING:
    from search_spaces.schema import Data


class MultipleChoice(TaskKind):
    name, title, has_options = "choice", "multiple-choice", True

    def fits(self, train: Table, roles: Roles) -> bool:
        return bool(roles.choice_columns)

    def label_scheme(self, labelled: Mapping[str, Labelled], roles: Roles, width: int, base: int | None) -> LabelScheme:
        return _scheme(
            [cells for split, cells in labelled.items() if split != "test"], width, roles.choice_columns, base
        )

    def with_plain_labels(self, table: Table, roles: Roles, data: "Data", train: Labelled) -> Table:
        """An option may well read "[1]", so only a tool's own lists are taken apart."""
        return (
            super().with_plain_labels(table, roles, data, train)
            if roles.label_column in table.marks_unlabelled
            else table
        )

    def fixed_scheme_of(self, names: tuple[str, ...]) -> LabelScheme:
        return _ByPosition(names, " or ".join(names))

    def scheme_of(self, info: TaskInfo) -> LabelScheme:
        return (
            _ByText(info.labels, "the option's text", True) if info.labels_are_option_texts else super().scheme_of(info)
        )

    def with_metric(self, info: TaskInfo, labels: Array, metric: str | None, positive: str | None) -> TaskInfo:
        if positive is not None:
            raise InputError("--positive needs a task with two classes, and this one is multiple choice. Leave it out.")
        metric = metric_named(metric or info.metric or "accuracy").name
        if metric == "f1":
            raise InputError("The metric f1 needs two classes, and this task is multiple choice. Use macro-f1.")
        return replace(info, metric=metric)

    def describe_columns(self, info: TaskInfo, label_form: str) -> str:
        context = f"context {listed(info.text_columns)}" if info.text_columns else "no context"
        return f"{context}; options {listed(info.choice_columns)}; label {info.label_column!r} (by {label_form})"

    def head(self, info: TaskInfo) -> Head:
        return Head(outputs=1)


class _ByPosition(LabelScheme):
    """`(B)` and `b.` are `B`."""

    def indexes(self, labelled: Labelled) -> Array:
        indexes = label_indexes(labelled.cells, self.names, lambda cell: label_key(label_key(cell).strip("().:")))
        return np.where(indexes < [len(row) for row in labelled.options], indexes, -1)

    def unknown(self, labelled: Labelled) -> Counter[str]:
        """A label that names no option is a fault, and no new class."""
        return Counter()

    def fault(self, labelled: Labelled, row: int) -> str:
        label, count = quoted(labelled.cells[row]), len(labelled.options[row])
        return f": the label {label} names none of the row's {count} options by {self.description}. Correct it"


class _ByText(_ByPosition):
    def indexes(self, labelled: Labelled) -> Array:
        return np.array(list(map(_option_index, labelled.cells, labelled.options)), np.int64)


def _scheme(known: Sequence[Labelled], width: int, columns: Sequence[str], base: int | None) -> LabelScheme:
    """How the labels of train and dev name an option."""
    for labelled in known:
        check_filled(labelled)
    numbered = [_ByPosition(tuple(str(n + first) for n in range(width)), f"position from {first}") for first in (0, 1)]
    if base is not None:
        return numbered[base]
    letters = tuple(_letters(n) for n in range(width))
    is_lower = 2 * sum(cell.islower() for cell in known[0].cells) > len(known[0].cells)
    schemes: list[LabelScheme] = [
        _ByPosition(tuple(name.lower() for name in letters) if is_lower else letters, "letter"),
        *numbered,
        _ByText(letters, "the option's text", by_option_text=True),
    ]
    if len(columns) > 1 and not any(name.isdigit() for name in columns):
        schemes.append(_ByPosition(tuple(columns[:width]), "the option's column"))
    readings = [np.concatenate([scheme.indexes(labelled) for labelled in known]) for scheme in schemes]
    fitting = [(scheme, reading) for scheme, reading in zip(schemes, readings, strict=True) if (reading >= 0).all()]
    if not fitting:
        # Reading by the nearest scheme names the rows at fault.
        return max(zip(schemes, readings, strict=True), key=lambda pair: (pair[1] >= 0).sum())[0]
    scheme, reading = fitting[0]
    for other, other_reading in fitting[1:]:
        if not np.array_equal(reading, other_reading):
            advice = "Add --label-base 0 or --label-base 1"
            if other.by_option_text:
                advice = f"{advice} if they are positions, or else write them as letters"
                advice = advice if scheme in numbered else "Write them as positions, and add --label-base 0 or 1"
            raise InputError(
                f"The labels in {known[0].table.name} could name an option by {scheme.description} or by "
                f"{other.description}. {advice}."
            )
    return scheme


def _letters(index: int) -> str:
    """A to Z, then AA, AB and so on."""
    return (_letters(index // 26 - 1) if index >= 26 else "") + ascii_uppercase[index % 26]


def _option_index(cell: str, options: tuple[str, ...]) -> int:
    # Options may differ only in case, so an exact match comes first.
    if cell.strip() in options:
        return options.index(cell.strip())
    key = label_key(cell)
    return next((index for index, option in enumerate(options) if label_key(option) == key), -1)
