"""What a quick member gains by learning from dev in the end. Only its learning curve can tell."""

from collections.abc import Iterator

import numpy as np

from tune_almen.data.splitting import groups_of, random_ranks
from tune_almen.kinds import kind_of, metric_of
from tune_almen.quick.fitting import LinearFitter, Validation
from tune_almen.task import Task
from tune_almen.training.linear import Features

FEW_ROWS_A_CLASS = 40
"""With more, the gain is too small to tell from noise."""
FLATTERED_ROWS = 10
"""In a random sample of Banking77 with about so many rows a class, dev flatters by as much as the refit gains."""
FLATTENING = 0.8
"""A learning curve flattens, so the next step along it is taken to gain this share of the last."""


def refit_gain(
    task: Task, fitter: LinearFitter, validated: Validation, train: Features, rows: np.ndarray, dev: Features | None
) -> float:
    """The models that answered dev are fitted again, on as much fewer rows as the final one has more.

    `rows` are the train rows that `train` holds. With folds there is no `dev`.
    """
    classes = len(task.info.labels)
    if not kind_of(task.info).has_classes or classes <= 2 or len(rows) > FEW_ROWS_A_CLASS * classes:
        return 0.0
    split = task.train.take(rows)
    if not (share := _share_to_count(task)):
        return 0.0
    ranks, fewer = random_ranks(groups_of(split, 0), split.known_labels, 0), np.empty_like(validated.logits)
    for seen, unseen, features in dev_rounds(task, train, rows, dev):
        whole = len(rows) if dev is None else len(rows) + len(unseen)
        kept = seen[ranks[seen] <= np.quantile(ranks[seen], len(seen) / whole)]
        model = fitter.solve(train.take(kept), split.known_labels[kept], validated.penalty)
        fewer[unseen] = fitter.logits(model, features)
    metric, scored = metric_of(task.info), split if dev is None else task.dev
    fresh, labels = scored.fresh_rows, scored.known_labels[scored.fresh_rows]
    if len(fresh) < 2:
        return 0.0
    last_step = metric.score(validated.logits[fresh], labels) - metric.score(fewer[fresh], labels)
    return max(0.0, share * FLATTENING * metric.sign * last_step)


def _share_to_count(task: Task) -> float:
    """All of the gain if each class was given the same number of rows, and less if those vary as in a random sample.

    There, the classes that happen to have many rows are both better learnt and more often held out than they will be
    asked for. That flatters the score, and the more so the fewer rows a class has.
    """
    splits = [task.train] if task.folds is not None else [task.train, task.dev]
    one_a_group = [split.known_labels[np.unique(groups_of(split, 0), return_index=True)[1]] for split in splits]
    counts = np.bincount(np.concatenate(one_a_group))
    randomness = min(1.0, counts.var() / counts.mean())
    return max(0.0, float(1 - randomness * FLATTERED_ROWS / counts.mean()))


def dev_rounds(
    task: Task, train: Features, rows: np.ndarray, dev: Features | None
) -> Iterator[tuple[np.ndarray, np.ndarray, Features]]:
    """For each model that answered dev: the rows that it saw, those that it answered, and their features."""
    if dev is not None:
        yield np.arange(len(rows)), np.arange(len(task.dev)), dev
        return
    assert task.folds is not None
    folds = task.folds[rows]
    for fold in np.unique(folds):
        unseen = np.flatnonzero(folds == fold)
        yield np.flatnonzero(folds != fold), unseen, train.take(unseen)
