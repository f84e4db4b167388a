"""From a piece of fine-tuning to its backbone's table in the space, and from a trial back to its piece."""

import math
from collections.abc import Sequence
from typing import Any

from tune_almen.store.trials import Trial
from tune_almen.tuning.strategies.automatic.costs import Costs
from tune_almen.tuning.strategies.automatic.pieces import Piece
from tune_almen.tuning.strategies.automatic.shortlist import Candidate

Table = dict[str, Any]

_RATES = {512: 1e-4, 768: 4e-5, math.inf: 1.5e-5}
"""By the largest width. Narrow encoders want high rates, which collapse wide ones."""
_FROZEN_RATE_FACTOR = 2
"""Half of the layers have to do all the adapting."""
_BATCH_SIZES = {800: 8, 20_000: 16, math.inf: 32}
"""By the most rows trained on. Small batches give a short training enough steps, and large ones are faster."""
_WARMUP_SHARE = 0.06
"""That of RoBERTa's fine-tuning recipe."""
_COOLDOWN_SHARE = 0.5
"""The rate is constant until then, so a trial can still be shortened in its first half."""
_UNDERSAMPLE_BELOW_EPOCHS = 2
"""In a shorter training, the few rows of the rare class would be seen once or not at all."""
_CHEAP_NGRAMS = 0.25
"""Finding the hard rows costs a part of an n-gram model of all train, which must take under this share of the trial."""
EVALUATIONS, _CHEAP_EVALUATION = 3, 0.03
"""A trial has so many if one on the sample takes less than this share of its time, and else only the last."""


def learning_rate(piece: Piece) -> float:
    usual = next(rate for widest, rate in _RATES.items() if piece.encoder.width <= widest)
    return usual * (_FROZEN_RATE_FACTOR if piece.is_frozen else 1) * 2.0**piece.rate


def setting_for(piece: Piece, most_rows: int) -> Table:
    """The trial may go on to `most_rows`, if it turns out to have the time."""
    batch_size = next(size for rows, size in _BATCH_SIZES.items() if piece.rows <= rows)
    return {
        "learning_rate": [learning_rate(piece)],
        "batch_size": batch_size,
        "warmup_steps": math.ceil(_WARMUP_SHARE * piece.rows / batch_size),
        "cooldown": _COOLDOWN_SHARE,
        "frozen_layers": piece.encoder.layers // 2 if piece.is_frozen else 0,
        "head": "probe",
        "steps": max(2, math.ceil(most_rows / batch_size)),  # One to warm up, and one to cool down.
    }


def sampling_for(piece: Piece, costs: Costs) -> str:
    """On a task with one rare class."""
    rows = costs.rows["train"]
    if piece.rows >= _UNDERSAMPLE_BELOW_EPOCHS * rows:
        return "none"
    return "hard" if rows * costs.ngrams_a_row < _CHEAP_NGRAMS * piece.rows * costs.a_row(piece) else "under"


def evaluations_for(piece: Piece, costs: Costs) -> int:
    seconds = costs.rows["sample" if costs.folds == 1 else "dev"] * costs.encoding_a_row(piece.encoder)
    return EVALUATIONS if seconds < _CHEAP_EVALUATION * piece.rows * costs.a_row(piece) else 1


def piece_of(trial: Trial, encoder: Candidate) -> Piece:
    rows, is_frozen = trial.total_steps * int(trial.setting["batch_size"]), bool(trial.setting["frozen_layers"])
    usual = learning_rate(Piece("tune", encoder, is_frozen=is_frozen))
    return Piece("tune", encoder, rows, is_frozen, round(math.log2(trial.setting["learning_rate"] / usual)), trial.seed)


def trials_of(table: Table, trials: Sequence[Trial]) -> list[Trial]:
    """Those of its first seed. An encoder's earlier table had another warm-up."""
    own = (table["name"], table["seeds"][0], table["warmup_steps"])
    return [trial for trial in trials if (trial.backbone, trial.seed, trial.setting.get("warmup_steps")) == own]


def settle_lengths(tables: list[Table], trials: Sequence[Trial]) -> None:
    """A table's first trial found the length that fits. Its other trials, and a repeat of the search, take it."""
    for table in tables:
        if (own := trials_of(table, trials)) and own[0].ended:
            table["steps"] = own[0].total_steps
