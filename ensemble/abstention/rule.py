"""Fitting the rule: the most answers that are shown to keep a precision, less room for rows that are out of scope."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from almen_runtime.answers.abstention import AbstentionRule, log_odds
from almen_runtime.answers.calibrations import Answers
from almen_runtime.arrays import Array
from ensemble.abstention.class_thresholds import class_thresholds, rows_to_set_them
from ensemble.abstention.held_out import HeldOut
from ensemble.abstention.ranking import Ranking
from ensemble.kinds import ensemble_kind
from ensemble.record import EXAMPLES, UNKNOWN_CLASSES, Allowance, Outside, Promise
from ensemble.scoring.answered import answered

_WEIGHTS = (0.5, 1.0, 2.0, 4.0)
"""Of a standard deviation of novelty, in those of the log-odds. Only examples can call for more than the first."""
_BARRED = 0.01
"""The share of dev that is over the limit of novelty."""
_LEAST_KEPT = 2 / 3
"""Of the answers, however much room is lacking. Only examples can take more, and only if that is then enough."""


def promise_of(dev: HeldOut, target: float, examples: Answers | None, share: float, seed: int) -> Promise | None:
    """None if no threshold passes. `share` is that of the rows out of scope to leave room for.

    With a share of 0, the rule goes by confidence alone.
    """
    sources = {UNKNOWN_CLASSES: dev.as_unknown, EXAMPLES: examples} if share else {}
    outside = {name: answers for name, answers in sources.items() if answers is not None}
    rule, is_set_aside = _with_novelty(dev, target, outside, share), rows_to_set_them(dev, target, seed)
    rule = replace(rule, class_thresholds=class_thresholds(dev, rule, is_set_aside, target))
    ranking = Ranking(dev, rule, ~is_set_aside)
    if not len(passing := ranking.passing(target)):
        return None
    diluted = {name: ranking.diluted(ranking.precisions, answers, share) for name, answers in outside.items()}
    places = [_with_room(ranking, passing, each >= target, name == EXAMPLES) for name, each in diluted.items()]
    place, kind = min(places, default=passing[-1]), ensemble_kind(dev.task)
    rule = _at(rule, float(ranking.thresholds[place]))
    is_answered = ~rule.abstains(kind, dev.task, dev.answers)
    return Promise(
        min_precision=target,
        rule=rule,
        dev=answered(dev.task, dev.answers, is_answered, dev.labels, dev.groups, ~is_set_aside),
        rows_for_classes=is_set_aside.sum(),
        out_of_scope_share=share,
        allowances={
            name: Allowance(answered=1 - rule.abstains(kind, dev.task, answers).mean(), precision=diluted[name][place])
            for name, answers in outside.items()
        },
    )


def _at(rule: AbstentionRule, threshold: float) -> AbstentionRule:
    higher = {name: each for name, each in rule.class_thresholds.items() if each > threshold}
    return replace(rule, threshold=threshold, class_thresholds=higher)


def _with_novelty(dev: HeldOut, target: float, outside: Mapping[Outside, Answers], share: float) -> AbstentionRule:
    """A higher weight only if the examples would otherwise cost more answers than unknown classes do.

    That goes by what the model expects, and not by which claims are right, so the test stays valid.
    """
    if not share or dev.answers.novelty is None or not len(dev.claims.rows):
        return AbstentionRule(-np.inf)
    limit = float(np.quantile(ensemble_kind(dev.task).novelty(dev.answers), 1 - _BARRED, method="higher"))
    spread = float(log_odds(dev.claims.chances).std())
    rules = [AbstentionRule(-np.inf, weight * spread, limit) for weight in _WEIGHTS]
    if EXAMPLES not in outside:
        return rules[0]

    def count(rule: AbstentionRule, answers: Answers) -> int:
        ranking = Ranking(dev, rule, np.ones(len(dev.groups), bool))
        return ranking.counts[ranking.diluted(ranking.expected, answers, share) >= target].max(initial=0)

    most = count(rules[0], outside[UNKNOWN_CLASSES]) if UNKNOWN_CLASSES in outside else 0
    return max(rules, key=lambda rule: min(count(rule, outside[EXAMPLES]), most or np.inf))


def _with_room(ranking: Ranking, passing: Array, has_room: Array, at_any_cost: bool) -> int:
    """All that pass do so together, so the promise holds for whichever of them is picked."""
    counts = ranking.counts[passing]
    strictest, roomy = passing[counts >= _LEAST_KEPT * counts[-1]][0], passing[has_room[passing]]
    if not len(roomy):
        return strictest
    return roomy[-1] if at_any_cost else max(strictest, roomy[-1])
