"""Giving a regression task its scale, before any member learns. All members of a run share it."""

from dataclasses import asdict, replace

import numpy as np

from almen_runtime.answers.scales import NumberScale
from almen_runtime.errors import InputError
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from tune_almen.kinds import kind_of
from tune_almen.kinds.number_scales import likeliest, scales_for
from tune_almen.task import Task

_DEV_ROWS = 700
"""The rest of the ridge regression's sample is train rows."""


def with_number_scale(task: Task, asked: str, stored: TaskInfo | None) -> Task:
    """A run that goes on keeps its scale."""
    if kind_of(task.info).targets != "number":
        if asked != "auto":
            raise InputError(f"--scale is for regression, and this task is {kind_of(task.info).title}. Leave it out.")
        return task
    if stored is not None:
        scale = NumberScale.of(stored)
        if asked != "auto" and (asked == "log") != scale.is_log:
            raise InputError(f"The run began on another scale than {asked}. Leave out --scale, or give a new --out.")
    else:
        scales = scales_for(np.concatenate([task.train.known_labels, task.dev.known_labels]), asked)
        scale = scales[0] if len(scales) == 1 else _best_on_dev(task, scales)
    return replace(task, info=replace(task.info, **asdict(scale)))


def _best_on_dev(task: Task, scales: list[NumberScale]) -> NumberScale:
    """By a ridge regression on n-grams, which is solved once for all scales."""
    from tune_almen.leaks.split_test import Ridge  # SciPy is slow to import.

    shuffled = np.random.default_rng(0).permutation
    if task.folds is None:
        dev = task.dev.take(shuffled(task.dev.fresh_rows)[:_DEV_ROWS])
        rows, labels = Split.joined([dev, task.train]), np.append(dev.known_labels, task.train.known_labels)
        order = np.append(np.arange(len(dev)), len(dev) + shuffled(len(task.train)))
        folds = is_scored = np.arange(len(rows)) < len(dev)
    else:
        rows, labels, order = task.train, task.train.known_labels, shuffled(len(task.train))
        folds, is_scored = task.folds, np.ones(len(rows), bool)
    ridge = Ridge(replace(rows, labels=np.column_stack([scale.logits(labels) for scale in scales])), task.info, order)
    scored = is_scored[ridge.rows]
    guesses = dict(zip(scales, ridge.out_of_fold(folds[ridge.rows])[scored].T, strict=True))
    return likeliest(scales, labels[ridge.rows][scored], guesses.__getitem__)
