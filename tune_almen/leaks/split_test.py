"""The cheap test of whether a random split flatters the score.

A ridge regression on n-grams is solved once for a sample. Its answers to any rows, had it not seen them, then follow
from that solution, so both ways to split cost one fit.
"""

from dataclasses import replace
from itertools import chain
from typing import Literal

import numpy as np

from almen_runtime.arrays import Array, numbered, offsets, runs
from almen_runtime.features.written import text_alone
from almen_runtime.readout.lines import flat_labels, full_width, lines_of
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.text.ngrams import Vocabulary
from tune_almen.data_checks import SplitTest
from tune_almen.kinds import kind_of, metric_of
from tune_almen.leaks.feature_kernel import feature_kernel
from tune_almen.ngram_vectors import ngram_vectors

MOST_OUTPUTS = 2500
"""The sample has so many rows, options or words. The time grows with the cube of this."""
MOST_OF_A_GROUP = 40
END_CHARACTERS = 150
"""So many are read from each end of a text, where greetings and signatures stand."""
FOLDS, PENALTY = 5, 0.5
LEAST_ERRORS, LEAST_GROWTH = 2.5, 0.02
"""A random split flatters if the squared error grows without it by so many standard errors, and by this share."""
LEAST_ROWS = 50


def group_test(column: str | None, rows: Split, info: TaskInfo, groups: Array, repeats: Array) -> SplitTest:
    """Folds of whole `groups`, against random folds that keep only `repeats` together."""
    random = np.random.default_rng(0)
    order = np.lexsort((random.random(len(rows)), random.permutation(groups.max() + 1)[groups]))
    order = order[offsets(np.bincount(numbered(groups[order].tolist()))) < MOST_OF_A_GROUP]
    ridge = Ridge(rows, info, order, without=column)
    groups, everything = numbered(groups[ridge.rows].tolist()), np.arange(len(ridge.rows))
    at_random = ridge.out_of_fold(random.permutation(repeats.max() + 1)[repeats[ridge.rows]] % FOLDS)
    return ridge.compared("group", column, at_random, ridge.out_of_fold(groups % FOLDS), everything, groups)


def time_test(column: str, rows: Split, info: TaskInfo, times: Array, groups: Array) -> SplitTest:
    """The latest fifth: held out whole, against held out among random folds. `groups` have one time each."""
    random = np.random.default_rng(0)
    ridge = Ridge(rows, info, random.permutation(len(rows)))
    groups, times = groups[ridge.rows], times[ridge.rows]
    is_late = times >= np.quantile(times, 1 - 1 / FOLDS, method="higher")
    is_late = times > times.min() if is_late.all() else is_late
    at_random = ridge.out_of_fold(random.permutation(groups.max() + 1)[groups] % FOLDS)
    late = np.flatnonzero(is_late)
    return ridge.compared("time", column, at_random, ridge.out_of_fold(is_late), late, numbered(groups[late].tolist()))


def feature_test(rows: Split, info: TaskInfo) -> tuple[float, float, bool]:
    """The scores without the features and with them, and whether they lower the error beyond chance."""
    order = np.random.default_rng(0).permutation(len(rows))
    plain, richer = Ridge(replace(rows, carried={}), replace(info, features=()), order), Ridge(rows, info, order)
    groups = numbered(plain.rows.tolist() if rows.groups is None else rows.groups[plain.rows].tolist())
    with_them, without = (ridge.out_of_fold(groups % FOLDS) for ridge in (richer, plain))
    test = richer.compared("group", None, with_them, without, np.arange(len(groups)), groups)
    return test.score, test.random_score, test.flatters


class Ridge:
    """On as many of the first rows of `order` as fit the sample. It reads the features too, but for one `without`."""

    def __init__(self, rows: Split, info: TaskInfo, order: Array, without: str | None = None) -> None:
        self._info, self._readout = info, kind_of(info).readout
        sequences, counts = self._readout.ngram_sequences(text_alone(info.features, rows.take(order[:MOST_OUTPUTS])))
        self._counts = counts[np.cumsum(counts) - counts < MOST_OUTPUTS]
        self.rows = order[: len(self._counts)]
        self._labels = rows.known_labels[self.rows]
        ends = [tuple(map(_ends, parts)) for parts in sequences[: self._counts.sum()]]
        vectors = ngram_vectors(Vocabulary.of(list(chain(*ends)), 10**6), ends)
        kernel = (vectors @ vectors.T).toarray() + 1  # The 1 stands for a bias.
        if info.features:
            outputs = np.repeat(np.arange(len(self.rows)), self._counts)
            kernel += feature_kernel(info.features, rows.take(self.rows), without)[np.ix_(outputs, outputs)]
        self._inverse = np.linalg.inv(kernel + PENALTY * np.eye(len(ends), dtype=np.float32))
        self._targets = self._as_targets(flat_labels(self._labels), len(ends))
        self._dual = self._inverse @ (self._targets - self._targets.mean(axis=0))

    def _as_targets(self, labels: Array, outputs: int) -> Array:
        """A label that is an index becomes a 1 at its logit's output. Any other is a number, or a mark for each."""
        if labels.dtype.kind != "i":
            return labels.reshape(outputs, -1).astype(float)
        targets = np.zeros((outputs, kind_of(self._info).head(self._info).outputs))
        places = self._readout.outputs.logits(np.arange(targets.size, dtype=float).reshape(targets.shape), self._counts)
        targets.flat[places[np.arange(len(labels)), labels].astype(int)] = 1
        return targets

    def out_of_fold(self, folds: Array) -> Array:
        """Each row's outputs from the model that is fitted without its fold."""
        outputs, folds = self._targets.copy(), np.repeat(folds, self._counts)
        for fold in np.unique(folds):
            unseen = np.flatnonzero(folds == fold)
            outputs[unseen] -= np.linalg.solve(self._inverse[np.ix_(unseen, unseen)], self._dual[unseen])
        return outputs

    def compared(
        self,
        role: Literal["group", "time"],
        column: str | None,
        at_random: Array,
        by_column: Array,
        rows: Array,
        groups: Array,
    ) -> SplitTest:
        """On some `rows` of the sample, whose errors are independent between `groups`."""
        outputs = runs((np.cumsum(self._counts) - self._counts)[rows], self._counts[rows])
        before, after = (((each - self._targets)[outputs] ** 2).sum(axis=1) for each in (at_random, by_column))
        growth = np.bincount(np.repeat(groups, self._counts[rows]), after - before)
        error = growth.std() * len(growth) ** 0.5
        flatters = len(growth) > FOLDS and growth.sum() > max(LEAST_ERRORS * error, LEAST_GROWTH * before.sum())
        return SplitTest(role, column, self._score(at_random, rows), self._score(by_column, rows), bool(flatters))

    def _score(self, outputs: Array, rows: Array) -> float:
        labels, lines = flat_labels(self._labels), lines_of(self._labels, rows)
        chances = outputs.clip(1e-3, 1 - 1e-3)
        logits = {"i": np.log(chances), "b": np.log(chances / (1 - chances))}.get(labels.dtype.kind, outputs)
        logits = full_width(self._readout.outputs.logits(logits, self._counts), len(self._info.labels))
        return metric_of(self._info).score(logits[lines], labels[lines], self._info.positive) if len(rows) else 0.0


def _ends(text: str) -> str:
    return text if len(text) <= 2 * END_CHARACTERS else f"{text[:END_CHARACTERS]} {text[-END_CHARACTERS:]}"
