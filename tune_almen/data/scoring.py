"""Choosing a task's positive class and metric, from the train labels alone."""

import numpy as np

from search_spaces.errors import InputError
from tune_almen.data.tables import label_key
from tune_almen.data.tables.table import listed
from tune_almen.data.task import TaskInfo
from tune_almen.metrics import metric_named

POSITIVE_NAMES = ("true", "yes", "y", "positive", "pos")


def positive_class(info: TaskInfo, counts: np.ndarray, named: str | None) -> int | None:
    """The named class; else the task's own; else the one that reads as "yes"; else the rarer."""
    keys = [label_key(label) for label in info.labels]
    if info.kind == "choice" or len(keys) != 2:
        if named is not None:
            raise InputError(f"--positive needs a task with two classes, and this one {_shape(info)}. Leave it out.")
        return None
    if named is not None:
        if label_key(named) not in keys:
            raise InputError(f"--positive names {named!r}, but the classes are {listed(info.labels)}.")
        return keys.index(label_key(named))
    if info.positive is not None:
        return info.positive
    if keys in (["0", "1"], ["-1", "1"]):
        return 1
    return next((index for index, key in enumerate(keys) if key in POSITIVE_NAMES), int(counts[1] <= counts[0]))


def default_metric(info: TaskInfo, counts: np.ndarray, positive_is_named: bool) -> str:
    """Accuracy, unless a class has under half the rows of another, so that ignoring it would score well."""
    if info.kind == "choice" or 2 * counts.min() >= counts.max():
        return "accuracy"
    if info.positive is not None and (positive_is_named or counts[info.positive] == counts.min()):
        return "f1"
    return "macro-f1"


def checked_metric(name: str, info: TaskInfo) -> str:
    metric = metric_named(name)
    if metric.name == "f1" and info.positive is None:
        raise InputError(f"The metric f1 needs two classes, and this task {_shape(info)}. Use macro-f1.")
    return metric.name


def _shape(info: TaskInfo) -> str:
    return "is multiple choice" if info.kind == "choice" else f"has {len(info.labels)} classes"
