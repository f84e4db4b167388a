"""How long a search, or the rest of one, is expected to take."""

import heapq
import math
from collections import defaultdict

from tune_almen.store.trials import Trial
from tune_almen.tuning.jobs import Timing
from tune_almen.tuning.planning.allocation import Allocation
from tune_almen.tuning.planning.groups import Group
from tune_almen.tuning.scheduling.trial_queue import TrialQueue

# Starting and ending Ray, and importing torch and transformers in the driver and the workers.
_START_SECONDS = 18.0


def _expected_share(group: Group, done: float, first: bool) -> float:
    """The share of its steps that a trial is expected still to take, having taken the share `done`."""
    count = group.grid.evaluation_count
    # ASHA passes one trial in `reduction_factor`, and fewer when the best ones come first.
    passing = 1.0 if first else 0.75 / group.grid.search.reduction_factor
    expected, alive = 0.0, 1.0
    for stop in [rung / count for rung in group.grid.rungs] + [1.0]:
        if stop > done:
            expected, alive, done = expected + alive * (stop - done), alive * passing, stop
    return expected


def _trial_seconds(queue: TrialQueue, group: Group, timing: Timing) -> list[float]:
    """The expected seconds of each trial that a group has left."""
    data, planned = group.grid.data, queue.planned(group)
    open_trials: list[Trial | None] = [trial for trial in planned if not trial.ended]
    open_trials += [None] * queue.unsampled(group)
    needs_full_trial = not any(trial.status == "completed" for trial in planned)
    likely_steps = data.total_steps(group.grid.likeliest)
    seconds = []
    for index, trial in enumerate(sorted(open_trials, key=lambda trial: -trial.step if trial else 0)):
        steps, done = (trial.total_steps, trial.step / trial.total_steps) if trial else (likely_steps, 0.0)
        whole = steps * timing.step + min(steps, group.grid.evaluation_count) * timing.dev
        load = 0.0 if done else timing.load
        seconds.append(whole * _expected_share(group, done, needs_full_trial and index == 0) + load)
    return seconds


def _timing_of(group: Group, timed: list[Group], timings: dict[str, Timing]) -> Timing:
    """A group that has not been timed is scaled from one that has, by their encoders' size."""
    model = min(timed, key=lambda other: (other is not group, other.grid.backbone is not group.grid.backbone))
    known, scale = timings[model.name], group.grid.backbone.flops_per_token / model.grid.backbone.flops_per_token
    return Timing(known.load, scale * known.step, scale * known.dev, scale * known.test)


def seconds_left(queue: TrialQueue, timings: dict[str, Timing], at_once: int) -> float | None:
    """Play the jobs through on `at_once` workers. None until a group has been timed."""
    if not (timed := [group for group in queue.groups if group.name in timings]):
        return None
    timing = {group: _timing_of(group, timed, timings) for group in queue.groups}
    free, trained = [0.0] * at_once, defaultdict[Group, float](float)

    def end_of(ready: float, seconds: float) -> float:
        heapq.heapreplace(free, end := max(free[0], ready) + seconds)
        return end

    trials = [(seconds, group) for group in queue.groups for seconds in _trial_seconds(queue, group, timing[group])]
    for seconds, group in sorted(trials, key=lambda each: (each[1].reuses_best, -each[0])):
        # A seed that takes the first one's best setting waits for that one's search.
        ready = trained.get(queue.first_seed(group), 0.0) if group.reuses_best else 0.0
        trained[group] = max(trained[group], end_of(ready, seconds))
    for group in sorted(trained, key=trained.__getitem__):
        end_of(trained[group], timing[group].test)
    return max(free)


def estimate(queue: TrialQueue, allocation: Allocation) -> float:
    """Time a few real steps of each backbone, on this machine, and return the seconds the search should take."""
    from tune_almen.tuning.scheduling.timed_steps import time_steps  # It imports torch.

    timings, frozen = {}, 0.0
    for first in {group.grid.backbone: group for group in reversed(queue.groups)}.values():
        left = [each for each in queue.groups if each.grid.backbone is first.grid.backbone and not queue.is_over(each)]
        timings[first.name], once = time_steps(first.grid, allocation, len(left))
        frozen += once
    # The steps were timed alone on a card, which does not tell what sharing one gains.
    at_once = math.ceil(allocation.at_once * min(allocation.gpus or 1, 1))
    if not (seconds := seconds_left(queue, timings, at_once)):
        return 0.0
    first_trials = sum(group.trial_count for group in queue.groups if not group.reuses_best)
    return _START_SECONDS + seconds + frozen / min(allocation.at_once, first_trials)
