"""Fine-tuning in rounds: the chosen encoders, then other learning rates for the best, then more seeds."""

import math
from collections.abc import Iterator
from typing import Any

from tune_almen.formatting import show_rate
from tune_almen.store.trials import Trial, fitness
from tune_almen.tuning.jobs import Timing
from tune_almen.tuning.scheduling.trial_queue import TrialQueue

MOST_RATES = 5
"""They span a factor of 16, which is wider than the range in which a fine-tuning works."""
MOST_SEEDS = 5
"""A further one adds little to an ensemble, and makes each prediction dearer."""
_RATE_STEP = 2
"""Rates that are closer differ by less than two seeds do."""
_TIME_MARGIN = 1.05
"""A further trial may run a little slower than the first."""

Table = dict[str, Any]
"""A backbone's table in the space."""


def settle_lengths(tables: list[Table], queue: TrialQueue) -> None:
    """A backbone's first trial found the length that fits. Its other trials, and a repeat of the search, take it."""
    for table in tables:
        if (trials := _first_seed(table, queue)) and trials[0].ended:
            table["steps"] = trials[0].total_steps


def _first_seed(table: Table, queue: TrialQueue) -> list[Trial]:
    return [trial for trial in queue.all() if (trial.backbone, trial.seed) == (table["name"], table["seeds"][0])]


def _fitness(trial: Trial, queue: TrialQueue) -> float:
    best = trial.best(queue.metric)
    return fitness(best.score, best.loss, queue.metric) if best and trial.can_win else -math.inf


def next_rate(tried: dict[float, float]) -> float | None:
    """From each rate's fitness. The grid is widened for as long as its winner lies on an edge, upwards first."""
    best = max(tried, key=tried.__getitem__)
    if len(tried) >= MOST_RATES:
        return None
    if tried[best] == -math.inf:
        return min(tried) / _RATE_STEP
    if best == max(tried):
        return best * _RATE_STEP
    return best / _RATE_STEP if best == min(tried) else None


def further_trials(tables: list[Table], queue: TrialQueue, timings: dict[str, Timing], seconds: float) -> Iterator[str]:
    """Each step adds one trial that fits in `seconds` to `tables`, and says why."""
    trials = {table["name"]: _first_seed(table, queue) for table in tables}
    trained = [table for table in tables if trials[table["name"]] and trials[table["name"]][0].ended]
    trained.sort(key=lambda table: -max(_fitness(trial, queue) for trial in trials[table["name"]]))

    def fits(table: Table) -> bool:
        first = trials[table["name"]][0]
        after = timings[first.group].test if first.group in timings else 0.0
        return first.status != "failed" and _TIME_MARGIN * (first.seconds + after) < seconds

    seeded = []
    for place, table in enumerate(filter(fits, trained)):
        name = table["name"]
        tried = {trial.setting["learning_rate"]: _fitness(trial, queue) for trial in trials[name]}
        # Further seeds copy the best rate, so the rates come first. Only the best encoder is worth their time.
        if place == 0 and len(table["seeds"]) == 1 and (rate := next_rate(tried)):
            table["learning_rate"].append(rate)
            yield f"Try {name} at the rate {show_rate(rate)}, since its best rate is on the edge of those tried."
        elif max(tried.values()) > -math.inf:
            seeded.append(table)
    while seeded := [table for table in seeded if len(table["seeds"]) < MOST_SEEDS]:
        table = min(seeded, key=lambda table: len(table["seeds"]))
        table["seeds"].append(table["seeds"][-1] + 1)
        yield f"Train {table['name']} with the seed {table['seeds'][-1]} too, since time is left."
