"""A small kind of regression, which shows that a kind of task needs nothing but its own definitions."""

from dataclasses import replace

import numpy as np
import torch

import ensemble.kinds
import reports.kinds
import tune_almen.kinds
from almen_runtime.answers.calibrations import Answers, Calibration
from ensemble.kinds.classification import Classification
from ensemble.methods.calibration import Objective
from ensemble.methods.log_loss import LogLoss
from reports.blocks import Table
from tune_almen.formatting import TextTable
from tune_almen.kinds.base import TaskKind
from tune_almen.labels.scheme import LabelScheme
from tune_almen.metrics import Metric
from tune_almen.training.losses import LOSSES, Loss
from tune_almen.training.recipe import Head

RMSE = Metric("rmse", "RMSE", None, lambda values, labels: np.sqrt(((values[..., 0] - labels) ** 2).mean(-1)), False)


class Numbers(LabelScheme):
    def read(self, labelled):
        return np.array(labelled.cells, dtype=np.float32)


class RatingTask(TaskKind):
    name, title, metrics, targets, has_probabilities = "rating", "rating", {"rmse": RMSE}, "stars", False

    def fits(self, train, roles):
        return roles.label_column == "rating"

    def label_scheme(self, labelled, roles, width, base):
        return Numbers(("rating",), "number")

    def with_metric(self, info, labels, metric, positive):
        return replace(info, metric="rmse")

    def strata(self, labels):
        return (labels > np.median(labels)).astype(int)

    def label_values(self, info, labels):
        return labels.tolist()

    def stored_labels(self, info, values):
        return values

    def head(self, info):
        return Head(1, info.labels, "regression")

    def dev_loss(self, logits, labels):
        return RMSE.score(logits, labels)

    def at_chance(self, logits, labels):
        return RMSE.score(logits, labels) > float(labels.std())

    def baseline(self, info, train_labels, rows):
        return np.full((rows, 1), train_labels.mean())


class AsItIs(Calibration):
    def answers(self, logits):
        return Answers(logits[:, 0], logits)


class SquaredError(LogLoss):
    features = staticmethod(lambda logits: logits.swapaxes(-1, -2))

    @classmethod
    def of(cls, logits, labels):
        return cls(np.zeros(0), labels)

    def at(self, features, weights):
        errors = weights @ features[:, 0] - self.targets
        return errors @ errors / 2, errors

    def slopes(self, features, errors):
        return features[:, 0] @ errors, features[:, 0] @ features[:, 0].T


class RatingObjective(Objective):
    calibration, stacking_loss = AsItIs, SquaredError

    def row_losses(self, answers, labels):
        return (answers.predictions - labels) ** 2

    def calibrate(self, logits, labels):
        return AsItIs()


class RatingEnsemble(Classification):
    job, methods = "rates a row", ("mean", "stack", "best")
    why_useless = staticmethod(lambda logits, labels, objective: None)

    def objective(self, task):
        return RatingObjective(RMSE, strata=RatingTask().strata)

    def label_values(self, task, labels):
        return labels.tolist()

    def other_scores(self, task, answers, labels):
        return {}

    def added_columns(self, task):
        return []


def worst_row(data):
    row = np.abs(data.predictions - data.labels).argmax()
    yield Table("worst", TextTable("The worst row", [{"id": data.answered.ids[row]}]))


def register(monkeypatch):
    monkeypatch.setitem(tune_almen.kinds.KINDS, "rating", RatingTask())
    monkeypatch.setitem(ensemble.kinds.KINDS, "rating", RatingEnsemble())
    monkeypatch.setitem(reports.kinds.KINDS, "rating", (worst_row,))
    monkeypatch.setitem(LOSSES, "squared", Loss("stars", lambda logits, labels: torch.square(logits[:, 0] - labels)))
