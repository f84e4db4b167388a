"""The dev answers that a rule is fitted to: from members, weights and landmarks that had not seen their rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_expit

from almen_runtime.answers.abstention import log_odds
from almen_runtime.answers.calibrations import Answers
from almen_runtime.answers.forms import Claims
from almen_runtime.arrays import Array
from almen_runtime.rows.task_info import TaskInfo
from ensemble.abstention.novelty import FittedNovelty
from ensemble.evaluation.selection import Settings, fit_methods, folds_of
from ensemble.kinds import ensemble_kind
from ensemble.methods.sample import Sample
from tune_almen.kinds import kind_of

LEAST_CLASSES = 5
"""With fewer, taking one away leaves too easy a choice for its rows to stand for those of an unknown class."""
_SURER = 2.0
"""In log-odds. A model has learnt to refuse its other classes on a row of one that it knows, and on no unknown one."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    task: TaskInfo
    answers: Answers
    labels: Array
    groups: Array
    """A number from 0 for each row."""
    as_unknown: Answers | None = None
    """The answers that the same rows would get if their classes were not known."""

    @cached_property
    def claims(self) -> Claims:
        return ensemble_kind(self.task).claims(self.answers)

    @cached_property
    def is_right(self) -> Array:
        """For each claim."""
        return ensemble_kind(self.task).right_claims(self.answers.predictions, self.labels, self.task)


def held_out(task: TaskInfo, dev: Sample, settings: Settings, novelty: FittedNovelty | None) -> HeldOut:
    """`settings` has the chosen method alone, which is fitted again in each fold."""
    kind, has_unknown = ensemble_kind(task), kind_of(task).has_classes and len(task.labels) >= LEAST_CLASSES
    lines, own, unknown = [], [], []
    for seen, unseen in folds_of(dev, settings.folds, np.random.default_rng(settings.seed)):
        (rule,), logits = fit_methods(dev.rows(seen), settings), dev.logits.take(unseen, axis=1)
        lines.append(unseen)
        own.append(rule.answers(logits))
        if has_unknown:
            logits[:, np.arange(len(unseen)), dev.labels[unseen]] = -np.inf
            unknown.append(_surer(rule.answers(logits)))

    def in_order(parts: list[Answers], novelty: Array | None) -> Answers:
        answers = Answers.joined(parts).lines(np.argsort(np.concatenate(lines)))
        return answers if novelty is None else kind.with_novelty(answers, novelty)

    answers = in_order(own, novelty.dev if novelty else None)
    groups = np.arange(len(kind.first_lines(answers))) if dev.groups is None else dev.groups
    as_unknown = in_order(unknown, novelty.dev_as_unknown if novelty else None) if has_unknown else None
    return HeldOut(task, answers, dev.labels, groups, as_unknown)


def _surer(answers: Answers) -> Answers:
    logs, given = answers.log_probabilities.copy(), (np.arange(len(answers.predictions)), answers.predictions)
    logs[given] = log_expit(log_odds(np.exp(logs[given])) + _SURER)
    return replace(answers, log_probabilities=logs)
