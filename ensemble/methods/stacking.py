"""Non-negative weights fitted to log loss, and the order in which members are worth adding."""

from collections.abc import Iterator

import numpy as np

from almen_runtime.arrays import Array
from ensemble.methods.log_loss import NO_BOUND, with_bias
from ensemble.methods.sample import Sample

SHRINKAGE = 4.0
"""The pull towards equal weights, for each pair of like members. It is fixed, so it fades as the rows grow."""
SIMILAR_ERRORS = 2.0
"""Members count as alike while their own log losses are within about this many paired standard errors."""
NEGLIGIBLE = 0.02
"""A member that moves the sum by less than this share of what the strongest does is not worth its inference time."""


class Stack:
    """Each member is first divided by its own temperature, so that equal weights mean equal trust."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._loss, features = sample.stacking_problem()
        self._scales = np.array([1 / calibration.temperature for calibration in sample.calibrations])
        self._features = with_bias(features * self._scales[:, None, None], sample.objective.shifted_class)
        self._spreads = sample.spreads(self._features[: sample.members])
        self._bias = list(range(sample.members, len(self._features)))
        self._similarity = _similarity(sample)

    def _solve(self, members: list[int], start: Array) -> Array:
        count, used = len(members), members + self._bias
        penalty = np.zeros((len(used), len(used)))
        similarity = self._similarity[np.ix_(members, members)]
        penalty[:count, :count] = SHRINKAGE * (np.diag(similarity.sum(axis=1)) - similarity)
        lower = np.array([0.0] * count + [NO_BOUND] * len(self._bias))
        solution = np.zeros(len(self._features))
        solution[used] = self._loss.minimise(self._features[used], start[used], lower, penalty)
        return solution

    def _for_raw_logits(self, solution: Array, best: int) -> Array:
        trust = solution[: self._sample.members]
        if trust.max() <= 0:
            return np.eye(len(trust))[best]
        influence = trust * self._spreads
        weights = np.where(influence >= NEGLIGIBLE * influence.max(), trust, 0.0) * self._scales
        return weights / weights.sum()

    def weights(self) -> Array:
        members = self._sample.members
        start = np.array([1 / members] * members + [0.0] * len(self._bias))
        return self._for_raw_logits(self._solve(list(range(members)), start), self._sample.best_member)

    def path(self, length: int, costs: Array | None = None) -> Iterator[tuple[int, Array]]:
        """Forward selection from the best member. Yields each member as it joins, and the weights from then on.

        With `costs`, it takes only members whose costs add up to 1 at most, and ends when none is left.
        """
        costs = np.zeros(self._sample.members) if costs is None else costs
        members = [self._sample.best_among(np.flatnonzero(costs <= 1).tolist())]
        solution = np.eye(len(self._features))[members[0]]
        for size in range(1, length + 1):
            if size > 1:
                too_dear = np.flatnonzero(costs > 1 - costs[members].sum()).tolist()
                if len({*members, *too_dear}) == self._sample.members:
                    return
                members.append(self._best_addition(members, solution, too_dear))
            solution = self._solve(members, solution)
            yield members[-1], self._for_raw_logits(solution, members[0])

    def _best_addition(self, members: list[int], solution: Array, barred: list[int]) -> int:
        """Rao's score test ranks all candidates from one pass over the rows, where trying each would take many."""
        gradient, hessian = self._loss.slopes(self._features, self._loss.at(self._features, solution)[1])
        used = members + self._bias
        explained = np.linalg.lstsq(hessian[np.ix_(used, used)], hessian[used])[0]
        variance = np.diag(hessian) - (hessian[used] * explained).sum(axis=0)
        gain = (gradient[used] @ explained - gradient) / np.sqrt(np.maximum(variance, 0) + 1e-6)
        gain[used + barred] = -np.inf
        return int(gain.argmax())


def _similarity(sample: Sample) -> Array:
    """For each pair, from 1 to 0. Equal trust is a fair guess only for members that the rows cannot rank."""
    losses = np.array([of_rows for _, of_rows in sample.judged_members])
    means, covariance = losses.mean(axis=1), np.atleast_2d(np.cov(losses, bias=True)) / losses.shape[1]
    variances = np.maximum(np.add.outer(np.diag(covariance), np.diag(covariance)) - 2 * covariance, 1e-18)
    return np.exp(-(np.subtract.outer(means, means) ** 2) / (2 * SIMILAR_ERRORS**2 * variances))


def stacked_weights(sample: Sample, seed: int) -> Array:
    return Stack(sample).weights()
