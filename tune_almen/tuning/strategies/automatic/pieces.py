"""The pieces of work that an automatic search chooses among, and what is known of those that it has begun."""

from dataclasses import dataclass
from typing import Literal

from tune_almen.tuning.strategies.automatic.shortlist import NO_ENCODER, Candidate

Method = Literal["n-grams", "scout", "probe", "tune"]
"""Scouting is a probe on few rows that is scored only on the sample of dev. It makes no member."""


@dataclass(frozen=True)
class Piece:
    method: Method
    encoder: Candidate = NO_ENCODER
    rows: int = 0
    """The train rows that it learns from, counting each once an epoch."""
    is_frozen: bool = False
    """Whether the lower half of the layers is."""
    rate: int = 0
    """How often the usual learning rate is doubled."""
    seed: int = 1

    @property
    def member(self) -> tuple[str, str, int]:
        """Of the pieces that share it, the run keeps the best."""
        return self.method, self.encoder.name, self.seed


@dataclass(frozen=True)
class Result:
    piece: Piece
    loss: float | None = None
    """On the sample of dev, as a share of the loss of guessing. None while the piece is under way."""
    stopped_at: int | None = None
    """The rows after which it was pruned, or failed."""

    @property
    def is_member(self) -> bool:
        return self.piece.method != "scout" and self.stopped_at is None
