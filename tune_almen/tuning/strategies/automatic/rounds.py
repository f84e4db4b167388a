"""Fine-tuning in rounds: the encoders of the lineup, then other learning rates for the best, then more seeds."""

from collections.abc import Iterator
from typing import Any

from tune_almen.formatting import show_rate
from tune_almen.store.trials import Trial, fitness
from tune_almen.tuning.jobs import Timing
from tune_almen.tuning.scheduling.trial_queue import TrialQueue

MOST_RATES = 5
MOST_SEEDS = 5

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
    return fitness(best.score, best.loss, queue.metric) if best and trial.can_win else -float("inf")


def next_rate(tried: dict[float, float]) -> float | None:
    """From each rate's fitness. The grid is widened for as long as its winner lies on an edge, upwards first."""
    best = max(tried, key=tried.__getitem__)
    if len(tried) >= MOST_RATES:
        return None
    if tried[best] == -float("inf"):
        return min(tried) / 2
    return best * 2 if best == max(tried) else best / 2 if best == min(tried) else None


def further_trials(tables: list[Table], queue: TrialQueue, timings: dict[str, Timing], seconds: float) -> Iterator[str]:
    """Each step adds one trial that fits in `seconds` to `tables`, and says why."""
    trials = {table["name"]: _first_seed(table, queue) for table in tables}
    trained = [table for table in tables if trials[table["name"]] and trials[table["name"]][0].ended]
    trained.sort(key=lambda table: -max(_fitness(trial, queue) for trial in trials[table["name"]]))

    def fits(table: Table) -> bool:
        first = trials[table["name"]][0]
        after = timings[first.group].test if first.group in timings else 0.0
        return first.status != "failed" and 1.05 * (first.seconds + after) < seconds

    seeded = []
    for place, table in enumerate(filter(fits, trained)):
        name, tried = table["name"], {t.setting["learning_rate"]: _fitness(t, queue) for t in trials[table["name"]]}
        # Further seeds copy the best rate, so the rates come first. Only the best encoder is worth their time.
        if place == 0 and len(table["seeds"]) == 1 and (rate := next_rate(tried)):
            table["learning_rate"].append(rate)
            yield f"Try {name} at the rate {show_rate(rate)}, since its best rate is on the edge of those tried."
        elif max(tried.values()) > -float("inf"):
            seeded.append(table)
    while seeded := [table for table in seeded if len(table["seeds"]) < MOST_SEEDS]:
        table = min(seeded, key=lambda table: len(table["seeds"]))
        table["seeds"].append(table["seeds"][-1] + 1)
        yield f"Train {table['name']} with the seed {table['seeds'][-1]} too, since time is left."
