"""The vectors by which a probe tells how unlike train a row is."""

from collections.abc import Callable

import numpy as np

from almen_runtime.arrays import Array, run_means, unit_rows
from tune_almen.data.splitting import groups_of
from tune_almen.kinds import kind_of
from tune_almen.quick.encoder import at_depth
from tune_almen.store.members import Member
from tune_almen.store.row_vectors import RowVectors
from tune_almen.task import Task
from tune_almen.training.linear import Features

_MOST_TRAIN_ROWS = 10_000


def deepest(features: Features, depth: str) -> Array:
    """Of the layers that a probe of this depth reads, the last one's states."""
    return at_depth(features, "last" if depth == "both" else depth).values


def save_row_vectors(
    member: Member, task: Task, rows: Array, train: Features, features_of: Callable[[str], Features]
) -> None:
    """`rows` are the train rows that `train` holds, in their learning order."""

    def of_rows(features: Features) -> Array:
        means = run_means(deepest(features, member.info.setting["depth"]), features.counts)
        return unit_rows(means).astype(np.float16)

    known, sample = of_rows(train), task.train.take(rows[:_MOST_TRAIN_ROWS])
    count = len(sample) if task.folds is None else 0
    RowVectors(
        train=known[:count],
        train_groups=groups_of(sample, 0)[:count],
        train_strata=kind_of(task.info).strata(sample.known_labels)[:count],
        dev=of_rows(features_of("dev")) if task.folds is None else known[np.argsort(rows)],
        test=known[:0] if task.test is None else of_rows(features_of("test")),
    ).write(member)
