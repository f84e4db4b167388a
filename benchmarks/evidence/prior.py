"""Fit the automatic search's prior to the recorded curves, and write it into the package.

An effect has a mean over all tasks, and a spread from task to task. The spreads are those under which the table is
likeliest. It also prints how well each data set is predicted by a prior that was fitted without it.
"""

import argparse
import json
from collections.abc import Mapping
from dataclasses import asdict
from itertools import chain

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import least_squares, minimize

from benchmarks.evidence import table
from benchmarks.evidence.table import Facts
from tune_almen.tuning.strategies.automatic.belief import (
    PRIOR_FILE,
    Prior,
    log_odds,
    name_of,
    noisiness,
    terms_of_result,
)
from tune_almen.tuning.strategies.automatic.pieces import Result
from tune_almen.tuning.strategies.automatic.policy import Ensemble

_MEAN_SPREADS = {
    "level": 2.0,
    "family by classes": 0.15,
    "encoder": 0.1,
    "rate": 0.02,
    "family rows": 0.1,
    "family length": 0.2,
}
"""How large a mean may be before anything is seen. For other effects it is a half."""
_SHARED = {
    "family on shape",
    "rate squared",
    *(f"{each} by classes" for each in ("rows", "family", "tuning", "length")),
}
"""These are the same on every task."""
_LIKELY_SPREAD = 0.15
"""Within a factor of three or so. It holds the spreads of which the table says little."""

Evidence = Mapping[Facts, list[Result]]


def fit(evidence: Evidence) -> Prior:
    lines = [(facts, result) for facts, results in evidence.items() for result in results]
    of_lines = [terms_of_result(result, facts.task_shape) for facts, result in lines]
    terms = sorted(set(chain(*of_lines)))
    amounts = np.array([[each.get(term, 0.0) for term in terms] for each in of_lines], float)
    odds, tasks = np.array([log_odds(result.loss or 0) for _, result in lines]), [facts.task for facts, _ in lines]

    effects = sorted({effect for effect, _ in terms} - _SHARED)
    parts = [amounts[:, [effect == each for each, _ in terms]] for effect in effects]
    noise = np.diag([noisiness(result) ** 2 for _, result in lines])
    kernels = np.array([*(part @ part.T * np.equal.outer(tasks, tasks) for part in parts), noise])
    weighted = amounts * np.array([_MEAN_SPREADS.get(effect, 0.5) for effect, _ in terms]) ** 2

    def inverse(log_spreads: np.ndarray) -> tuple[np.ndarray, float]:
        factor = cho_factor(weighted @ amounts.T + np.tensordot(np.exp(2 * log_spreads), kernels, 1))
        return cho_solve(factor, np.eye(len(odds))), np.log(factor[0].diagonal()).sum()

    def surprise(log_spreads: np.ndarray) -> tuple[float, np.ndarray]:
        precision, volume = inverse(log_spreads)
        pulls, oddness = precision @ odds, log_spreads - np.log(_LIKELY_SPREAD)
        slopes = np.exp(2 * log_spreads) * np.tensordot(kernels, precision - np.outer(pulls, pulls), 2)
        return odds @ pulls / 2 + volume + oddness @ oddness / 2, slopes + oddness

    found = minimize(surprise, np.full(len(kernels), np.log(_LIKELY_SPREAD)), jac=True, method="L-BFGS-B").x
    means, (*spreads, own) = weighted.T @ inverse(found)[0] @ odds, np.exp(found).round(3).tolist()
    named = dict(zip(map(name_of, terms), means.round(3).tolist(), strict=True))
    return Prior(named, dict(zip(effects, spreads, strict=True)), own, *_mixing(evidence))


def _mixing(evidence: Evidence) -> list[float]:
    guessing = {facts.task: facts.guessing_loss for facts in evidence}
    mixes = [each for each in table.read(table.MIXES, table.Mix) if each.task in guessing]
    losses = [np.array([each.better, each.worse, each.mixed]) / guessing[each.task] for each in mixes]
    better, worse, mixed = np.vectorize(log_odds)(losses).T

    def errors(constants: np.ndarray) -> np.ndarray:
        both = Ensemble(Prior({}, {}, 0, *constants)).plus(better).plus(worse)
        return np.vectorize(log_odds)(both.loss) - mixed

    return least_squares(errors, [0.2, 0.2], bounds=(0.1, 1)).x.round(3).tolist()


def without(evidence: Evidence, data_set: str) -> Prior:
    return fit({facts: results for facts, results in evidence.items() if facts.data_set != data_set})


def _errors(prior: Prior, facts: Facts, results: list[Result]) -> tuple[float, float]:
    """The spread of a task's log-odds, and what is left of it after the prior."""
    odds = np.array([log_odds(result.loss or 0) for result in results])
    of_lines = (terms_of_result(result, facts.task_shape) for result in results)
    expected = [sum(prior.means.get(name_of(term), 0) * amount for term, amount in each.items()) for each in of_lines]
    return float(odds.std()), float((odds - expected).std())


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    evidence = table.results()
    PRIOR_FILE.write_text(json.dumps(asdict(fit(evidence)), indent=1) + "\n")
    print("| Task | Points | Spread of their log-odds | Left by the prior |\n|---|--:|--:|--:|")
    for facts, results in evidence.items():
        before, after = _errors(without(evidence, facts.data_set), facts, results)
        print(f"| {facts.task} | {len(results)} | {before:.2f} | {after:.2f} |")


if __name__ == "__main__":
    main()
