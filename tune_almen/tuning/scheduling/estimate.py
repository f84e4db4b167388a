"""How long a search, or the rest of one, is expected to take."""

import heapq

from tune_almen.store.trials import Trial
from tune_almen.tuning.execution.jobs import Timing
from tune_almen.tuning.planning.groups import Group
from tune_almen.tuning.planning.hardware import Allocation
from tune_almen.tuning.scheduling.trial_queue import TrialQueue

# Starting Ray, and importing torch and transformers in the driver and then in the workers.
_START_SECONDS = 20.0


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


def _group_seconds(queue: TrialQueue, group: Group, timing: Timing) -> list[float]:
    """The expected seconds of each job that a group has left."""
    data, planned = group.grid.data, queue.planned(group)
    open_trials: list[Trial | None] = [trial for trial in planned if not trial.ended]
    open_trials += [None] * queue.unsampled(group)
    needs_full_trial = not any(trial.status == "completed" for trial in planned)
    likely_steps = data.total_steps(group.grid.likeliest)
    seconds = []
    for index, trial in enumerate(sorted(open_trials, key=lambda trial: -trial.step if trial else 0)):
        steps, done = (trial.total_steps, trial.step / trial.total_steps) if trial else (likely_steps, 0.0)
        whole = steps * timing.step + min(steps, group.grid.evaluation_count) * timing.dev
        seconds.append(whole * _expected_share(group, done, needs_full_trial and index == 0) + timing.load * (not done))
    return [*seconds, timing.test] if seconds else []


def _job_seconds(queue: TrialQueue, timings: dict[str, Timing]) -> list[float]:
    """`timings` holds those groups that have been timed. The others are scaled from them by their encoders' size."""
    timed, jobs = [group for group in queue.groups if group.name in timings], []
    for group in queue.groups:
        model = min(timed, key=lambda other: (other is not group, other.grid.backbone is not group.grid.backbone))
        known, scale = timings[model.name], group.grid.backbone.flops_per_token / model.grid.backbone.flops_per_token
        jobs += _group_seconds(
            queue, group, Timing(known.load, scale * known.step, scale * known.dev, scale * known.test)
        )
    return jobs


def seconds_left(queue: TrialQueue, timings: dict[str, Timing], at_once: int) -> float | None:
    if not any(group.name in timings for group in queue.groups):
        return None
    jobs = _job_seconds(queue, timings)
    return max([sum(jobs) / at_once, *jobs])


def estimate(queue: TrialQueue, allocation: Allocation) -> float:
    """Time a few real steps of each backbone, on this machine, and return the seconds the search should take."""
    from tune_almen.tuning.scheduling.rehearsal import rehearse  # It imports torch.

    timings, frozen = {}, 0.0
    for first in {group.grid.backbone: group for group in reversed(queue.groups)}.values():
        left = [each for each in queue.groups if each.grid.backbone is first.grid.backbone and not queue.is_over(each)]
        timings[first.name], once = rehearse(first.grid, allocation, len(left))
        frozen += once
    if not timings or not (jobs := _job_seconds(queue, timings)):
        return 0.0
    workers = [0.0] * allocation.at_once
    for seconds in sorted(jobs, reverse=True):
        heapq.heapreplace(workers, workers[0] + seconds)
    return _START_SECONDS + max(workers) + frozen / allocation.at_once
