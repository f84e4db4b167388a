"""Multi-label: a text or a pair has any number of labels, or none."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from almen_runtime import limits
from almen_runtime.answers.forms import LabelSetForm
from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.rows.roles import Roles
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, label_key, label_name, listed, quoted
from almen_runtime.tables.typed import cell_text
from almen_runtime.wording import counted
from tune_almen.kinds.base import TaskKind, with_counts
from tune_almen.labels.scheme import Labelled, LabelScheme, rarest_label
from tune_almen.labels.sets import are_joined, joining_character, labels_in, listed_labels, typed_apart
from tune_almen.labels.shares import (
    SHARES_NOTE,
    add_up_alike,
    are_label_shares,
    check_no_share_is_missing,
    listed_shares,
    positions_on,
)
from tune_almen.labels.spellings import merges_note, respellings
from tune_almen.labels.unlabelled import without_unannotated
from tune_almen.metrics import METRICS as CLASS_METRICS
from tune_almen.metrics import Metric
from tune_almen.task import Task
from tune_almen.training.recipe import Head

if TYPE_CHECKING:
    from search_spaces.schema import Data

_LABELS_RANKED, _CHANCE_AUC = 20, 0.55
"""A model has learnt nothing if its mean ROC AUC on so many of the commonest labels is under this."""


def micro_f1(right: Array, given: Array, actual: Array) -> Array:
    """From the counts of each label, as `class_counts` has them."""
    return 2 * right.sum(axis=-1) / np.maximum((given + actual).sum(axis=-1), 1)


def macro_f1(right: Array, given: Array, actual: Array) -> Array:
    """A label that no row has or is given does not count."""
    return (2 * right / np.maximum(given + actual, 1)).sum(axis=-1) / np.maximum((given + actual > 0).sum(axis=-1), 1)


def label_counts(answers: Array, labels: Array) -> tuple[Array, Array, Array]:
    return (answers & labels).sum(axis=-2), answers.sum(axis=-2), labels.sum(axis=0)


def average_precisions(logits: Array, labels: Array) -> Array:
    """Of each label, or NaN if no row has it. Rows with equal logits share a rank.

    A label whose logit is always minus infinity is never found.
    """
    found = np.full(labels.shape[1], np.nan)
    for label in np.flatnonzero(labels.any(axis=0)):
        scores, hits = np.sort(logits[:, label]), np.sort(logits[labels[:, label], label])
        found[label] = (
            (len(hits) - np.searchsorted(hits, hits)) / (len(scores) - np.searchsorted(scores, hits))
        ).mean()
        if scores[-1] == -np.inf:
            found[label] = 0
    return found


def _mean_average_precision(logits: Array, labels: Array) -> Array:
    return np.array(np.nanmean(average_precisions(logits, labels)) if labels.any() else 0.0)


F1_OF_COUNTS = {"micro-f1": micro_f1, "macro-f1": macro_f1}
METRICS = {
    each.name: each
    for each in (
        Metric("micro-f1", "micro F1", None, lambda logits, labels: micro_f1(*label_counts(logits > 0, labels))),
        Metric("macro-f1", "macro F1", None, lambda logits, labels: macro_f1(*label_counts(logits > 0, labels))),
        Metric("map", "mean average precision", None, _mean_average_precision),
    )
}


def row_losses(logits: Array, labels: Array) -> Array:
    """The log loss of each row, over all its labels."""
    return np.logaddexp(0, np.where(labels, -logits, logits)).sum(axis=-1)


@dataclass(frozen=True)
class _Sets(LabelScheme):
    def read(self, labelled: Labelled) -> Array:
        index = {label_key(name): at for at, name in enumerate(self.names)}
        by_cell = {
            cell: [index.get(label_key(each), -1) for each in labels_in(cell, None)] for cell in set(labelled.cells)
        }
        sets = np.zeros((len(labelled.cells), len(self.names)), bool)
        for row, cell in enumerate(labelled.cells):
            if -1 in by_cell[cell]:
                unknown = labels_in(cell, None)[by_cell[cell].index(-1)]
                raise InputError(
                    f"{labelled.table.where(row)}: the label {quoted(unknown)} is not in train, whose labels are "
                    f"{listed(self.names)}. Correct it, add such rows to train, or give it to --drop-labels."
                )
            sets[row, by_cell[cell]] = True
        return sets

    def unknown(self, labelled: Labelled) -> Counter[str]:
        return self._not_among((each for cell in labelled.cells for each in labels_in(cell, None)), self.names)

    def is_withheld(self, labelled: Labelled) -> bool:
        keys = {label_key(each) for cell in set(labelled.cells) for each in labels_in(cell, None)}
        return keys <= {"-1", "?"} - set(map(label_key, self.names))


class MultiLabel(TaskKind):
    name = title = "multi-label"
    form = LabelSetForm()
    metrics, targets, has_rare_labels = METRICS, "set", True

    def fits(self, train: Table, roles: Roles) -> bool:
        cells = train.column(str(roles.label_column))
        if roles.choice_columns:
            return False
        check_no_share_is_missing(train, str(roles.label_column))
        if shares := listed_shares(cells):
            return are_label_shares(shares)
        if any(len(listed_labels(cell) or ()) > 1 for cell in set(cells)):
            return True
        return (separator := joining_character(cells)) is not None and are_joined(cells, separator)

    def other_reading(self, train: Table, roles: Roles) -> str | None:
        cells = [] if roles.choice_columns else train.column(str(roles.label_column))
        if separator := joining_character(cells):
            return f"If {separator!r} joins several labels, add --kind multi-label."
        if len(set(cells)) > 5 and are_joined(cells, " ") and sum(" " not in cell for cell in set(cells)) > 2:
            return 'If spaces join several labels, add --label-separator " ".'
        shares = list(listed_shares(cells).values())
        if (shares and not add_up_alike(shares)) or "[]" in cells:
            return "If a row may have several labels, or none on purpose, add --kind multi-label."
        return None

    def with_plain_labels(self, table: Table, roles: Roles, data: "Data", train: Labelled) -> Table:
        """Each cell becomes a list. An empty one is a row with no label, unless its source marks it as skipped."""
        column, separator = str(roles.label_column), data.label_separator or joining_character(train.cells)
        table = without_unannotated(table, column, data.keep_labels, are_spans=False)
        dropped, cells = set(map(label_key, data.drop_labels)), table.column(column)
        sets = {cell: labels_in(cell, separator) for cell in set(cells)}
        shares = {share for own in listed_shares(train.cells).values() for share in own}
        if len(shares) > 1 and min(shares) >= 0 and max(shares) <= 1:
            sets |= {cell: positions_on(own) for cell, own in listed_shares(cells).items()}
            if shares != {0, 1}:
                table = table.noting(f"{table.name} has lists of shares. {SHARES_NOTE}.")
        in_train = Counter(label for cell in train.cells for label in sets.get(cell) or labels_in(cell, separator))
        known = set(map(label_key, in_train))
        sets = {cell: typed_apart(own, known) for cell, own in sets.items()}
        if merged := respellings(chain(*sets.values()), in_train, data.keep_labels, data.drop_labels, synonyms=False):
            sets = {cell: [merged.get(label, label) for label in own] for cell, own in sets.items()}
            table = table.noting(merges_note(table.name, merged))
        kept = {cell: [each for each in own if label_key(each) not in dropped] for cell, own in sets.items()}
        lists = {cell: cell_text(own) for cell, own in kept.items()}
        lists |= {
            cell: cell
            for cell in sets
            if cell.strip() in ("-", "?") or (not cell.strip() and column in table.marks_unlabelled)
        }
        table = table.with_column(column, [lists[cell] for cell in cells])
        if changed := sum(kept[cell] != sets[cell] for cell in cells):
            table = table.noting(f"{table.name}: took the labels of --drop-labels off {counted(changed, 'row')}.")
        return table

    def label_scheme(self, labelled: Mapping[str, Labelled], roles: Roles, width: int, base: int | None) -> LabelScheme:
        train = labelled["train"]
        names: dict[str, str] = {}
        for cell, _ in Counter(train.cells).most_common():
            for each in labels_in(cell, None):
                names.setdefault(label_key(each), label_name(each))
        if not 2 <= len(names) <= limits.CLASSES:
            raise InputError(
                f"The column {train.column!r} of {train.table.name} has {counted(len(names), 'label')}, and a "
                f"task needs from 2 to {limits.CLASSES:,}. Check --label and --label-separator."
            )
        keys = sorted(names, key=int) if all(map(str.isdecimal, names)) else sorted(names)
        return self.fixed_scheme_of(tuple(names[key] for key in keys))

    def fixed_scheme_of(self, names: tuple[str, ...]) -> LabelScheme:
        return _Sets(names, "any number of labels")

    def check_labels(self, split: str, cells: Labelled, labels: Array, info: TaskInfo) -> Iterator[str]:
        if not labels.any():
            raise InputError(f"No row of {cells.table.name} has a label. Check --label.")
        if split == "train" and len(once := np.flatnonzero(labels.sum(axis=0) == 1)):
            names = listed([info.labels[label] for label in once], 5)
            yield f"Warning: only one row of {cells.table.name} has each of {names}, so check their spelling."

    def diagnostics(self, task: Task) -> Iterator[str]:
        labels = task.train.known_labels
        yield (
            f"Labels in train: {with_counts(task.info.labels, labels.sum(axis=0))}. A row has "
            f"{labels.sum() / len(labels):.2f} on average, and {(~labels.any(axis=1)).sum():,} have none."
        )

    def strata(self, labels: Array) -> Array:
        return rarest_label(labels)

    def stored_labels(self, info: TaskInfo, values: Array) -> Array:
        if values.shape[1:] != (len(info.labels),) or values.dtype != bool:
            raise ValueError(f"a label is no list of {len(info.labels)} truth values")
        return values

    def head(self, info: TaskInfo) -> Head:
        return Head(len(info.labels), info.labels, "multi_label_classification")

    def dev_loss(self, logits: Array, labels: Array) -> float:
        return float(row_losses(logits, labels).mean())

    def at_chance(self, logits: Array, labels: Array) -> bool:
        """Whether each label's rows are ranked no better than by guessing."""
        counts = labels.sum(axis=0)
        varied = [label for label in np.argsort(-counts)[:_LABELS_RANKED] if 0 < counts[label] < len(labels)]
        scores = []
        for label in varied:
            two_classes = np.column_stack([np.zeros(len(logits)), logits[:, label]])
            scores.append(CLASS_METRICS["roc-auc"].score(two_classes, labels[:, label]))
        return bool(scores) and float(np.mean(scores)) < _CHANCE_AUC

    def baseline(self, info: TaskInfo, train_labels: Array, rows: int) -> Array:
        counts = train_labels.sum(axis=0)
        return np.broadcast_to(np.log((counts + 0.5) / (len(train_labels) - counts + 0.5)), (rows, len(counts)))
