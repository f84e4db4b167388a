"""Training in bf16, as `auto` does on a CPU that has it, against float32, on the dev rows of ComVE A.

The two get the same seeds, and so the same heads, batches and dropout masks. Test is not read.
"""

import argparse
import time

import numpy as np

from benchmarks.commands import SMALL_BACKBONE, comve_a_rows
from benchmarks.measures import paired_gap
from tune_almen.training.allocator import keep_freed_memory
from tune_almen.training.devices import cpu_has_bf16
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.recipe import Head, Recipe


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.precision", description=__doc__)
    parser.add_argument("--backbones", nargs="+", default=[SMALL_BACKBONE, "cross-encoder/nli-deberta-v3-xsmall"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--steps", type=int, default=50, help="of 32 rows")
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    flags = parser.parse_args()
    if not cpu_has_bf16():
        parser.error("this CPU has no bf16 instructions")
    keep_freed_memory()
    print("| Backbone | float32 | bf16 | Difference | Times as fast |\n" + "|---" * 5 + "|")
    for backbone in flags.backbones:
        train, dev = comve_a_rows(backbone)
        right, seconds = np.zeros((2, len(dev))), np.zeros(2)
        for seed in flags.seeds:
            for side, precision in enumerate(["fp32", "auto"]):
                recipe = Recipe(seed, flags.learning_rate, 32, flags.steps, flags.steps // 10, precision=precision)
                tuner = FineTuner(backbone, recipe, train, np.arange(len(train)), Head(1))
                began = time.process_time()
                tuner.train(flags.steps)
                seconds[side] += time.process_time() - began
                right[side] += 100 / len(flags.seeds) * (tuner.logits(dev).argmax(axis=1) == dev.labels)
        scores = f"{right[0].mean():.1f} | {right[1].mean():.1f} | {paired_gap(right[1], right[0])}"
        print(f"| {backbone} | {scores} | {seconds[0] / seconds[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
