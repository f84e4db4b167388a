"""Fitting and choosing on dev, and only then scoring everything on test."""

from typing import Any

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.arrays import Array
from almen_runtime.command import Notify
from almen_runtime.readout.kinds import readout_of
from ensemble.evaluation.bootstrap import ERROR_DRAWS, INTERVAL_DRAWS, interval, resampled_scores
from ensemble.evaluation.intervals import Intervals
from ensemble.evaluation.selection import Settings, Validated, choose, cross_validate, fit_methods
from ensemble.kinds import ensemble_kind, objective_of
from ensemble.members.pool import Pool
from ensemble.methods.combiners import BEST, MAX, STACK, Rule
from ensemble.methods.sample import Sample
from ensemble.methods.stacking import Stack
from ensemble.record import Figures, Gain, MemberResult, MethodResult, Scores, Separate, Size
from tune_almen.metrics import precision_recall_f1
from tune_almen.store.ensembles import AnsweredRows
from tune_almen.store.members import Logits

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
    """The parts of the record, from what was fitted."""

    def __init__(self, pool: Pool, fitted: Fitted, seed: int) -> None:
        self._pool, self._fitted, self._objective = pool, fitted, objective_of(pool.task)
        self._seed = seed
        self._names = [origin.name for origin in pool.origins]
        self._draws: dict[Validated, Array] = {}
        if pool.test is not None and pool.test.labels is not None:
            scored = [*fitted.methods.values(), *fitted.members, *fitted.groups]
            answers = [each.rule.answers(pool.test.values) for each in scored]
            draws = resampled_scores(answers, pool.test.labels, self._objective, INTERVAL_DRAWS, seed)
            self._draws = dict(zip(scored, draws, strict=True))

    def _figures(self, rule: Rule) -> Figures:
        dev, test, objective = self._pool.dev, self._pool.test, self._objective
        assert dev.labels is not None
        score = precision = recall = f1 = None
        if test is not None and test.labels is not None:
            answers = rule.answers(test.values)
            score = objective.score(answers, test.labels)
            if objective.positive is not None:
                precision, recall, f1 = precision_recall_f1(answers.predictions, test.labels, 2, objective.positive)
        on_dev = objective.score(rule.answers(dev.values), dev.labels)
        return Figures(dev=on_dev, test=score, precision=precision, recall=recall, f1=f1)

    def _scores(self, validated: Validated) -> dict[str, Any]:
        return {
            **dict(self._figures(validated.rule)),
            "cv": validated.score,
            "test_interval": interval(self._draws[validated]) if self._draws else None,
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
        shares = rule.combiner.shares(self._objective, self._pool.dev.values, rule.weights)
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

    def expected_interval(self, chosen: str) -> tuple[float, float]:
        dev, test, validated = self._pool.dev, self._pool.test, self._fitted.methods[chosen]
        assert dev.labels is not None
        draws = resampled_scores(validated.held_out, dev.labels, self._objective, ERROR_DRAWS, self._seed).mean(axis=0)
        row_ids = readout_of(self._pool.task).row_ids
        size_ratio = len(row_ids(dev.ids)) / len(row_ids(test.ids)) if test else 0.0
        return Intervals.of(self._objective, dev.labels).of_new_score(validated.score, draws, size_ratio)

    def other_scores(self, chosen: str) -> dict[str, float]:
        """On test, or else in cross-validation."""
        dev, test, validated = self._pool.dev, self._pool.test, self._fitted.methods[chosen]
        kind, task = ensemble_kind(self._pool.task), self._pool.task
        if test is not None and test.labels is not None:
            return kind.other_scores(task, validated.rule.answers(test.values), test.labels)
        assert dev.labels is not None
        held_out = validated.held_out[0]
        if not self._objective.reads_probabilities:
            held_out = Answers(held_out.predictions, validated.rule.answers(dev.values).log_probabilities)
        return kind.other_scores(task, held_out, dev.labels)

    def gain(self, chosen: str) -> Gain | None:
        best = self._fitted.order[0]
        ensemble, member = self._fitted.methods[chosen], self._fitted.members[best]
        together, alone = self._figures(ensemble.rule).test, self._figures(member.rule).test
        if together is None or alone is None:
            return None
        differences = self._draws[ensemble] - self._draws[member]
        return Gain(over=self._names[best], difference=together - alone, interval=interval(differences))

    def answered(self, rows: Logits, chosen: str) -> AnsweredRows:
        methods = {name: each.rule.answers(rows.values) for name, each in self._fitted.methods.items()}
        members = [each.rule.answers(rows.values).predictions for each in self._fitted.members]
        return AnsweredRows(
            rows.ids,
            rows.labels,
            ensemble_kind(self._pool.task).probabilities(methods[chosen]),
            dict(zip(self._names, members, strict=True)),
            {name: answers.predictions for name, answers in methods.items()},
        )
