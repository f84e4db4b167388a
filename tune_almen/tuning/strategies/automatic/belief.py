"""What loss each piece will reach on this task: a Bayesian linear model, whose prior was fitted to other tasks.

It predicts the log-odds of the loss, as a share of that of guessing. On that scale four times the rows are worth about
the same on an easy task as on a hard one. `benchmarks.evidence.prior` writes `prior.json`.
"""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path

import numpy as np

from tune_almen.tuning.strategies.automatic.pieces import Piece, Result

PRIOR_FILE = Path(__file__).with_name("prior.json")
_FLOOR, _SCALE = 0.01, 1.11
"""They keep the log-odds finite, for a model that is right on the whole sample and for one that only guesses."""
_USUAL_ROWS, _USUAL_PARAMETERS = 1000, 2e7

Term = tuple[str, str]
"""An effect, and the family, encoder or shape of task that it is of."""


@dataclass(frozen=True)
class TaskShape:
    kind: str
    """`text` for one text, `pair` for two, `options` for multiple choice, and `words` for tagging."""
    classes: int
    """2 where the labels are no classes."""
    rows: int
    """Of train."""
    is_windowed: bool = False


@dataclass(frozen=True, eq=False)
class Prior:
    means: dict[str, float]
    """By `name_of` each term. An unknown one is 0."""
    spreads: dict[str, float]
    """By effect: the standard deviation from task to task."""
    noise: float
    """That of one result."""
    mixing_gain: float
    """By how much an ensemble of very many equally good members beats one of them."""
    mixing_width: float
    """A member that is so much worse than another has 1/e of its weight."""


@cache
def fitted_prior() -> Prior:
    return Prior(**json.loads(PRIOR_FILE.read_text(encoding="utf-8")))


def name_of(term: Term) -> str:
    return " of ".join(filter(None, term))


def log_odds(loss: float) -> float:
    share = (min(loss, 1.0) + _FLOOR) / _SCALE
    return math.log(share / (1 - share))


def loss_at(odds: np.ndarray) -> np.ndarray:
    return _SCALE / (1 + np.exp(-odds)) - _FLOOR


@lru_cache(maxsize=10_000)
def terms_of(piece: Piece, task: TaskShape, is_cooled: bool = True) -> dict[Term, float]:
    """How much of each effect a piece has."""
    encoder, distinct = piece.encoder, math.log(min(piece.rows, task.rows) / _USUAL_ROWS)
    many = math.log(task.classes / 2)
    terms = {("level", ""): 1.0, ("rows", ""): distinct, ("rows by classes", ""): distinct * many}
    if piece.method == "n-grams":
        return terms | {("n-grams", ""): 1.0, ("n-gram rows", ""): distinct}

    size = math.log(max(encoder.layer_parameters / _USUAL_PARAMETERS, 0.1))
    if piece.method != "tune" and task.kind == "pair" and not (task.is_windowed or encoder.is_classifier):
        # It reads the texts apart, which says little of how its family does on both in one sequence.
        return terms | {("apart", encoder.family): 1.0, ("apart rows", ""): distinct, ("apart size", ""): size}

    shape = "pair" if task.kind == "options" else task.kind  # Both compare texts.
    terms |= {
        ("family", encoder.family): 1.0,
        ("family on shape", f"{encoder.family}, {shape}"): 1.0,
        ("family by classes", encoder.family): many,
        ("family rows", encoder.family): distinct,
        ("encoder", encoder.name): 1.0,
        ("size", ""): size,
    }
    if encoder.is_multilingual:
        terms["family", "multilingual"] = 1.0
    if piece.method != "tune":
        return terms

    length = math.log1p(piece.rows / _USUAL_ROWS)
    return terms | {
        ("tuning", ""): 1.0,
        ("tuning by classes", ""): many,
        ("length", ""): length,
        ("length by classes", ""): length * many,
        ("family length", encoder.family): length,
        ("frozen", ""): length * piece.is_frozen,
        ("rate", encoder.name): piece.rate,
        ("rate squared", ""): piece.rate**2,
        ("not cooled", ""): not is_cooled,
    }


def terms_of_result(result: Result, task: TaskShape) -> dict[Term, float]:
    if result.stopped_at is None:
        return terms_of(result.piece, task)
    return terms_of(replace(result.piece, rows=result.stopped_at), task, is_cooled=False)


def noisiness(result: Result) -> float:
    """A training that has not cooled down swings from step to step."""
    return 1.0 if result.stopped_at is None else 2.5


class Belief:
    """After `results`. Those under way narrow it without moving it, so that other workers turn to other questions."""

    def __init__(self, prior: Prior, task: TaskShape, results: Sequence[Result], asked: Iterable[Piece]) -> None:
        """It can predict pieces with the methods and encoders of those `asked`."""
        self._prior, self._task = prior, task
        observed = [terms_of_result(result, task) for result in results]
        terms = dict.fromkeys(chain(*observed, *(terms_of(piece, task) for piece in asked)))
        self._columns = {term: index for index, term in enumerate(terms)}
        self._means = np.array([prior.means.get(name_of(term), 0.0) for term in terms])
        self._spreads = np.array([prior.spreads.get(effect, 0.0) for effect, _ in terms])
        self._known: dict[Piece, np.ndarray] = {}

        amounts = np.array([self._amounts(each) for each in observed]).reshape(len(results), len(terms))
        noises = prior.noise * np.array([noisiness(result) for result in results])
        scaled = amounts * self._spreads / noises[:, None]
        ended = [place for place, result in enumerate(results) if result.loss is not None]
        odds = np.array([log_odds(result.loss) for result in results if result.loss is not None])
        surprises = (odds - amounts[ended] @ self._means) / noises[ended]
        precision = np.eye(len(terms)) + scaled[ended].T @ scaled[ended]
        self._means += self._spreads * np.linalg.solve(precision, scaled[ended].T @ surprises)
        root = np.linalg.cholesky(np.eye(len(terms)) + scaled.T @ scaled)
        self._doubts = self._spreads[:, None] * np.linalg.inv(root).T

    def _amounts(self, terms: dict[Term, float]) -> np.ndarray:
        amounts = np.zeros(len(self._columns))
        amounts[[self._columns[term] for term in terms]] = list(terms.values())
        return amounts

    def predict(self, pieces: Sequence[Piece]) -> tuple[np.ndarray, np.ndarray]:
        """The mean of each one's log-odds, and a row for each. The product of two rows is their covariance."""
        for piece in pieces:
            if piece not in self._known:
                self._known[piece] = self._amounts(terms_of(piece, self._task))
        amounts = np.array([self._known[piece] for piece in pieces]).reshape(len(pieces), len(self._columns))
        return amounts @ self._means, amounts @ self._doubts
