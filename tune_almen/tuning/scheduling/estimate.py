"""How long a search, or the rest of one, is expected to take."""

import statistics
import time
from dataclasses import replace

import numpy as np

from tune_almen.store.trials import Trial
from tune_almen.training.recipe import steps_per_epoch
from tune_almen.tuning.execution.jobs import Timing
from tune_almen.tuning.planning.groups import BackboneGrid, Group
from tune_almen.tuning.planning.hardware import Allocation
from tune_almen.tuning.scheduling.trial_queue import TrialQueue

# Starting Ray, and importing torch and transformers in the driver and then in the workers.
_START_SECONDS = 20.0
_TIMED_STEPS = 4
_TIMED_ROWS = 64
# A GPU's host runs ahead of it, so steps are timed in stretches. The fastest is likely to have recorded no graph.
_GPU_STRETCH = 10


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


def seconds_left(queue: TrialQueue, timings: dict[str, Timing], at_once: int) -> float | None:
    """`timings` holds those groups that have been timed. The others are scaled from them by their encoders' size."""
    timed = [group for group in queue.groups if group.name in timings]
    if not timed:
        return None
    jobs = []
    for group in queue.groups:
        model = min(timed, key=lambda other: (other is not group, other.grid.backbone is not group.grid.backbone))
        known, scale = timings[model.name], group.grid.backbone.flops_per_token / model.grid.backbone.flops_per_token
        jobs += _group_seconds(
            queue, group, Timing(known.load, scale * known.step, scale * known.dev, scale * known.test)
        )
    return max([sum(jobs) / at_once, *jobs])


def estimate(queue: TrialQueue, allocation: Allocation) -> float:
    """Time a few real steps of each backbone, on this machine, and return the seconds the search should take."""
    firsts = {group.grid.backbone: group for group in reversed(queue.groups)}
    timings = {group.name: _time_steps(group.grid, allocation) for group in firsts.values()}
    left = seconds_left(queue, timings, allocation.at_once)
    return _START_SECONDS + left if left else 0.0


def _time_steps(grid: BackboneGrid, allocation: Allocation) -> Timing:
    import torch

    from tune_almen.training.finetuner import FineTuner
    from tune_almen.training.gpus import best_device

    data, setting = grid.data, grid.likeliest
    encoded = data.encoded(grid.backbone.tokenizer_digest, setting)
    rows = data.rows(setting["sampling"], seed=0)
    recipe = replace(data.recipe(setting, 0, data.known_labels("train")[rows]), learning_rate=1e-6, total_steps=10**6)
    device = best_device() if allocation.gpus else "cpu"
    threads_before = torch.get_num_threads()
    torch.set_num_threads(allocation.cpus)
    try:
        began = time.monotonic()
        tuner = FineTuner(str(grid.backbone.folder), recipe, encoded["train"], rows, data.head, device=device)
        load = time.monotonic() - began
        tuner.train(1)  # The first step also sets the libraries up.
        rates = []
        for _ in range(_TIMED_STEPS):
            began = time.monotonic()
            tokens = tuner.train(tuner.step + (1 if device == "cpu" else _GPU_STRETCH)).tokens
            rates.append((time.monotonic() - began) / tokens)
        sample = encoded["dev"].take(np.arange(min(_TIMED_ROWS, len(encoded["dev"]))))
        began = time.monotonic()
        tuner.logits(sample)
        scoring = (time.monotonic() - began) / len(sample.token_ids)
    finally:
        torch.set_num_threads(threads_before)
    sizes = {name: len(split.token_ids) for name, split in encoded.items()}
    step_tokens = sizes["train"] / len(encoded["train"]) * len(rows) / steps_per_epoch(len(rows), recipe.batch_size)
    test = load + scoring * sizes["test"] if "test" in sizes else 0.0
    rate = statistics.median(rates) if device == "cpu" else min(rates)
    folds = data.fold_count
    return Timing(folds * load, folds * rate * step_tokens, scoring * sizes["dev"], folds * test)
