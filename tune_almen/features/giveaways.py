"""How much one column tells of the label by itself, and whether that is too much to be true of new rows."""

from dataclasses import replace

import numpy as np

from almen_runtime.arrays import Array, numbered
from almen_runtime.errors import InputError
from almen_runtime.features.values import column_values, is_missing
from almen_runtime.rows.feature import Feature
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, label_key
from tune_almen.leaks.label_in_text import check_no_label_in_text

GIVES_AWAY = 0.9
"""Rows that are alike in such a column differ in their labels less than any two rows do, by this share."""
LEAST_COVERED = 0.2
"""The share of the rows that must be filled, and like another."""
LEAST_BY_CHANCE = 12
"""So many pairs of rows would have to differ by chance, or their agreement proves nothing."""
FEW_VALUES, FEW_CLASSES = 50, 10
SAMPLE_ROWS = 5000


def skill(feature: Feature, cells: list[str], labels: Array) -> float:
    """0 if rows that are alike in the column differ in their labels as much as any, and 1 if they never do.

    It is the highest that any view shows: of all rows or the filled ones alone, since a field may be filled late, and
    of the whole label or one class against the rest, since a field may be filled for that class alone.
    """
    rows = np.random.default_rng(0).permutation(len(cells))[:SAMPLE_ROWS]
    cells, labels = [cells[row] for row in rows], labels[rows]
    if feature.type in ("category", "text"):
        values = numbered(map(label_key, cells)).astype(float)
        values[list(map(is_missing, cells))] = np.nan
    else:
        values = column_values(feature, cells)
    filled, empty = np.flatnonzero(~np.isnan(values)), np.flatnonzero(np.isnan(values))
    alike = filled[_neighbours(values[filled], is_ordered=feature.type in ("number", "date"))]
    with_empty = np.vstack([alike, np.column_stack([empty[:-1], empty[1:]])])
    return max(_agreement(pairs, view) for pairs in (alike, with_empty) for view in _views(labels))


def _views(labels: Array) -> list[Array]:
    """Among many classes, a fair column may well settle one of them."""
    if labels.ndim == 2:
        return [labels, *labels.T]
    classes = np.unique(labels)
    if labels.dtype.kind == "f" or not 2 < len(classes) <= FEW_CLASSES:
        return [labels]
    return [labels, *(labels == each for each in classes)]


def _neighbours(values: Array, is_ordered: bool) -> Array:
    """Pairs of rows with one value. Among many amounts, with the next value, as equal ones may be one row, resent."""
    firsts = np.unique(values, return_index=True)[1]
    if is_ordered and len(firsts) > FEW_VALUES and len(firsts) > LEAST_COVERED * len(values):
        return np.column_stack([firsts[:-1], firsts[1:]])
    order = np.argsort(values, kind="stable")
    return np.column_stack([order[:-1], order[1:]])[np.diff(values[order]) == 0]


def _agreement(pairs: Array, labels: Array) -> float:
    if len(pairs) < LEAST_COVERED * len(labels):
        return 0.0
    one, other = pairs.T
    by_chance = _distances(labels, one, np.random.default_rng(0).permutation(other))
    if np.count_nonzero(by_chance) < LEAST_BY_CHANCE:
        return 0.0
    return float(1 - _distances(labels, one, other).sum() / by_chance.sum())


def _distances(labels: Array, one: Array, other: Array) -> Array:
    """Numbers count by their ranks, or a few large ones would decide. For classes and sets, each difference counts."""
    if labels.dtype.kind == "f":
        ranks = np.searchsorted(np.sort(labels), labels)
        return np.abs(ranks[one] - ranks[other])
    return (labels[one] != labels[other]).reshape(len(one), -1).sum(axis=1)


def states_labels(table: Table, name: str, train: Split, info: TaskInfo) -> bool:
    """Whether a further text has the label in a tag or the like."""
    try:
        check_no_label_in_text(
            table, replace(train, texts=[(cell,) for cell in table.column(name)], choices=None), info
        )
    except InputError:
        return True
    return False
