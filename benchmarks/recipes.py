"""Two ways to train, against each other on the dev rows of ComVE A.

They get the same seeds, and so the same heads, batches and dropout masks. Times are CPU time. Test is not read.

    python -m benchmarks.recipes precision   # bf16, as `auto` trains on a CPU that has it, against float32
    python -m benchmarks.recipes int8        # --int8 against float32
    python -m benchmarks.recipes selective   # selective backpropagation against training on every row
"""

import argparse
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.commands import SMALL_BACKBONE, comve_a_rows
from benchmarks.measures import paired_gap
from tune_almen.training.allocator import keep_freed_memory
from tune_almen.training.devices import cpu_has_bf16, cpu_has_int8
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.recipe import Head, Recipe


@dataclass(frozen=True)
class Comparison:
    backbones: list[str]
    learning_rate: float
    sides: dict[str, dict[str, Any]]
    """The settings of the plain way, and of the other."""


_UPPER_HALF = {"frozen_layers": 6, "head": "reuse", "precision": "fast"}
_IN_FLOAT32 = {"frozen_layers": 2, "head": "reuse", "precision": "fp32"}
COMPARISONS = {
    "precision": Comparison(
        [SMALL_BACKBONE, "cross-encoder/nli-deberta-v3-xsmall"],
        1e-4,
        {"float32": {"precision": "fp32"}, "bf16": {"precision": "auto"}},
    ),
    "int8": Comparison(
        ["cross-encoder/nli-deberta-v3-base"],
        5e-5,
        {"float32": _IN_FLOAT32, "int8": _IN_FLOAT32 | {"int8": True}},
    ),
    "selective": Comparison(
        ["cross-encoder/nli-deberta-v3-base"],
        5e-5,
        {"Every row": _UPPER_HALF, "Selective": _UPPER_HALF | {"selective_backprop": 0.25}},
    ),
}


def table_row(backbone: str, comparison: Comparison, seeds: list[int], steps: int) -> str:
    train, dev = comve_a_rows(backbone)
    right, seconds = np.zeros((2, len(dev))), np.zeros(2)
    for seed in seeds:
        for side, settings in enumerate(comparison.sides.values()):
            recipe = Recipe(seed, comparison.learning_rate, 32, steps, steps // 10, **settings)
            tuner = FineTuner(backbone, recipe, train, np.arange(len(train)), Head(1))
            tuner.prepare()
            began = time.process_time()
            tuner.train(steps)
            seconds[side] += time.process_time() - began
            right[side] += 100 / len(seeds) * (tuner.logits(dev).argmax(axis=1) == dev.labels)
    scores = f"{right[0].mean():.1f} | {right[1].mean():.1f} | {paired_gap(right[1], right[0])}"
    return f"| {backbone} | {scores} | {seconds[0] / seconds[1]:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("comparison", choices=COMPARISONS)
    parser.add_argument("--backbones", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--steps", type=int, default=50, help="of 32 rows")
    flags = parser.parse_args()
    if flags.comparison == "precision" and not cpu_has_bf16():
        parser.error("this CPU has no bf16 instructions")
    if flags.comparison == "int8" and not cpu_has_int8():
        parser.error("this CPU has no VNNI instructions")
    keep_freed_memory()
    comparison = COMPARISONS[flags.comparison]
    print(f"| Backbone | {' | '.join(comparison.sides)} | Difference | Times as fast |\n" + "|---" * 5 + "|")
    for backbone in flags.backbones or comparison.backbones:
        print(table_row(backbone, comparison, flags.seeds, flags.steps), flush=True)


if __name__ == "__main__":
    main()
