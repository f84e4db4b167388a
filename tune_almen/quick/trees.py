"""The member of trees. It corrects a linear quick member, from the features and that member's logits of the text.

The trees learn from logits of rows that the linear model had not seen, since those of new rows will be no better.
"""

from dataclasses import dataclass, replace

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.features.head import FeatureHead
from almen_runtime.features.trees import Trees
from almen_runtime.features.values import values_of
from almen_runtime.features.vectors import tree_inputs
from almen_runtime.rows.split import Split
from tune_almen.data.splitting import assign_folds, groups_of
from tune_almen.kinds import kind_of
from tune_almen.quick import boosting
from tune_almen.quick.features import taken_apart
from tune_almen.quick.fitting import LinearFitter, Validation
from tune_almen.task import Task
from tune_almen.training.linear import Features, Linear

MOST_LABELS = 100
"""Each label takes a tree in each round, and is an input of all of them."""
FOLDS = 4
_STEPS_A_TREE = 5
_SHARES_OF_ROUNDS = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)


def trees_name(linear_name: str) -> str:
    return f"{linear_name}-trees"


def can_have_trees(task: Task) -> bool:
    return bool(task.info.features) and len(task.info.labels) <= MOST_LABELS


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows with the logits of a linear model that had not seen them."""

    values: Array
    text_logits: Array
    logits: Array
    labels: Array

    @classmethod
    def joined(cls, parts: list["Scored"]) -> "Scored":
        return cls(*(np.concatenate(each) for each in zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, rows: Array) -> "Scored":
        return Scored(*(each[rows] for each in vars(self).values()))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A whole model, and the dev rows that no part of it has seen."""

    text_model: Linear
    head: FeatureHead
    rows: Array
    scored: Scored

    def after(self, rounds: int) -> "HeldOut":
        assert self.head.trees is not None
        return replace(self, head=replace(self.head, trees=self.head.trees.first(rounds)))

    def logits(self) -> Array:
        return self.head.logits(self.scored.text_logits, self.scored.values)


def dev_logits(held_out: list[HeldOut]) -> Array:
    return np.concatenate([each.logits() for each in held_out])[np.argsort(np.hstack([each.rows for each in held_out]))]


class TreeFitter:
    """`train` holds these train `rows`, and `dev` is None with folds. Both have the features beside the text."""

    def __init__(
        self, task: Task, fitter: LinearFitter, linear: Validation, train: Features, rows: Array, dev: Features | None
    ) -> None:
        self._task, self._kind, self._fitter, self._penalty = task, kind_of(task.info), fitter, linear.penalty
        self._most_rows, self._most_rounds = boosting.affordable(len(rows), task.info)
        self._scored_train: list[Scored] = []
        split = task.train.take(rows)
        if dev is not None:
            self._scored_train.append(self._out_of_fold(train, split))
            fits = [self._held_out(linear.model, train, self._scored_train[0], dev, np.arange(len(task.dev)))]
        else:
            assert task.folds is not None
            folds = task.folds[rows]
            fits = [self._without(folds == fold, train, split, rows) for fold in np.unique(folds)]
        tried = sorted({max(1, round(share * self._most_rounds)) for share in _SHARES_OF_ROUNDS})
        self.rounds = min(tried, key=lambda rounds: self._loss([each.after(rounds) for each in fits]))
        self.held_out = [each.after(self.rounds) for each in fits]

    @property
    def steps_a_row(self) -> int:
        """Down all the trees."""
        return _STEPS_A_TREE * self.rounds * len(self._task.info.labels)

    def final_trees(self, learn_from_dev: bool) -> Trees:
        if learn_from_dev or len(self.held_out) > 1:
            return self._grown(
                Scored.joined([*self._scored_train, *(each.scored for each in self.held_out)]), self.rounds
            )
        assert self.held_out[0].head.trees is not None
        return self.held_out[0].head.trees

    def _loss(self, held_out: list[HeldOut]) -> float:
        fresh = self._task.dev.fresh_rows
        return self._kind.dev_loss(dev_logits(held_out)[fresh], self._task.dev.known_labels[fresh])

    def _without(self, is_held_out: Array, train: Features, split: Split, rows: Array) -> HeldOut:
        """The fold takes no part even in the logits that the trees learn from, so its score is a fair one."""
        seen, unseen = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
        own = train.take(seen)
        model = self._fitter.solve(own, split.known_labels[seen], self._penalty)
        return self._held_out(model, own, self._out_of_fold(own, split.take(seen)), train.take(unseen), rows[unseen])

    def _held_out(self, model: Linear, train: Features, scored: Scored, dev: Features, rows: Array) -> HeldOut:
        text_model, head = taken_apart(model, train, self._task.info)
        own = self._scored(model, train, dev, self._task.dev.take(rows))
        return HeldOut(text_model, replace(head, trees=self._grown(scored, self._most_rounds)), rows, own)

    def _out_of_fold(self, train: Features, split: Split) -> Scored:
        count = min(FOLDS, int(groups_of(split, len(split) // FOLDS).max()) + 1)
        folds, parts = assign_folds(split, max(2, count), 0, "Train", self._kind.strata), []
        for fold in np.unique(folds):
            seen, unseen = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            own = train.take(seen)
            model = self._fitter.solve(own, split.known_labels[seen], self._penalty)
            parts.append(self._scored(model, own, train.take(unseen), split.take(unseen)))
        return Scored.joined(parts)

    def _scored(self, model: Linear, seen: Features, unseen: Features, rows: Split) -> Scored:
        text_model, head = taken_apart(model, seen, self._task.info)
        text = replace(unseen, values=unseen.values[:, : len(text_model.weight)], scaled=0)
        text_logits, values = self._fitter.logits(text_model, text), values_of(head.features, rows)
        return Scored(values, text_logits, head.logits(text_logits, values), rows.known_labels)

    def _grown(self, scored: Scored, rounds: int) -> Trees:
        some = scored.take(np.random.default_rng(0).permutation(len(scored.labels))[: self._most_rows])
        inputs = tree_inputs(self._task.info.features, some.values, some.text_logits, some.logits)
        step = boosting.step_for(self._most_rounds)
        labels = self._kind.scale.logits(some.labels)
        return boosting.grown(inputs, some.logits, labels, self._kind.targets, rounds, step)
