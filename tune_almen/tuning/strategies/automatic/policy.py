"""Which piece comes next: the one that is expected to take the most off the ensemble's loss for each second.

A piece is credited with what it adds, and with what it teaches about the pieces after it. It is charged with what the
best of those loses by having less time. The policy reads no clock, so it can be replayed on recorded curves.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tune_almen.tuning.strategies.automatic.belief import Belief, Prior, TaskShape, log_odds, loss_at
from tune_almen.tuning.strategies.automatic.options import Options
from tune_almen.tuning.strategies.automatic.pieces import Piece, Result

LEAST_GAIN = 2e-4
"""Of the loss of guessing. A piece that promises less is not worth making each prediction dearer."""
HASTE = 0.1
"""The weight of the model that is there right after a piece, in case the search is interrupted or its plan fails."""
_ENDLESS_SECONDS = 1e12
_TIME_STEP = 0.98
"""The time that a piece leaves is rounded down by such steps, so that few lists of options are needed."""
_CHANCES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_ASHA_SHARE, _ASHA_MARGIN = 1 / 3, 1.15
"""A trial goes on if it is among the best third of its rivals, or not far from them."""


def is_outrun(loss: float, rivals: Sequence[float]) -> bool:
    """ASHA among encoders: `rivals` are the losses of other encoders' trials at the same share of their length."""
    return bool(rivals) and loss > _ASHA_MARGIN * float(np.quantile(rivals, _ASHA_SHARE))


@dataclass(frozen=True)
class Ensemble:
    """Its members' log-odds, reduced to what its own loss depends on. Arrays stand for several possible ones."""

    prior: Prior
    weights: np.ndarray | float = 0.0
    """The sum of the members' weights, which fall with their log-odds."""
    squares: np.ndarray | float = 0.0

    def plus(self, odds: np.ndarray | float, in_place_of: np.ndarray | float = np.inf) -> "Ensemble":
        """The member that it would replace stays, if it is the better one."""
        new, old = (np.exp(-each / self.prior.mixing_width) for each in (np.minimum(odds, in_place_of), in_place_of))
        return Ensemble(self.prior, self.weights + new - old, self.squares + new**2 - old**2)

    @property
    def loss(self) -> np.ndarray:
        """That of a typical member, less what averaging gains. Each further member adds less."""
        typical = -self.prior.mixing_width * np.log(self.squares / self.weights)
        return loss_at(typical - self.prior.mixing_gain * (1 - self.squares / self.weights**2))


class Outlook:
    """What is to be expected of a search that has these `results`, among them at least one member."""

    def __init__(self, prior: Prior, task: TaskShape, options: Options, results: Sequence[Result]) -> None:
        self._prior, self._options, self._results = prior, options, results
        self.belief = Belief(prior, task, results, options.within(_ENDLESS_SECONDS, results))
        self._members: dict[object, float] = {}
        for each in (each for each in results if each.is_member):
            odds = self.belief.predict([each.piece])[0][0] if each.loss is None else log_odds(each.loss)
            self._members[each.piece.member] = min(odds, self._members.get(each.piece.member, np.inf))
        self.ensemble = Ensemble(prior)
        for odds in self._members.values():
            self.ensemble = self.ensemble.plus(odds)
        self._makers_within = cache(self._makers)

    def next_piece(self, seconds: float, haste: float = HASTE) -> Piece | None:
        """None if nothing that fits is worth doing."""
        pieces = self._options.within(seconds, self._results)
        if not pieces:
            return None
        at_once, in_the_end = np.array([self._losses(piece, seconds) for piece in pieces]).T
        gains = self.ensemble.loss - at_once
        net = (1 - haste) * (at_once.min() - in_the_end) + haste * gains
        if (net > LEAST_GAIN).any():
            costs = [self._options.costs.of(piece) for piece in pieces]
            return pieces[int(np.argmax(np.where(net > LEAST_GAIN, net / costs, 0)))]
        return pieces[int(np.argmax(gains))] if gains.max() > LEAST_GAIN else None

    def _makers(self, seconds: float) -> tuple[list[Piece], np.ndarray, np.ndarray, np.ndarray]:
        """The pieces that make a member, their predictions, and the members that they would have to beat."""
        pieces = [each for each in self._options.within(seconds, self._results) if each.method != "scout"]
        held = np.array([self._members.get(each.member, np.inf) for each in pieces])
        return pieces, *self.belief.predict(pieces), held

    def _losses(self, piece: Piece, seconds: float) -> tuple[float, float]:
        """The ensemble's expected loss after this piece, and after the one that will then seem best."""
        (mean,), (doubt,) = self.belief.predict([piece])
        spread = math.hypot(np.linalg.norm(doubt), self._prior.noise)
        # The axes are this piece's luck, the later piece, and that one's luck.
        chances = _CHANCES[:, None, None]
        odds = np.full_like(chances, np.inf) if piece.method == "scout" else mean + spread * chances
        after = self.ensemble.plus(odds, self._members.get(piece.member, np.inf))

        left = max(1e-3, 1 - self._options.costs.of(piece) / seconds)
        later, means, doubts, held = self._makers_within(seconds * _TIME_STEP ** round(math.log(left, _TIME_STEP)))
        taught = doubts @ doubt / spread
        spreads = np.sqrt((doubts**2).sum(axis=1) - taught**2 + self._prior.noise**2)
        later_odds = means[:, None] + taught[:, None] * chances + spreads[:, None] * _CHANCES
        replaces = np.array([each.member == piece.member for each in later], bool)
        to_beat = np.where(replaces[:, None], np.minimum(held[:, None], odds), held[:, None])
        is_other = ~replaces | np.array([each.rows > piece.rows for each in later], bool)
        both = (after.plus(later_odds, to_beat).loss @ _WEIGHTS)[:, is_other]
        alone = after.loss[:, 0]
        return float(_WEIGHTS @ alone[:, 0]), float(_WEIGHTS @ np.hstack([alone, both]).min(axis=1))
