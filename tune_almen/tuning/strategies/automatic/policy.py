"""What is worth doing in the seconds that are left. It reads no clock, and knows a task by its sizes alone."""

import math
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any

from tune_almen.tuning.strategies.automatic.costs import RAY_SECONDS, Costs
from tune_almen.tuning.strategies.automatic.shortlist import Candidate, Family

UNDER_RATIO = 3.0
LEAST_USEFUL_ROWS = 400
# Shares of the time left that a probe may take, when there is also time to fine-tune.
_FLOOR_SHARE, _LARGER_SHARE, _CHEAP_SHARE = 0.2, 0.7, 0.12
_FIRST_SHARE = 0.3
_MOST_PROBE_ROWS = 50_000
_RATES = {512: 1e-4, 768: 4e-5, 2**31: 1.5e-5}


@dataclass(frozen=True)
class Policy:
    costs: Costs
    undersampled_rows: int | None
    """The rows of an undersampled epoch, if the task has one rare class whose threshold the ensemble will fit."""

    @property
    def train_rows(self) -> int:
        return self.costs.rows["train"]

    @property
    def epoch_rows(self) -> int:
        folds = self.costs.folds
        return self.train_rows if folds == 1 else self.train_rows * (folds - 1) // folds

    @property
    def most_probe_rows(self) -> int:
        """More would add little but memory. With folds every row needs its logits."""
        return self.train_rows if self.costs.folds > 1 else min(self.train_rows, _MOST_PROBE_ROWS)

    @property
    def least_probe_rows(self) -> int:
        return self.train_rows if self.costs.folds > 1 else min(self.most_probe_rows, max(400, 50 * self.costs.outputs))

    @property
    def least_training_rows(self) -> int:
        """On fewer, fine-tuning does not pass a probe on the same encoder."""
        return min(5 * self.epoch_rows, max(2000, 200 * self.costs.outputs))

    @property
    def wanted_training_rows(self) -> int:
        """Three epochs, and more where that would be too few steps, or too few rows of each class."""
        return max(3 * self.epoch_rows, min(10 * self.epoch_rows, max(3200, 600 * self.costs.outputs)))

    def scouting_rows(self, first: Candidate, budget: float) -> int:
        affordable = min(1000, int(0.02 * budget / self.costs.a_row(first)))
        return min(self.train_rows, max(affordable, 200, 4 * self.costs.outputs))

    def probe_rows(self, candidate: Candidate, seconds: float, known: int = 0) -> int:
        """How many train rows a probe can have in this time, or 0 if too few. It has the vectors of `known` already."""
        spare = seconds - self.costs.probe(candidate, 0)
        rows = min(self.most_probe_rows, known + int(spare / self.costs.probing_a_row(candidate)))
        return rows if spare >= 0 and rows >= self.least_probe_rows else 0

    def training_rows(self, candidate: Candidate, seconds: float, frozen: bool = True) -> float:
        return (seconds - self.costs.around_a_trial(candidate)) / self.costs.training_a_row(candidate, frozen)

    def tunable(self, family: Family, seconds: float) -> Candidate | None:
        """The largest that can be fine-tuned for long enough."""
        fitting = (each for each in family[::-1] if self.training_rows(each, seconds) >= self.least_training_rows)
        return next(fitting, None)

    def next_probe(
        self, ranked: list[Family], seconds: float, probed: Container[str], known: dict[str, int], *, will_tune: bool
    ) -> tuple[Candidate, float] | None:
        """The next encoder to probe, and the seconds that it may take. `ranked` has the best family first."""

        def within(share: float, candidates: Iterable[Candidate], least: int = 1) -> list[tuple[Candidate, float]]:
            new = (each for each in candidates if each.name not in probed)
            sized = ((each, self.probe_rows(each, share * seconds, known.get(each.name, 0))) for each in new)
            return [(each, share * seconds) for each, rows in sized if rows >= least]

        best, whole = ranked[0], self.most_probe_rows
        lacks_floor = not any(each.name in probed for family in ranked for each in family)
        tunable = [will_tune and self.tunable(family, seconds - RAY_SECONDS) for family in ranked]
        if tuned := tunable[0]:
            # Beside fine-tuning: one probe as a floor, the cheap ones, and an encoder that is too large to fine-tune.
            floors = within(_FIRST_SHARE, best[:1], whole) + within(_FLOOR_SHARE, (family[0] for family in ranked))
            options = floors * lacks_floor
            options += within(_CHEAP_SHARE, best, whole)
            options += within(_LARGER_SHARE, (each for each in best[::-1] if each.work > tuned.work), whole)
        else:
            # A small encoder gives an answer early, and must leave time for the largest that fits.
            options = within(_FIRST_SHARE if within(1 - _FIRST_SHARE, best[1:]) else 1, best[:1]) * lacks_floor
            options += within(1, best[::-1])
            options += within(1, (each for family in ranked[1:] for each in family[::-1])) * (not any(tunable))
        return next(iter(options), None)

    def lineup(self, ranked: list[Family], seconds: float, at_once: int) -> list[Candidate]:
        """The encoders to fine-tune, in order: each family's largest that fits in what those before it leave."""
        chosen, slots = [], [seconds] * at_once
        for family in ranked:
            if candidate := self.tunable(family, slots[-1]):
                chosen.append(candidate)
                training = self.wanted_training_rows * self.costs.training_a_row(candidate, frozen=False)
                slots[-1] -= self.costs.around_a_trial(candidate) + training
                slots.sort()
        # A short fine-tuning may still add to the ensemble, and nothing else would use the time.
        short = (family[0] for family in ranked if self.training_rows(family[0], seconds) >= LEAST_USEFUL_ROWS)
        return chosen or [each for each in [next(short, None)] if each]

    def setting(self, candidate: Candidate, seconds: float, can_freeze: bool) -> dict[str, Any] | None:
        """A backbone's table in the space, or None if the time is too short. Its first trial may lower `steps`."""
        wanted = self.wanted_training_rows
        frozen = can_freeze and self.training_rows(candidate, seconds, frozen=False) < 0.7 * wanted
        affordable = self.training_rows(candidate, seconds, frozen)
        if affordable < min(self.least_training_rows, LEAST_USEFUL_ROWS):
            return None
        under = self.undersampled_rows if affordable < 2 * self.epoch_rows else None
        wanted = min(wanted, 3 * under) if under else wanted
        rows = min(wanted, affordable)
        batch_size = 32 if rows > 20_000 else 16 if rows > 800 else 8
        rate = next(rate for widest, rate in _RATES.items() if candidate.width <= widest)
        dev_share = (
            self.costs.rows["dev"] * self.costs.a_row(candidate) / (rows * self.costs.training_a_row(candidate, frozen))
        )
        return {
            "learning_rate": [2 * rate if frozen else rate],
            "batch_size": batch_size,
            "warmup_steps": math.ceil(0.06 * rows / batch_size),
            "cooldown": 0.5,
            "frozen_layers": candidate.layers // 2 if frozen else 0,
            "sampling": "under" if under else "none",
            "head": "probe",
            "steps": max(2, math.ceil(wanted / batch_size)),
            "evaluations": 4 if dev_share < 0.04 and affordable > wanted else 2 if dev_share < 0.04 else 1,
        }
