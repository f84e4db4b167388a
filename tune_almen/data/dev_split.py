"""Deciding which rows are dev, so that a score on them holds on new rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from almen_runtime.errors import InputError
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from search_spaces.schema import Data
from tune_almen.data.splitting import (
    assign_folds,
    default_dev_share,
    folds_in_order,
    hold_out,
    hold_out_in_order,
    random_ranks,
    subset,
)
from tune_almen.kinds import kind_of
from tune_almen.leaks.dependence import Dependence
from tune_almen.leaks.repeats import with_same_features
from tune_almen.task import Task


def with_dev(
    info: TaskInfo,
    splits: Mapping[str, Split],
    data: Data,
    source: str,
    default_folds: Callable[[int], int],
    dependence: Dependence | None,
) -> Task:
    """The given dev rows, or else folds or a share of train. `source` names the train file."""
    train, is_held_out = splits["train"], "dev" not in splits
    times = None if dependence is None else dependence.times
    is_open = is_held_out and times is None and not (data.dev_share or data.max_train or data.max_eval)
    folds = data.folds or (default_folds(len(train)) if is_open else 1)
    if folds > 1 and (not is_held_out or data.dev_share is not None):
        other = "--dev-share" if is_held_out else "the dev split"
        raise InputError(f"--folds {folds} takes the place of {other}. Leave out one of the two.")
    if folds == 1:
        held_out = _held_out(train, info, data, source, dependence) if is_held_out else {}
        return replace(subsets(info, {**splits, **held_out}, data), dev_is_held_out=is_held_out)
    task = subsets(info, {**splits, "dev": train}, data)
    if times is None:
        assigned = assign_folds(task.train, folds, data.seed, source, kind_of(info).strata)
    else:
        assigned = folds_in_order(times[places_in(task.train, train)], folds, source)
    rows = task.train
    if dependence is not None:
        repeats = with_same_features(dependence.repeats, [train], dependence.info)
        rows = _marked_across_folds(rows, repeats[places_in(rows, train)], assigned)
    whole = {name: count for name, count in task.subset_of.items() if name != "dev"}
    return replace(task, train=rows, dev=rows, dev_is_held_out=True, folds=assigned, subset_of=whole)


def _marked_across_folds(rows: Split, repeats: np.ndarray, folds: np.ndarray) -> Split:
    """A text that many customers send cannot stay in one fold with them all. Each fold must keep rows to score."""
    folds_of_text = np.bincount(np.unique(np.stack([repeats, folds]), axis=1)[0])
    overlaps = folds_of_text[repeats] > 1
    fresh = np.bincount(folds[~overlaps], minlength=folds.max() + 1)
    return replace(rows, overlaps=overlaps) if overlaps.any() and fresh.min() > 1 else rows


def _held_out(whole: Split, info: TaskInfo, data: Data, source: str, dependence: Dependence | None) -> dict[str, Split]:
    kind, share = kind_of(info), data.dev_share or default_dev_share(len(whole))
    keeps_classes, strata = kind.has_classes or kind.has_rare_labels, kind.strata(whole.known_labels)
    if dependence is None or not dependence.shapes_dev:
        train, dev = hold_out(whole, share, data.seed, source, keep_classes=keeps_classes, strata=kind.strata)
        return {"train": train, "dev": dev}
    ranks = random_ranks(dependence.groups, strata, data.seed) if dependence.times is None else dependence.times
    train, dev = hold_out_in_order(whole, share, ranks, source, strata if keeps_classes else np.zeros_like(strata))
    if kind.has_classes and len(np.unique(dev.known_labels)) < 2:
        flag = "--group" if dependence.times is None else "--time"
        raise InputError(
            f"The rows that {flag} holds out of {source} all have one label, so they can't tell good models from bad. "
            f'Raise --dev-share, or give {flag} "".'
        )
    # A text that many customers send cannot stay on one side with them all.
    repeats = with_same_features(dependence.repeats, [whole], dependence.info)
    overlaps = np.isin(repeats[places_in(dev, whole)], repeats[places_in(train, whole)])
    return {"train": train, "dev": replace(dev, overlaps=overlaps) if 0 < overlaps.sum() < len(dev) - 1 else dev}


def places_in(part: Split, whole: Split) -> np.ndarray:
    place_of = {row_id: place for place, row_id in enumerate(whole.ids)}
    return np.array([place_of[row_id] for row_id in part.ids])


def subsets(info: TaskInfo, splits: Mapping[str, Split], data: Data) -> Task:
    kind = kind_of(info)
    if kind.has_classes and data.max_train is not None and data.max_train < len(info.labels):
        raise InputError(
            f"--max-train {data.max_train} can't hold a row of each of the {len(info.labels)} classes. Raise it."
        )
    kept = {
        # Stratifying test would let its labels choose its rows.
        name: subset(splits[name], size, (data.seed, stream), stratified=name != "test", strata=kind.strata)
        for name, size, stream in (("train", data.max_train, 1), ("dev", data.max_eval, 2), ("test", data.max_eval, 3))
        if name in splits
    }
    subset_of = {name: len(splits[name]) for name, split in kept.items() if len(split) < len(splits[name])}
    return Task(info, kept["train"], kept["dev"], kept.get("test"), subset_of)
