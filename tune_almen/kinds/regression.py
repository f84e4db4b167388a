"""Regression: a text or a pair has a number."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from almen_runtime.answers.forms import NumberForm
from almen_runtime.answers.scales import NumberScale
from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.rows.roles import Roles
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, label_key, quoted
from tune_almen.kinds.base import TaskKind
from tune_almen.labels.numbers import are_amounts, missing_marks, number_in
from tune_almen.labels.scheme import Labelled, LabelScheme, check_filled
from tune_almen.metrics import Metric
from tune_almen.task import Task
from tune_almen.training.recipe import Head

_LARGEST = 1e14
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_MOST_RATINGS = 11
"""More whole numbers from 0 than a scale from 0 to 10 has are the indexes of classes."""
_STRATA = 10


def _pearson(values: Array, labels: Array) -> Array:
    values, labels = values - values.mean(axis=-1, keepdims=True), labels - labels.mean()
    spread = np.sqrt((values**2).sum(axis=-1) * (labels @ labels))
    return values @ labels / np.where(spread > 0, spread, 1)


def _spearman(values: Array, labels: Array) -> Array:
    from scipy.stats import rankdata  # Slow to import.

    return _pearson(rankdata(values, axis=-1), rankdata(labels))


def _metric(name: str, title: str, of_values: Any, higher_is_better: bool) -> Metric:
    return Metric(
        name, title, None, lambda logits, labels: of_values(logits[..., 0].astype(float), labels), higher_is_better
    )


METRICS = {
    each.name: each
    for each in (
        _metric("rmse", "RMSE", lambda values, labels: np.sqrt(((values - labels) ** 2).mean(axis=-1)), False),
        _metric("mae", "MAE", lambda values, labels: np.abs(values - labels).mean(axis=-1), False),
        _metric("pearson", "Pearson correlation", _pearson, True),
        _metric("spearman", "Spearman correlation", _spearman, True),
    )
}
"""They take answers. Those of `kind_of(task)` take logits."""


def _of_logits(metric: Metric, scale: NumberScale) -> Metric:
    def scores(logits: Array, labels: Array) -> Array:
        return metric.scores(scale.numbers(scale.capped(logits)), labels)

    return replace(metric, from_logits=scores)


@dataclass(frozen=True)
class _Numbers(LabelScheme):
    def read(self, labelled: Labelled) -> Array:
        check_filled(labelled)
        cells, where = labelled.cells, labelled.table.where
        by_cell = {cell: number_in(cell) for cell in set(cells)}
        values = np.array([by_cell[cell] for cell in cells])
        if len(wrong := np.flatnonzero(~(np.abs(values) < _LARGEST))):
            raise InputError(
                f"{where(int(wrong[0]))}: the score {quoted(cells[wrong[0]])} is no number under {_LARGEST:g} "
                f"({len(wrong):,} in all). Correct it, or leave such rows out with --drop-labels."
            )
        commas = [cell for cell in by_cell if "," in cell]
        if commas and all(_GROUPED.fullmatch(cell.strip()) for cell in commas):
            raise InputError(
                f"{where(cells.index(commas[0]))}: the comma in {quoted(commas[0])} could mark decimals or thousands. "
                "Write the scores with a decimal point, and with no other separator."
            )
        return values

    def unknown(self, labelled: Labelled) -> Counter[str]:
        return Counter()

    def is_withheld(self, labelled: Labelled) -> bool:
        keys = {label_key(cell) for cell in set(labelled.cells)}
        return keys <= {"", "?"} or (keys == {"-1"} and len(labelled.cells) > 1)


class Regression(TaskKind):
    name = title = "regression"
    form = NumberForm()
    targets, stronger_penalties = "number", (5.0,)
    baseline_name, has_probabilities = "mean", False

    def __init__(self, scale: NumberScale = TaskKind.scale) -> None:
        self.scale = scale
        self.metrics = {name: _of_logits(metric, scale) for name, metric in METRICS.items()}

    def for_task(self, info: TaskInfo) -> TaskKind:
        return type(self)(NumberScale.of(info))

    def fits(self, train: Table, roles: Roles) -> bool:
        return not roles.choice_columns and are_amounts(train, str(roles.label_column))

    def missing_marks(self, cells: Iterable[str]) -> set[str]:
        return missing_marks(cells)

    def other_reading(self, train: Table, roles: Roles) -> str | None:
        values = sorted({number_in(cell) for cell in set(train.column(str(roles.label_column)))})
        are_indexes = values == list(range(len(values))) and len(values) > _MOST_RATINGS
        if roles.choice_columns or len(values) < 4 or any(map(math.isnan, values)) or are_indexes:
            return None
        return "If the labels are ratings or amounts, --kind regression predicts them as numbers."

    def label_scheme(self, labelled: Mapping[str, Labelled], roles: Roles, width: int, base: int | None) -> LabelScheme:
        return self.fixed_scheme_of((labelled["train"].column,))

    def fixed_scheme_of(self, names: tuple[str, ...]) -> LabelScheme:
        return _Numbers(names, "a number")

    def check_labels(self, split: str, cells: Labelled, labels: Array, info: TaskInfo) -> Iterator[str]:
        if np.ptp(labels) == 0:
            raise InputError(
                f"Every row of {cells.table.name} has the score {labels[0]:g}. Add others, or check --label."
            )
        if abs(labels.mean()) > 1e5 * labels.std():
            raise InputError(
                f"The scores of {cells.table.name} differ only in their last digits, and a model holds seven. Subtract "
                f"{labels.mean():.6g} from them all."
            )
        low, high = np.percentile(labels, [5, 95])
        far = np.flatnonzero(np.abs(labels - (low + high) / 2) > 20 * (high - low))
        if len(far) and high > low:
            yield (
                f"Warning: {cells.table.where(int(far[0]))} has the score {labels[far[0]]:g}, though most lie from "
                f"{low:g} to {high:g}. Check it, or use --loss huber, which minds such rows less."
            )

    def diagnostics(self, task: Task) -> Iterator[str]:
        labels = task.train.known_labels
        yield f"Scores in train: from {labels.min():.4g} to {labels.max():.4g}, with a mean of {labels.mean():.4g}."
        if self.scale.is_log:
            yield (
                f"Models learn {self.scale.logit_name(task.info.labels[0])}, and answers and scores stay in your unit. "
                "--scale plain has them learn the numbers as they are."
            )

    def strata(self, labels: Array) -> Array:
        edges = np.quantile(labels, np.arange(1, _STRATA) / _STRATA)
        return np.unique(np.searchsorted(edges, labels), return_inverse=True)[1]

    def stored_labels(self, info: TaskInfo, values: Array) -> Array:
        if values.ndim != 1 or not np.isfinite(values).all():
            raise ValueError("a label is no number")
        return values.astype(float)

    def head(self, info: TaskInfo) -> Head:
        return Head(1, (self.scale.logit_name(info.labels[0]),), "regression")

    def dev_loss(self, logits: Array, labels: Array) -> float:
        """The squared error, as a share of that of always answering the mean."""
        targets = self.scale.logits(labels)
        return float(((logits[:, 0] - targets) ** 2).mean() / (targets.var() or 1))

    def at_chance(self, logits: Array, labels: Array) -> bool:
        return METRICS["pearson"].score(logits, self.scale.logits(labels)) < min(0.2, 2 / len(labels) ** 0.5)

    def baseline(self, info: TaskInfo, train_labels: Array, rows: int) -> Array:
        return self.scale.logits(np.full((rows, 1), train_labels.mean()))
