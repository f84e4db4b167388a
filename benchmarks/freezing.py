"""Frozen lower layers and LoRA against full fine-tuning, at equal time, on the dev rows of ComVE A.

Each method is timed for a few steps, and then gets as many steps on new rows as fit in the time. It runs in a
process of its own, whose peak memory is taken. Test is not read.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np

from almen_runtime.readout.encoded import Encoded
from benchmarks.commands import comve_a_rows
from benchmarks.measures import paired_gap, peak_bytes
from tune_almen.training.allocator import give_back_freed_memory, keep_freed_memory
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.recipe import Head, Recipe

BATCH_SIZE = 16
TIMED_STEPS = 3
METHODS = ((0, 0, 1e-5), (12, 0, 2e-5), (18, 0, 4e-5), (0, 8, 1e-4), (12, 8, 2e-4))
"""Frozen layers, LoRA's rank and the learning rate."""


def steps_in(seconds: float, backbone: str, recipe: Recipe, train: Encoded) -> int:
    tuner = FineTuner(backbone, recipe, train, np.arange(len(train)), Head(1))
    tuner.train(2)
    began = time.perf_counter()
    tokens = tuner.train(2 + TIMED_STEPS).tokens
    rate = tokens / (time.perf_counter() - began)
    return max(1, round(seconds * rate / (BATCH_SIZE * len(train.token_ids) / len(train))))


def run_job(backbone: str, recipe: Recipe, seconds: float) -> tuple[str, np.ndarray]:
    """The cells for rows, time and memory, and 100 for each dev row that is right."""
    keep_freed_memory()
    train, dev = comve_a_rows(backbone)
    steps = steps_in(seconds, backbone, recipe, train)
    give_back_freed_memory()
    recipe = replace(recipe, total_steps=steps, warmup_steps=steps // 10)
    tuner = FineTuner(backbone, recipe, train, np.arange(len(train)), Head(1))
    began = time.perf_counter()
    tuner.train(steps)
    cells = f"{steps * BATCH_SIZE:,} | {time.perf_counter() - began:.0f} s | {peak_bytes() / 1e9:.1f} GB"
    return cells, 100.0 * (tuner.logits(dev).argmax(axis=1) == dev.labels)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.freezing", description=__doc__)
    parser.add_argument("--backbone", default="FacebookAI/roberta-large-mnli", help="one of 24 layers")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--seed", type=int, default=1)
    flags = parser.parse_args()
    print("| Frozen | LoRA's rank | Rate | Rows | Training | Peak memory | Dev accuracy | Less the first |")
    print("|---" * 8 + "|")
    rights = []
    for frozen, rank, rate in METHODS:
        recipe = Recipe(flags.seed, rate, BATCH_SIZE, 2 + TIMED_STEPS, 0, frozen_layers=frozen, lora_rank=rank)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            cells, right = pool.submit(run_job, flags.backbone, recipe, 60 * flags.minutes).result()
        rights.append(right)
        gap = paired_gap(right, rights[0])
        print(f"| {frozen} | {rank} | {rate:g} | {cells} | {right.mean():.1f} | {gap} |", flush=True)


if __name__ == "__main__":
    main()
