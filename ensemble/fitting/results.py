"""Fitting and choosing on dev, and only then scoring everything on test."""

from typing import Any

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.arrays import Array
from almen_runtime.command import Notify
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.lines import lines_a_row
from ensemble.evaluation.bootstrap import INTERVAL_DRAWS, interval, resampled_scores
from ensemble.evaluation.intervals import Intervals
from ensemble.evaluation.selection import Settings, Validated, choose, cross_validate, fit_methods
from ensemble.kinds import ensemble_kind, objective_of
from ensemble.members.pool import Pool
from ensemble.members.scored_rows import ScoredRows
from ensemble.methods.combiners import BEST, MAX, STACK, Rule
from ensemble.methods.sample import Sample
from ensemble.methods.stacking import Stack
from ensemble.record import Figures, Gain, MemberResult, MethodResult, Overlap, Scores, Separate, Size
from tune_almen.metrics import precision_recall_f1
from tune_almen.store.ensembles import AnsweredRows

LARGEST_SIZE = 32
"""Where the table of score against size ends. Each size is one more fit in every fold."""


class Fitted:
    """All that is learnt from dev: the methods, each member alone, `stack` at each size, and `max` in each group."""

    def __init__(self, dev: Sample, groups: list[list[int]], settings: Settings, notify: Notify) -> None:
        count, largest = dev.members, min(dev.members, LARGEST_SIZE)

        def fit_rules(sample: Sample) -> list[Rule]:
            alone = [Rule(BEST, weights, own) for weights, own in zip(np.eye(count), sample.calibrations, strict=True)]
            growing = [STACK.with_weights(sample, weights) for _, weights in Stack(sample).path(largest)]
            return fit_methods(sample, settings) + alone + growing + [MAX.fit(sample, among=group) for group in groups]

        validated = cross_validate(dev, fit_rules, settings, notify)
        methods, rest = validated[: len(settings.combiners)], validated[len(settings.combiners) :]
        self.methods = {each.rule.combiner.name: each for each in methods}
        self.choice = choose(dev, self.methods, settings.seed)
        self.members, self.sizes, self.groups = rest[:count], rest[count : count + largest], rest[count + largest :]
        self.order = [member for member, _ in Stack(dev).path(largest)]
        """The member that each size adds."""


def separate_groups(pool: Pool) -> list[list[int]]:
    groups: dict[str, list[int]] = {}
    for index, origin in enumerate(pool.origins):
        if origin.separate:
            groups.setdefault(repr(sorted(origin.separate.items())), []).append(index)
    return list(groups.values())


def _mean(figures: list[Figures]) -> Figures:
    known = [name for name, value in figures[0] if value is not None]
    means = {}
    for name in known:
        means[name] = float(np.mean([getattr(each, name) for each in figures]))
    return figures[0].model_copy(update=means)


class Results:
    """The parts of the record, from what was fitted. With `as_stored`, intervals on test are plain percentiles."""

    def __init__(self, pool: Pool, fitted: Fitted, seed: int, as_stored: bool = False) -> None:
        self._pool, self._fitted, self._objective = pool, fitted, objective_of(pool.task)
        self._seed, self._as_stored = seed, as_stored
        self._names = [origin.name for origin in pool.origins]
        self._dev, test = pool.scored_dev, pool.scored_test
        self._test = None if test is None or test.labels is None else test
        self._draws: dict[Validated, Array] = {}
        if test := self._test:
            scored = [*fitted.methods.values(), *fitted.members, *fitted.groups]
            answers = [each.rule.answers(test.values) for each in scored]
            draws = resampled_scores(answers, test.known_labels, self._objective, INTERVAL_DRAWS, seed, test.groups)
            self._draws = dict(zip(scored, draws, strict=True))

    def _intervals(self, rows: ScoredRows) -> Intervals:
        return Intervals.of(self._objective, rows.known_labels, rows.groups)

    def _figures(self, rule: Rule) -> Figures:
        objective = self._objective
        score = precision = recall = f1 = None
        if test := self._test:
            answers, labels = rule.answers(test.values), test.known_labels
            score = objective.score(answers, labels)
            if objective.positive is not None:
                precision, recall, f1 = precision_recall_f1(answers.predictions, labels, 2, objective.positive)
        on_dev = objective.score(rule.answers(self._dev.values), self._dev.known_labels)
        return Figures(dev=on_dev, test=score, precision=precision, recall=recall, f1=f1)

    def _test_interval(self, validated: Validated, score: float | None) -> tuple[float, float] | None:
        if self._test is None or score is None:
            return None
        draws = self._draws[validated]
        return interval(draws) if self._as_stored else self._intervals(self._test).of_score(score, draws)

    def _scores(self, validated: Validated) -> dict[str, Any]:
        figures = self._figures(validated.rule)
        return {
            **dict(figures),
            "cv": validated.score,
            "test_interval": self._test_interval(validated, figures.test),
            "untuned": self._figures(validated.rule.untuned),
        }

    def members(self) -> list[MemberResult]:
        pairs = zip(self._pool.origins, self._fitted.members, strict=True)
        return [MemberResult(**dict(origin), **self._scores(validated)) for origin, validated in pairs]

    def methods(self) -> dict[str, MethodResult]:
        return {
            name: MethodResult(
                **self._scores(each),
                cv_log_loss=float(each.row_losses.mean()),
                weights=dict(zip(self._names, each.rule.weights.tolist(), strict=True)),
                **vars(each.rule.calibration),
                threshold=each.rule.calibration.threshold if self._objective.fits_threshold else None,
            )
            for name, each in self._fitted.methods.items()
        }

    def shares(self, chosen: str) -> dict[str, float]:
        rule = self._fitted.methods[chosen].rule
        shares = rule.combiner.shares(self._objective, self._dev.values, rule.weights)
        return dict(zip(self._names, shares.tolist(), strict=True))

    def sizes(self) -> list[Size]:
        return [
            Size(size=size, added=self._names[member], cv=each.score, **dict(self._figures(each.rule)))
            for size, (member, each) in enumerate(zip(self._fitted.order, self._fitted.sizes, strict=True), start=1)
        ]

    def separate(self) -> list[Separate]:
        return [
            Separate(
                setting=self._pool.origins[group[0]].separate,
                members=[self._names[index] for index in group],
                one_model=_mean([self._figures(self._fitted.members[index].rule.untuned) for index in group]),
                max=Scores(**self._scores(ensemble)),
            )
            for group, ensemble in zip(separate_groups(self._pool), self._fitted.groups, strict=True)
        ]

    def other_scores(self, chosen: str) -> dict[str, float]:
        """On test, or else in cross-validation."""
        validated, kind, task = self._fitted.methods[chosen], ensemble_kind(self._pool.task), self._pool.task
        if test := self._test:
            return kind.other_scores(task, validated.rule.answers(test.values), test.known_labels)
        held_out = validated.held_out[0]
        if not self._objective.reads_probabilities:
            held_out = Answers(held_out.predictions, validated.rule.answers(self._dev.values).log_probabilities)
        return kind.other_scores(task, held_out, self._dev.known_labels)

    def gain(self, chosen: str) -> Gain | None:
        best = self._fitted.order[0]
        ensemble, member = self._fitted.methods[chosen], self._fitted.members[best]
        together, alone = self._figures(ensemble.rule).test, self._figures(member.rule).test
        if self._test is None or together is None or alone is None:
            return None
        differences = self._draws[ensemble] - self._draws[member]
        found = self._intervals(self._test).of_difference(together - alone, differences)
        if self._as_stored:
            found = interval(differences)
        return Gain(over=self._names[best], difference=together - alone, interval=found)

    def overlaps(self, chosen: str) -> dict[str, Overlap]:
        found, rule = {}, self._fitted.methods[chosen].rule
        for split, ties in self._pool.ties.items():
            if not ties.overlaps.any():
                continue
            given, whole = self._pool.splits[split], None
            if given.labels is not None:
                whole = self._objective.score(rule.answers(given.values), given.labels)
            too_few = split == "test" and ties.leave_too_few
            found[split] = Overlap(rows=int(ties.overlaps.sum()), whole_score=whole, leaves_too_few=too_few)
        return found

    def groups(self) -> dict[str, int]:
        splits = {"dev": self._dev, "test": self._pool.scored_test}
        return {name: int(each.groups.max()) + 1 for name, each in splits.items() if each and each.groups is not None}

    def answered(self, split: str, chosen: str) -> AnsweredRows:
        rows, task = self._pool.splits[split], self._pool.task
        methods = {name: each.rule.answers(rows.values) for name, each in self._fitted.methods.items()}
        members = [each.rule.answers(rows.values).predictions for each in self._fitted.members]
        overlaps = self._pool.ties[split].overlaps
        lines = readout_of(task).by_row(np.arange(len(rows.ids)), rows.ids)
        return AnsweredRows(
            rows.ids,
            rows.labels,
            ensemble_kind(task).probabilities(methods[chosen]),
            dict(zip(self._names, members, strict=True)),
            {name: answers.predictions for name, answers in methods.items()},
            np.repeat(overlaps, lines_a_row(lines)) if overlaps.any() else None,
        )
