"""What is worth doing in the seconds that are left. It reads no clock, and knows a task by its sizes alone."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from tune_almen.tuning.strategies.automatic.costs import RAY_SECONDS, Costs
from tune_almen.tuning.strategies.automatic.shortlist import Candidate, Family

UNDER_RATIO = 3.0
"""Rows of the common class for each of the rare one, when undersampling. Fewer would lose too much of its variety."""

# The train rows of a probe.
_LEAST_PROBE_ROWS, _LEAST_PROBE_ROWS_AN_OUTPUT = 400, 50
"""On fewer, a linear model on hundreds of features is too weak to be worth scoring dev and test."""
_MOST_PROBE_ROWS = 50_000
"""More would add little but memory."""

# The train rows on which families are compared.
_SCOUTING_SHARE_OF_ONE = 0.02
"""Of the budget, for the first and cheapest encoder. The others take the same rows, at several times the cost."""
_LEAST_SCOUTING_ROWS, _MOST_SCOUTING_ROWS = 200, 1000
"""On fewer, chance would rank the families. More are not needed to rank them."""
_LEAST_SCOUTING_ROWS_AN_OUTPUT = 4
"""So that both folds of the cross-validation have each class twice."""

# The rows that a fine-tuning sees, counting each once an epoch.
LEAST_USEFUL_ROWS = 400
"""On fewer, a fine-tuning hardly moves from the probe that it starts from."""
_LEAST_ROWS, _LEAST_ROWS_AN_OUTPUT, _ENOUGH_EPOCHS = 2000, 200, 5
"""On fewer rows, a fine-tuning does not pass a probe on the same encoder, unless they are that many epochs."""
WANTED_EPOCHS = 3
"""The usual length of a fine-tuning."""
_WANTED_ROWS, _WANTED_ROWS_AN_OUTPUT, _MOST_EPOCHS = 3200, 600, 10
"""Few rows or many classes need further epochs, to have enough steps for each class. Beyond the most, they overfit."""

# Shares of the time left that a probe may take.
_FIRST_SHARE = 0.3
"""For the best family's smallest encoder. It gives an answer early, and leaves most of the time to a better one."""
_FLOOR_SHARE = 0.2
"""For a first probe on part of the rows, or of another family. It is worth less, and so gets less."""
_CHEAP_SHARE = 0.12
"""For a further probe, which then takes little from the fine-tuning."""
_LARGER_SHARE = 0.7
"""For an encoder that is too large to fine-tune, whose probe may beat the fine-tuning of a smaller one."""


@dataclass(frozen=True)
class _ProbeOption:
    candidates: Iterable[Candidate]
    seconds: float
    least_rows: int = 1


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
        """With folds every row needs its logits."""
        return self.train_rows if self.costs.folds > 1 else min(self.train_rows, _MOST_PROBE_ROWS)

    @property
    def least_probe_rows(self) -> int:
        if self.costs.folds > 1:
            return self.train_rows
        return min(self.most_probe_rows, max(_LEAST_PROBE_ROWS, _LEAST_PROBE_ROWS_AN_OUTPUT * self.costs.outputs))

    @property
    def least_training_rows(self) -> int:
        return min(_ENOUGH_EPOCHS * self.epoch_rows, max(_LEAST_ROWS, _LEAST_ROWS_AN_OUTPUT * self.costs.outputs))

    @property
    def wanted_training_rows(self) -> int:
        enough = max(_WANTED_ROWS, _WANTED_ROWS_AN_OUTPUT * self.costs.outputs)
        return max(WANTED_EPOCHS * self.epoch_rows, min(_MOST_EPOCHS * self.epoch_rows, enough))

    def scouting_rows(self, first: Candidate, budget: float) -> int:
        affordable = min(_MOST_SCOUTING_ROWS, int(_SCOUTING_SHARE_OF_ONE * budget / self.costs.a_row(first)))
        least = max(_LEAST_SCOUTING_ROWS, _LEAST_SCOUTING_ROWS_AN_OUTPUT * self.costs.outputs)
        return min(self.train_rows, max(affordable, least))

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

        def first_that_fits(*options: _ProbeOption) -> tuple[Candidate, float] | None:
            for option in options:
                for each in option.candidates:
                    rows = self.probe_rows(each, option.seconds, known.get(each.name, 0))
                    if each.name not in probed and rows >= option.least_rows:
                        return each, option.seconds
            return None

        best, all_rows = ranked[0], self.most_probe_rows
        has_floor = any(each.name in probed for each in _largest_first(ranked))
        tunable = [self.tunable(family, seconds - RAY_SECONDS) if will_tune else None for family in ranked]
        options = []
        if tuned := tunable[0]:
            # Beside fine-tuning: one probe as a floor, the cheap ones, and an encoder that is too large to fine-tune.
            if not has_floor:
                options.append(_ProbeOption(best[:1], _FIRST_SHARE * seconds, all_rows))
                options.append(_ProbeOption([family[0] for family in ranked], _FLOOR_SHARE * seconds))
            larger = [each for each in best[::-1] if each.work > tuned.work]
            options.append(_ProbeOption(best, _CHEAP_SHARE * seconds, all_rows))
            options.append(_ProbeOption(larger, _LARGER_SHARE * seconds, all_rows))
        else:
            # A small encoder gives an answer early, and must leave time for the largest that fits.
            if not has_floor:
                larger_fits = first_that_fits(_ProbeOption(best[1:], (1 - _FIRST_SHARE) * seconds))
                options.append(_ProbeOption(best[:1], _FIRST_SHARE * seconds if larger_fits else seconds))
            options.append(_ProbeOption(best[::-1], seconds))
            if not any(tunable):
                options.append(_ProbeOption(_largest_first(ranked[1:]), seconds))
        return first_that_fits(*options)

    def encoders_to_tune(self, ranked: list[Family], seconds: float, at_once: int) -> list[Candidate]:
        """In order: each family's largest that fits in the time that those before it leave."""
        chosen, seconds_of_workers = [], [seconds] * at_once
        for family in ranked:
            if candidate := self.tunable(family, seconds_of_workers[-1]):
                chosen.append(candidate)
                training = self.wanted_training_rows * self.costs.training_a_row(candidate, frozen=False)
                seconds_of_workers[-1] -= self.costs.around_a_trial(candidate) + training
                seconds_of_workers.sort()
        if chosen:
            return chosen
        # A short fine-tuning may still add to the ensemble, and nothing else would use the time.
        short = [family[0] for family in ranked if self.training_rows(family[0], seconds) >= LEAST_USEFUL_ROWS]
        return short[:1]


def _largest_first(families: list[Family]) -> Iterator[Candidate]:
    """Family by family."""
    for family in families:
        yield from reversed(family)
