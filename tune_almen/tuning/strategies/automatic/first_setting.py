"""The setting with which an encoder is first fine-tuned, to suit the seconds that it has."""

import math
from typing import Any

from tune_almen.tuning.strategies.automatic.policy import LEAST_USEFUL_ROWS, WANTED_EPOCHS, Policy
from tune_almen.tuning.strategies.automatic.shortlist import Candidate

_FREEZE_BELOW = 0.7
"""Where the whole encoder could train on less than this share of the wanted rows, more rows beat more layers."""
_UNDERSAMPLE_BELOW_EPOCHS = 2
"""In a shorter training, the few rows of the rare class would be seen once or not at all."""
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
_CHEAP_EVALUATION = 0.04
"""An evaluation that takes less than this share of the training's time is worth repeating."""
_EVALUATIONS_WITH_TIME_TO_SPARE, _EVALUATIONS_IN_A_HURRY = 4, 2
"""A training of full length may peak before its end. One that was cut short hardly does."""


def first_setting(policy: Policy, candidate: Candidate, seconds: float, *, can_freeze: bool) -> dict[str, Any] | None:
    """A backbone's table in the space, or None if the time is too short. Its first trial may lower `steps`."""
    wanted = policy.wanted_training_rows
    frozen = can_freeze and policy.training_rows(candidate, seconds, frozen=False) < _FREEZE_BELOW * wanted
    affordable = policy.training_rows(candidate, seconds, frozen)
    if affordable < min(policy.least_training_rows, LEAST_USEFUL_ROWS):
        return None

    sampling = "none"
    if policy.undersampled_rows and affordable < _UNDERSAMPLE_BELOW_EPOCHS * policy.epoch_rows:
        sampling, wanted = "under", min(wanted, WANTED_EPOCHS * policy.undersampled_rows)
    rows = min(wanted, affordable)
    batch_size = next(size for most_rows, size in _BATCH_SIZES.items() if rows <= most_rows)
    rate = next(rate for widest, rate in _RATES.items() if candidate.width <= widest)

    evaluation_seconds = policy.costs.rows["dev"] * policy.costs.a_row(candidate)
    training_seconds = rows * policy.costs.training_a_row(candidate, frozen)
    evaluations = 1
    if evaluation_seconds / training_seconds < _CHEAP_EVALUATION:
        evaluations = _EVALUATIONS_WITH_TIME_TO_SPARE if affordable > wanted else _EVALUATIONS_IN_A_HURRY
    return {
        "learning_rate": [_FROZEN_RATE_FACTOR * rate if frozen else rate],
        "batch_size": batch_size,
        "warmup_steps": math.ceil(_WARMUP_SHARE * rows / batch_size),
        "cooldown": _COOLDOWN_SHARE,
        "frozen_layers": candidate.layers // 2 if frozen else 0,
        "sampling": sampling,
        "head": "probe",
        "steps": max(2, math.ceil(wanted / batch_size)),  # One to warm up, and one to cool down.
        "evaluations": evaluations,
    }
