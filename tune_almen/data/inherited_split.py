"""The dev rows or the folds of a run that starts from another, and whether the old weights may be used with them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.command import Notify
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from search_spaces.schema import Data
from tune_almen.data.ancestry import Ancestry
from tune_almen.data.dev_split import places_in, subsets, with_dev
from tune_almen.data.kept_sides import KeptSides
from tune_almen.data.leak_checks import is_spent
from tune_almen.data.splitting import default_dev_share
from tune_almen.leaks.dependence import Dependence
from tune_almen.leaks.sides import DEV, TRAIN
from tune_almen.task import Task

_ENOUGH_DEV_ROWS = 100
"""With fewer, and under half of the usual number, a new split is worth more than the old weights."""


def with_inherited_dev(
    info: TaskInfo,
    splits: Mapping[str, Split],
    data: Data,
    source: str,
    dependence: Dependence | None,
    ancestry: Ancestry,
    suggested: Array,
    notify: Notify,
) -> Task:
    """As `with_dev`. Where the old sides cannot be kept, the rows are split anew, and the task has no `is_new`."""
    old, task, obstacle = ancestry.record, None, ""
    folds = data.folds or (1 if "dev" in splits or data.dev_share else old.folds)
    if not old.knows_folds:
        obstacle = "it does not record which fold each row was in"
    elif folds not in (1, old.folds):
        obstacle = f"they have learnt rows that {folds} folds would score"
    elif "dev" in splits or (folds > 1 and data.dev_share):
        task = with_dev(info, splits, data, source, lambda _: folds, dependence)
    else:
        rows = ancestry.rows if folds > 1 else ancestry.rows.without_folds()
        kept = KeptSides(splits["train"], info, rows, suggested, dependence, data.seed)
        task = _on_kept_sides(info, splits, data, folds, kept, marks=dependence is not None)
        obstacle = "" if task else "too few rows are left that they have not learnt"
    if task is not None and old.knows_train:
        learnt = ancestry.rows if folds > 1 else ancestry.rows.where(ancestry.rows.sides != DEV)
        return replace(task, is_new=~learnt.holds(task.train, info))
    obstacle = obstacle or "it has no record of its train rows, and their file is gone or changed"
    notify(f"Warning: the old run's weights are not used, since {obstacle}. Its members are trained from the start.")
    return task or with_dev(info, splits, data, source, lambda _: folds, dependence)


def _on_kept_sides(
    info: TaskInfo, splits: Mapping[str, Split], data: Data, folds: int, kept: KeptSides, *, marks: bool
) -> Task | None:
    """A built-in task is scored on all its rows, and so has no `marks`."""
    whole = splits["train"]
    share = data.dev_share or default_dev_share(len(whole))
    sides = kept.in_folds(folds) if folds > 1 else kept.held_out(share)
    unfit = kept.unfit_to_score(sides)
    marked = replace(whole, overlaps=unfit) if marks and unfit.any() else whole
    if folds > 1:
        task = subsets(info, {**splits, "train": marked, "dev": marked}, data)
        rows, assigned = task.train, sides[places_in(task.train, whole)]
        if np.bincount(assigned[rows.fresh_rows], minlength=folds).min() < 2:
            return None
        of = {name: count for name, count in task.subset_of.items() if name != "dev"}
        return replace(task, dev=rows, dev_is_held_out=True, folds=assigned, subset_of=of)
    train, dev = whole.take(np.flatnonzero(sides == TRAIN)), marked.take(np.flatnonzero(sides == DEV))
    enough = max(2, min(_ENOUGH_DEV_ROWS, share * len(whole) / 2))
    if not len(train) or len(dev.fresh_rows) < enough or is_spent(dev, info):
        return None
    return replace(subsets(info, {**splits, "train": train, "dev": dev}, data), dev_is_held_out=True)
