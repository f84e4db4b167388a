"""Frozen lower layers against full fine-tuning, at equal time, on the dev rows of ComVE A.

Each contender is timed for a few steps, and then gets as many steps on new rows as fit in the time. Test is not read.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import transformers

from benchmarks.commands import official_folder
from benchmarks.measures import paired_gap
from search_spaces.schema import Data
from tune_almen.data.loading import load_task
from tune_almen.data.text.tokenization import tokenize
from tune_almen.training.encoded import Encoded
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.recipe import Head, Recipe

BATCH_SIZE = 16
TIMED_STEPS = 3


def steps_in(seconds: float, backbone: str, recipe: Recipe, train: Encoded) -> int:
    # Another seed, so that the frozen layers have not seen the rows that follow.
    tuner = FineTuner(backbone, replace(recipe, seed=recipe.seed + 1), train, np.arange(len(train)), Head(1))
    tuner.train(1)
    began = time.perf_counter()
    tokens = tuner.train(1 + TIMED_STEPS).tokens
    rate = tokens / (time.perf_counter() - began)
    return max(1, round(seconds * rate / (BATCH_SIZE * len(train.token_ids) / len(train))))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.freezing", description=__doc__)
    parser.add_argument("--backbone", default="FacebookAI/roberta-large-mnli")
    parser.add_argument("--minutes", type=float, default=7)
    parser.add_argument("--frozen-layers", type=int, nargs="+", default=[0, 12, 18])
    parser.add_argument("--learning-rates", type=float, nargs="+", default=[1e-5, 2e-5, 4e-5], help="one for each")
    parser.add_argument("--seed", type=int, default=1)
    flags = parser.parse_args()
    if len(flags.frozen_layers) != len(flags.learning_rates):
        parser.error("give as many --learning-rates as --frozen-layers")
    task = load_task("comve-a", Data(folder=official_folder("comve")), notify=lambda message: None)
    tokenizer = transformers.AutoTokenizer.from_pretrained(flags.backbone)
    train, dev = (tokenize(split, task.info, tokenizer).full for split in (task.train, task.dev))
    print("| Frozen layers | Rate | Rows | Training | Dev accuracy | Less the first, with its 95% interval |")
    print("|---" * 6 + "|")
    right = []
    for frozen, rate in zip(flags.frozen_layers, flags.learning_rates, strict=True):
        recipe = Recipe(flags.seed, rate, BATCH_SIZE, 1 + TIMED_STEPS, 0, frozen_layers=frozen)
        steps = steps_in(60 * flags.minutes, flags.backbone, recipe, train)
        recipe = replace(recipe, total_steps=steps, warmup_steps=steps // 10)
        tuner = FineTuner(flags.backbone, recipe, train, np.arange(len(train)), Head(1))
        began = time.perf_counter()
        tuner.train(steps)
        seconds = time.perf_counter() - began
        right.append(100.0 * (tuner.logits(dev).argmax(axis=1) == dev.labels))
        del tuner
        print(
            f"| {frozen} | {rate:g} | {steps * BATCH_SIZE:,} | {seconds:.0f} s | {right[-1].mean():.1f} "
            f"| {paired_gap(right[-1], right[0])} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
