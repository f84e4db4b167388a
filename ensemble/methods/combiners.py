"""The methods. Each is a way to weigh members and a way to merge them; a new one is one more entry in `COMBINERS`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from almen_runtime.answers.calibrations import Answers, Calibration
from almen_runtime.answers.merges import Merge, count_votes, largest_probability, sum_logits, sum_probabilities
from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from ensemble.methods.calibration import Objective
from ensemble.methods.evolution import evolved_weights
from ensemble.methods.greedy import greedy_weights
from ensemble.methods.sample import Sample
from ensemble.methods.shares import shares_from
from ensemble.methods.stacking import Stack, stacked_weights


@dataclass(frozen=True)
class Combiner:
    name: str
    summary: str
    weigh: Callable[[Sample, int], Array]
    """From labelled rows and a seed, to a weight of zero or more for each member."""
    merge: Merge

    def fit(self, sample: Sample, seed: int = 0, among: list[int] | None = None) -> "Rule":
        """Fit the weights, temperature and threshold. Only the members `among` may get weight."""
        if among is None:
            return self.with_weights(sample, self.weigh(sample, seed))
        weights = np.zeros(sample.members)
        weights[among] = self.weigh(sample.only(among), seed)
        return self.with_weights(sample, weights)

    def with_weights(self, sample: Sample, weights: Array) -> "Rule":
        weights = weights / weights.sum()
        return Rule(self, weights, sample.calibrate_merged(self.merge, weights))

    def shares(self, objective: Objective, logits: Array, weights: Array) -> Array:
        """Each member's share of the answers to the rows of `logits`."""
        used, shares = weights > 0, np.zeros(len(weights))
        shares[used] = shares_from(objective.influences(self.merge, logits[used], weights[used]), weights[used])
        return shares


@dataclass(frozen=True, eq=False)
class Rule:
    """A fitted combiner."""

    combiner: Combiner
    weights: Array
    calibration: Calibration

    def combine(self, logits: Array) -> Array:
        return self.calibration.merged(self.combiner.merge, logits, self.weights)

    def answers(self, logits: Array) -> Answers:
        return self.calibration.answers(self.combine(logits))

    @property
    def untuned(self) -> "Rule":
        """As published: no threshold and no calibration."""
        return Rule(self.combiner, self.weights, self.calibration.untuned)


def _equal_weights(sample: Sample, seed: int) -> Array:
    return np.ones(sample.members)


def _best_member_only(sample: Sample, seed: int) -> Array:
    return np.eye(sample.members)[sample.best_member]


BEST = Combiner("best", "the best single member", _best_member_only, sum_logits)
MAX = Combiner("max", "the largest sum of probabilities", _equal_weights, sum_probabilities)
STACK = Combiner("stack", "a sum of logits, with weights fitted to log loss", stacked_weights, sum_logits)

# The order is the preference on a near tie. `best` follows `stack`, since which member is best is itself a noisy fit.
COMBINERS = {
    combiner.name: combiner
    for combiner in (
        Combiner("mean", "the mean of the logits", _equal_weights, sum_logits),
        MAX,
        STACK,
        BEST,
        Combiner("vote", "a majority vote", _equal_weights, count_votes),
        Combiner("most-confident", "the largest single probability", _equal_weights, largest_probability),
        Combiner("greedy", "a mean, with members picked greedily", greedy_weights, sum_probabilities),
        Combiner("de", "a sum of logits, with weights from differential evolution", evolved_weights, sum_logits),
    )
}


def combiner_named(name: str) -> Combiner:
    key = name.strip().lower().replace("_", "-")
    if key not in COMBINERS:
        raise InputError(f"There is no method {name!r}. Use one of: {', '.join(COMBINERS)}.")
    return COMBINERS[key]


def shortlist(sample: Sample, max_members: int | None, costs: Array | None = None) -> list[int] | None:
    """At most so many members that work well together, or None if all may take part.

    `costs` are each member's share of a limit, which those that are picked stay within.
    """
    most = min(max_members or sample.members, sample.members)
    if most == sample.members and (costs is None or costs.sum() <= 1):
        return None
    path = list(Stack(sample).path(most, costs))
    return sorted({path[0][0], *np.flatnonzero(path[-1][1]).tolist()})
