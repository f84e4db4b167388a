"""Cross-validation on dev, and the choice of a method. Nothing here sees a test row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.arrays import Array
from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from ensemble.evaluation.bootstrap import ERROR_DRAWS, resampled_scores
from ensemble.evaluation.groups import error_of_mean
from ensemble.evaluation.progress import Progress
from ensemble.methods.combiners import BEST, COMBINERS, Combiner, Rule, shortlist
from ensemble.methods.many_classes import ManyClasses
from ensemble.methods.sample import Sample

SCORE_ERRORS = 2.5
"""A method within this many paired standard errors of the best is a near tie: a 5% test, over seven comparisons."""
LOSS_ERRORS = 0.5
"""Likewise for the log loss, which settles near ties since it is far less noisy than a count of right answers."""
ONE_MODEL_ERRORS = 2.0
"""Several models that score below the best one alone must beat its log loss by this many, to be worth running."""


@dataclass(frozen=True)
class Settings:
    combiners: tuple[Combiner, ...] = tuple(COMBINERS.values())
    max_members: int | None = None
    folds: int = 5
    repeats: int = 3
    seed: int = 0
    max_cost: float | None = None
    """In GFLOP a row."""
    costs: tuple[float, ...] | None = None
    """With a `max_cost`, each member's share of it."""

    def __post_init__(self) -> None:
        for name, least in {"max_members": 1, "folds": 2, "repeats": 1, "seed": 0}.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"--{name.replace('_', '-')} is {value}. Give {least} or more.")
        if self.max_cost is not None and not 0 < self.max_cost < np.inf:
            raise InputError(f"--max-cost is {self.max_cost:g}. Give the GFLOP that a row may take, above 0.")


@dataclass(frozen=True, eq=False)
class Validated:
    rule: Rule
    """Fitted to all of dev."""
    held_out: list[Answers]
    """For each repeat, every row's answer from the rule that was fitted without its fold.

    With many classes, the log-probabilities are NaN unless the metric needs them.
    """
    score: float
    row_losses: Array


def stratified_folds(labels: Array, folds: int, random: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """The rows to fit to, and the rows held out."""
    shuffled = random.permutation(len(labels))
    fold_of = np.empty(len(labels), dtype=int)
    fold_of[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % folds
    for fold in range(min(folds, len(labels))):
        yield np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)


def folds_of(dev: Sample, folds: int, random: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """The same for the lines of logits. Those of a row stay together, and so do those of a group if there are two."""
    units = _groups_of_lines(dev)
    if units is None or not units.any():
        units = dev.objective.rows_of_lines(dev.logits[0])
    strata = dev.objective.strata(dev.labels)[np.unique(units, return_index=True)[1]]
    for _, unseen in stratified_folds(strata, folds, random):
        is_unseen = np.isin(units, unseen)
        yield np.flatnonzero(~is_unseen), np.flatnonzero(is_unseen)


def _groups_of_lines(dev: Sample) -> Array | None:
    return None if dev.groups is None else dev.groups[dev.objective.rows_of_lines(dev.logits[0])]


def cross_validate(
    dev: Sample, fit_rules: Callable[[Sample], list[Rule]], settings: Settings, notify: Notify = lambda message: None
) -> list[Validated]:
    """Validate each rule that `fit_rules` makes. One seed gives the same folds in every call."""
    progress = Progress(1 + settings.repeats * settings.folds, notify)
    rules = fit_rules(dev)
    progress.advance()
    predictions = np.empty((len(rules), settings.repeats, *dev.labels.shape), dev.labels.dtype)
    losses = np.empty(predictions.shape[:3])
    # With many classes these would take most of the memory, and a metric that counts answers never reads them.
    counts_many_classes = isinstance(dev, ManyClasses) and dev.objective.metric.from_counts is not None
    keeps_all = dev.objective.reads_probabilities and not counts_many_classes
    example = rules[0].answers(dev.logits[:, :1]).log_probabilities
    shape = (*losses.shape, example.shape[1])
    log_probabilities = np.empty(shape, example.dtype) if keeps_all else np.broadcast_to(np.nan, shape)
    random = np.random.default_rng(settings.seed)
    for repeat in range(settings.repeats):
        for seen, unseen in folds_of(dev, settings.folds, random):
            logits = dev.logits.take(unseen, axis=1)
            for index, rule in enumerate(fit_rules(dev.rows(seen))):
                answers = rule.answers(logits)
                predictions[index, repeat, unseen] = answers.predictions
                losses[index, repeat, unseen] = dev.objective.row_losses(answers, dev.labels[unseen])
                if keeps_all:
                    log_probabilities[index, repeat, unseen] = answers.log_probabilities
            progress.advance()
    results = []
    for index, rule in enumerate(rules):
        held_out = list(map(Answers, predictions[index], log_probabilities[index]))
        score = float(np.mean([dev.objective.score(answers, dev.labels) for answers in held_out]))
        results.append(Validated(rule, held_out, score, losses[index].mean(axis=0)))
    return results


def fit_methods(sample: Sample, settings: Settings) -> list[Rule]:
    among = shortlist(sample, settings.max_members, None if settings.costs is None else np.array(settings.costs))
    return [combiner.fit(sample, settings.seed, among) for combiner in settings.combiners]


def validate_methods(dev: Sample, settings: Settings) -> dict[str, Validated]:
    validated = cross_validate(dev, lambda sample: fit_methods(sample, settings), settings)
    return {each.rule.combiner.name: each for each in validated}


@dataclass(frozen=True)
class Choice:
    method: str
    leader: str
    """The method with the best cross-validated score."""
    near_ties: list[str]
    """The methods, the leader among them, that dev cannot tell from it."""


def choose(dev: Sample, methods: dict[str, Validated], seed: int) -> Choice:
    """Among near ties on the score, keep the near ties on log loss, and take the first in the order of `methods`."""
    names = list(methods)
    fitnesses = np.array([dev.objective.metric.sign * each.score for each in methods.values()])
    leader = int(fitnesses.argmax())
    held_out = [answers for each in methods.values() for answers in each.held_out]
    # Rows or groups are resampled, not folds: repeats share their rows, so the spread of folds understates the error.
    by_repeat = resampled_scores(held_out, dev.labels, dev.objective, ERROR_DRAWS, seed, dev.groups)
    draws = by_repeat.reshape(len(names), -1, ERROR_DRAWS).mean(axis=1)
    errors = (draws - draws[leader]).std(axis=1)
    is_near = fitnesses[leader] - fitnesses <= SCORE_ERRORS * errors + 1e-12
    near_ties = [names[index] for index in np.flatnonzero(is_near)]

    def loss_is_near(name: str, other: str, errors: float) -> bool:
        excess = methods[name].row_losses - methods[other].row_losses
        return bool(excess.mean() <= errors * error_of_mean(excess, _groups_of_lines(dev)) + 1e-9)

    lowest = min(near_ties, key=lambda name: methods[name].row_losses.mean())
    method = next(name for name in near_ties if loss_is_near(name, lowest, LOSS_ERRORS))
    if BEST.name in methods:
        same_model = np.array_equal(methods[method].rule.weights, methods[BEST.name].rule.weights)
        scores_higher = fitnesses[names.index(BEST.name)] > fitnesses[names.index(method)]
        if same_model or (scores_higher and loss_is_near(BEST.name, method, ONE_MODEL_ERRORS)):
            method = BEST.name
    return Choice(method, names[leader], near_ties)
