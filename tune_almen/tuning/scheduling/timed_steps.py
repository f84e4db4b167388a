"""Timing a few real steps of a backbone, to tell how long its trials will take."""

import statistics
import time
from dataclasses import replace

import numpy as np
import torch

from almen_runtime.readout.encoded import Encoded
from tune_almen.training.allocator import keeping_freed_memory
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.frozen_store import MemoryStore, keeping_frozen_outputs
from tune_almen.training.gpus import best_device
from tune_almen.training.head_probe import probe_rows
from tune_almen.training.recipe import epoch_order, steps_per_epoch
from tune_almen.tuning.jobs import REPORT_SECONDS, Timing
from tune_almen.tuning.planning.allocation import Allocation
from tune_almen.tuning.planning.groups import BackboneGrid

# A GPU's host runs ahead of it, so steps are timed in longer stretches.
_CPU_STRETCH, _GPU_STRETCH = 2, 10
_TIMED_ROWS = 64
_WRITTEN_BYTES_A_SECOND = 3e8
"""On an SSD, with the checksum and the flush. A dry run writes nothing, so it is not measured."""
_SAVED_EVALUATIONS = 0.5
"""The share of them that beat the best so far."""


def time_steps(grid: BackboneGrid, allocation: Allocation, groups: int) -> tuple[Timing, float]:
    """A trial's times once the outputs of frozen layers are there, and the seconds that those take for all `groups`."""
    data, setting, device = grid.data, grid.likeliest, best_device() if allocation.gpus else "cpu"
    encoded = data.encoded(grid.backbone.tokenizer_digest, setting)
    train, rows = encoded["train"], data.rows(encoded["train"], setting["sampling"], seed=0)
    recipe = data.recipe(setting, 0, data.known_labels("train")[rows])
    stretch = min(_CPU_STRETCH if device == "cpu" else _GPU_STRETCH, steps_per_epoch(len(rows), recipe.batch_size))
    few, threads = epoch_order(rows, 0, 0)[: stretch * recipe.batch_size], torch.get_num_threads()
    torch.set_num_threads(allocation.cpus)
    try:
        with keeping_freed_memory():
            began = time.monotonic()
            gentle = replace(recipe, learning_rate=1e-6, total_steps=10**6, head="fresh", selective_backprop=0)
            tuner = FineTuner(str(grid.backbone.folder), gentle, train, few, data.head, device=device)
            load = time.monotonic() - began
            training, frozen_training = _training_rates(tuner, stretch, device)
            scoring, frozen_scoring = _scoring_rates(tuner, encoded["dev"])
    finally:
        torch.set_num_threads(threads)

    sizes = {"test": 0} | {name: len(split.token_ids) for name, split in encoded.items()}
    depths, layers, timed_depth = grid.extremes("frozen_layers"), grid.backbone.layers, setting["frozen_layers"]
    upper = (layers - statistics.fmean(depths)) / (layers - timed_depth)
    step_tokens = sizes["train"] / len(train) * len(rows) / steps_per_epoch(len(rows), recipe.batch_size)
    folds = data.fold_count
    test = load + upper * scoring * sizes["test"] if sizes["test"] else 0.0
    probe = upper * scoring * sizes["train"] * probe_rows(data.head.outputs, len(rows)) / len(train)
    writing = folds * 4 * grid.backbone.parameters / _WRITTEN_BYTES_A_SECOND
    step, every = folds * upper * training * step_tokens, grid.search.checkpoint_every
    if step * recipe.total_steps > every:  # A checkpoint holds the trained weights and their two moments.
        step += 3 * grid.trained_share * writing * step / max(every, step, REPORT_SECONDS)
    saves = _SAVED_EVALUATIONS if grid.search.keep_weights or sizes["test"] else 0.0
    start = load if setting["head"] == "fresh" else load + probe
    timing = Timing(folds * start, step, upper * scoring * sizes["dev"] + saves * writing, folds * test)
    if not groups:
        return timing, 0.0

    if not timed_depth:  # A frozen layer then costs what a trained one does in scoring.
        frozen_training = frozen_scoring = scoring if device == "cpu" else 0.0
    seen_by_one = min(len(np.unique(rows)), recipe.total_steps * recipe.batch_size) / len(train)
    unmet = (1 - seen_by_one) ** groups
    once = frozen_training * (1 - unmet) * sizes["train"] + frozen_scoring * (sizes["dev"] + sizes["test"])
    return timing, once * sum(depths) / (timed_depth or layers)


def _training_rates(tuner: FineTuner, stretch: int, device: str) -> tuple[float, float]:
    """The seconds for a token of a known text, and what a new text takes beyond that. A stretch is an epoch."""

    def rate(store: MemoryStore | None = None) -> float:
        with keeping_frozen_outputs(store):
            began = time.monotonic()
            tokens = tuner.train(tuner.step + stretch).tokens
        return (time.monotonic() - began) / tokens

    rate()  # It also sets the libraries up.
    first, new, second = rate(), rate(MemoryStore()), rate()
    if device != "cpu":  # The fastest stretch is likely to have recorded no graph.
        return min(first, new, second), 0.0
    known = statistics.median([first, second, min(new, second)])
    return known, max(0.0, new - known)


def _scoring_rates(tuner: FineTuner, dev: Encoded) -> tuple[float, float]:
    sample, rates = dev.take(np.random.default_rng(0).permutation(len(dev))[:_TIMED_ROWS]), []
    for _ in range(2):
        began = time.monotonic()
        tuner.logits(sample)
        rates.append((time.monotonic() - began) / len(sample.token_ids))
    return rates[1], max(0.0, rates[0] - rates[1])
