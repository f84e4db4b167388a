"""The pieces that could come next, and fit in the time left."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tune_almen.tuning.strategies.automatic.costs import Costs
from tune_almen.tuning.strategies.automatic.pieces import Piece, Result
from tune_almen.tuning.strategies.automatic.shortlist import Candidate

_LEAST_ROWS, _LEAST_ROWS_AN_OUTPUT = 400, 4
"""No encoder was recorded on fewer."""
_MOST_PROBE_ROWS = 50_000
"""More would add little but memory."""
_EPOCHS = 3
"""The length of a full fine-tuning."""
_WANTED_ROWS, _WANTED_ROWS_AN_OUTPUT, _MOST_EPOCHS = 3200, 600, 10
"""Few rows or many classes need further epochs, to have enough steps for each class. Beyond the most, they overfit."""
_RATES_BEYOND_THE_BEST = 2
_STEP = 4
"""Each length on offer is so many times the next shorter one."""
_GROWTH = {"n-grams": 1.25, "probe": 1.25, "tune": 2}
"""A member is made again only with so many times the rows, or with all."""


@dataclass(frozen=True, eq=False)
class Options:
    costs: Costs
    encoders: Sequence[Candidate]
    """Within a family, the smallest first."""
    too_large: frozenset[str] = frozenset()
    """The encoders that there is no memory or disk to fine-tune."""
    ngrams_can_grow: bool = True

    def within(self, seconds: float, results: Sequence[Result]) -> list[Piece]:
        pieces = list(self._lengths(Piece("n-grams"), results, seconds)) if self.ngrams_can_grow else []
        scouts = {(each.family, each.is_multilingual): each for each in reversed(self.encoders)}.values()
        for encoder in self.encoders:
            own = [each for each in results if each.piece.encoder.name == encoder.name]
            if not own and len(scouts) > 1 and encoder in scouts:
                pieces.append(Piece("scout", encoder, self.least_rows(Piece("scout"))))
            pieces += self._lengths(Piece("probe", encoder), own, seconds)
            if encoder.name not in self.too_large:
                pieces += self._trials(encoder, [each for each in own if each.piece.method == "tune"], seconds)
        return [piece for piece in pieces if piece.rows <= self.costs.rows_within(piece, seconds)]

    def most_rows(self, piece: Piece) -> int:
        costs, rows = self.costs, self.costs.rows["train"]
        if piece.method != "tune":
            return min(rows, _MOST_PROBE_ROWS) if piece.method == "probe" and costs.folds == 1 else rows
        epoch = rows if costs.folds == 1 else rows * (costs.folds - 1) // costs.folds
        enough = max(_WANTED_ROWS, _WANTED_ROWS_AN_OUTPUT * costs.outputs)
        return max(_EPOCHS * epoch, min(_MOST_EPOCHS * epoch, enough))

    def least_rows(self, piece: Piece) -> int:
        if self.costs.folds > 1 and piece.method in ("n-grams", "probe"):  # Every row needs its logits.
            return self.costs.rows["train"]
        return min(self.most_rows(piece), max(_LEAST_ROWS, _LEAST_ROWS_AN_OUTPUT * self.costs.outputs))

    def _lengths(self, piece: Piece, results: Sequence[Result], seconds: float) -> Iterator[Piece]:
        """As long as is of use or as time allows, and then shorter by steps."""
        earlier = [each for each in results if each.piece.member == piece.member]
        had, most = max((each.piece.rows for each in earlier), default=0), self.most_rows(piece)
        if any(each.loss is None for each in earlier):
            return
        least = max(self.least_rows(piece), _GROWTH[piece.method] * had)
        if had < most and piece.method != "tune":
            least = min(least, most)
        rows = min(most, self.costs.rows_within(piece, seconds))
        while rows >= least:
            yield replace(piece, rows=rows)
            rows = most // _STEP ** (1 + int(math.log(most / rows, _STEP) + 1e-3))

    def _trials(self, encoder: Candidate, trials: Sequence[Result], seconds: float) -> Iterator[Piece]:
        """A longer one than it has had, or its latest at the next rate up or down, or with a further seed."""
        first_seed = [each for each in trials if each.piece.seed == 1]
        if all(each.loss is not None for each in trials):
            for is_frozen in (False, True) if encoder.can_freeze else (False,):
                yield from self._lengths(Piece("tune", encoder, is_frozen=is_frozen), first_seed, seconds)
        if not first_seed:
            return
        latest = first_seed[-1].piece
        alike = [each for each in first_seed if each.piece.rows > latest.rows / _GROWTH["tune"]]
        ended = {each.piece: each.loss for each in alike if each.is_member and each.loss is not None}
        best = min(ended, key=ended.__getitem__, default=replace(latest, rate=0))
        rates = [each.piece.rate for each in alike]
        for rate in (max(rates) + 1, min(rates) - 1):
            if abs(rate - best.rate) <= _RATES_BEYOND_THE_BEST:
                yield replace(latest, rate=rate)
        if ended:
            yield replace(best, seed=max(each.piece.seed for each in trials) + 1)
