"""Labels that the ensemble has never learnt. It cannot give them, so each counts as a mistake."""

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.arrays import Array
from almen_runtime.rows.task_info import TaskInfo
from ensemble.kinds import objective_of
from ensemble.methods.calibration import Objective
from tune_almen.kinds import metric_of
from tune_almen.metrics import METRICS

_BLIND_TO_OTHER_CLASSES = (METRICS["f1"], METRICS["roc-auc"])
"""F1 would take an unknown row for a rightly refused one, and the area would give its class a half."""


def widened(answers: Answers, task: TaskInfo, wider: TaskInfo) -> Answers:
    """The answers of `task` among the labels of `wider`, whose others have the probability 0."""
    if wider.labels == task.labels:
        return answers
    places = np.array([wider.labels.index(label) for label in task.labels])
    logs = np.full((len(answers.predictions), len(wider.labels)), -np.inf, answers.log_probabilities.dtype)
    logs[:, places] = answers.log_probabilities
    if answers.predictions.ndim == 1:
        return Answers(places[answers.predictions], logs)
    marks = np.zeros(logs.shape, bool)
    marks[:, places] = answers.predictions
    return Answers(marks, logs)


def as_scored(task: TaskInfo, wider: TaskInfo, answers: Answers, labels: Array) -> tuple[Objective, Answers, Array]:
    """From widened answers. For those metrics, an unknown row is labelled as the least likely of the other classes."""
    if wider.labels == task.labels or metric_of(task) not in _BLIND_TO_OTHER_CLASSES:
        return objective_of(wider), answers, labels
    logs = answers.log_probabilities[:, : len(task.labels)]
    is_given = np.arange(len(task.labels)) == answers.predictions[:, None]
    mistaken = np.where(labels < len(task.labels), labels, np.where(is_given, np.inf, logs).argmin(axis=1))
    return objective_of(task), Answers(answers.predictions, logs), mistaken
