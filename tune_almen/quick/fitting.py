"""Fitting a quick member's linear model: its penalty is chosen on dev or in the folds, and never on test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.lines import flat_labels, full_width, lines_a_row, lines_of
from almen_runtime.rows.split import Split
from tune_almen.data.splitting import assign_folds
from tune_almen.dev_sample import SCALES
from tune_almen.kinds import kind_of
from tune_almen.quick.relevance import stiffnesses
from tune_almen.task import Task
from tune_almen.training.linear import Features, Linear, LinearProblem
from tune_almen.training.losses import losses_for

_MOST_WORDS = 120_000
_METRICS_OF_RARE_CLASSES = ("f1", "macro-f1")


@dataclass(frozen=True, eq=False)
class Validation:
    """Logits of rows that their model had not seen."""

    penalty: float
    logits: np.ndarray
    loss: float
    """At the best of a few temperatures, since the ensemble fits one."""
    model: Linear
    """With folds, that of the last one."""


def learning_order(task: Task) -> np.ndarray:
    """The train rows, shuffled so that any number of the first make a good sample.

    Each class keeps its share, or gets an equal one where the metric cares for rare classes.
    """
    order = np.random.default_rng(0).permutation(len(task.train))
    strata = kind_of(task.info).strata(task.train.known_labels)[order]
    counts, by_class = np.bincount(strata), np.argsort(strata, kind="stable")
    ranks = np.empty(len(order))
    ranks[by_class] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    places = ranks if task.info.metric in _METRICS_OF_RARE_CLASSES else ranks / counts[strata]
    return order[np.argsort(places, kind="stable")]


def first_few(task: Task, rows: np.ndarray, characters: int = 1_000_000, least: int = 30) -> np.ndarray:
    """The first of these train rows, so that a sample of long texts takes no more time than one of short ones."""
    sizes = [len("".join(chain(*row))) for row in readout_of(task.info).sequences(task.train.take(rows))]
    return rows[: max(least, int(np.searchsorted(np.cumsum(sizes), characters)))]


def within_memory(task: Task, rows: np.ndarray) -> np.ndarray:
    """The first of these train rows. Only where each word has a vector can they be too many."""
    lines = lines_a_row(task.train.known_labels[rows])
    return rows[: max(2, np.searchsorted(np.cumsum(lines - 1), _MOST_WORDS))]


class LinearFitter:
    def __init__(self, task: Task, penalties: Sequence[float]) -> None:
        self._task, self._kind = task, kind_of(task.info)
        self._penalties = [*(factor * penalties[0] for factor in self._kind.stronger_penalties), *penalties]

    def _problem(self, features: Features, labels: np.ndarray) -> LinearProblem:
        outputs, targets = self._kind.head(self._task.info).outputs, self._kind.scale.logits(labels)
        own = stiffnesses(self._task.info.features, features, targets) if features.scaled else None
        return LinearProblem(features, targets, outputs, losses_for(self._kind.targets)[0], own)

    def logits(self, model: Linear, features: Features) -> np.ndarray:
        return full_width(model.logits(features), len(self._task.info.labels))

    def on_dev(self, train: Features, rows: np.ndarray, dev: Features) -> Validation:
        """`rows` are the train rows that `train` holds."""
        problem = self._problem(train, self._task.train.known_labels[rows])
        models = [problem.solve(penalty) for penalty in self._penalties]
        return self._best(models, [self.logits(model, dev) for model in models], self._task.dev)

    def in_folds(self, train: Features, rows: np.ndarray, folds: np.ndarray | None = None) -> Validation:
        """Without `folds`, the rows are cut into two."""
        split = self._task.train.take(rows)
        if len(split.fresh_rows) < 2:  # A small sample may hold nothing but overlaps.
            split = replace(split, overlaps=None)
        folds = assign_folds(split, 2, 0, "Train", self._kind.strata) if folds is None else folds
        lines = lines_a_row(split.known_labels).sum()
        logits = np.empty((len(self._penalties), lines, len(self._task.info.labels)), np.float32)
        for fold in np.unique(folds):
            seen, unseen = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            problem = self._problem(train.take(seen), split.known_labels[seen])
            models = [problem.solve(penalty) for penalty in self._penalties]
            logits[:, lines_of(split.known_labels, unseen)] = [
                self.logits(model, train.take(unseen)) for model in models
            ]
        return self._best(models, list(logits), split)

    def loss(self, logits: np.ndarray, rows: Split) -> float:
        """As in `Validation`."""
        lines = lines_of(rows.known_labels, rows.fresh_rows)
        labels = flat_labels(rows.known_labels)[lines]
        return min(self._kind.dev_loss(scale * logits[lines], labels) for scale in SCALES)

    def _best(self, models: list[Linear], logits: list[np.ndarray], rows: Split) -> Validation:
        losses = [self.loss(each, rows) for each in logits]
        best = int(np.argmin(losses))
        return Validation(self._penalties[best], logits[best], losses[best], models[best])

    def solve(self, features: Features, labels: np.ndarray, penalty: float) -> Linear:
        """As a validation reaches that penalty, and with no trace of other rows."""
        problem = self._problem(features, labels)
        return [problem.solve(each) for each in self._penalties if each >= penalty][-1]

    def refit(self, features: Features, labels: np.ndarray, validated: Validation) -> Linear:
        return self.go_on(features, labels, validated.penalty, validated.model)

    def go_on(self, features: Features, labels: np.ndarray, penalty: float, start: Linear | None) -> Linear:
        return self._problem(features, labels).solve(penalty, start=start)
