"""The peak memory of a search and a fit, with a thousand labels and with a million tagged tokens.

The rows are random words whose labels follow from them. The search is short, and has its quick members.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.commands import SMALL_BACKBONE


def _words(numbers: np.ndarray) -> list[str]:
    return [f"w{number}" for number in numbers]


def label_rows(random: np.random.Generator) -> Iterator[dict[str, Any]]:
    for _ in range(20_000):
        labels = random.choice(1000, 3, replace=False)
        yield {"text": " ".join(_words(np.append(labels, random.integers(1000, 3000, 3)))), "label": _words(labels)}


def tag_rows(random: np.random.Generator) -> Iterator[dict[str, Any]]:
    for _ in range(50_000):
        numbers = random.integers(100, size=20)
        yield {"tokens": _words(numbers), "tags": [f"B-t{number}" if number < 8 else "O" for number in numbers]}


CASES = {"labels": label_rows, "tokens": tag_rows}


def watched(module: str, *words: object) -> str:
    """The time, and the largest sum over the command's processes. Memory that they share counts once."""
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([sys.executable, "-m", module, *map(str, words)], stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(True))))
            time.sleep(0.5)
        if process.returncode:
            log.seek(0)
            raise SystemExit(log.read()[-3000:])
    return f"{time.perf_counter() - began:.0f} s, {peak / 1e9:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--backbone", default=SMALL_BACKBONE)
    flags = parser.parse_args()
    for name in flags.cases:
        with tempfile.TemporaryDirectory() as scratch:
            train, run = Path(scratch, "train.jsonl"), Path(scratch, "run")
            train.write_text("".join(json.dumps(row) + "\n" for row in CASES[name](np.random.default_rng(0))))
            settings = ["--steps", 30, "--evaluations", 1, "--learning-rates", 1e-4, "--quick-members"]
            search = watched(
                "tune_almen.search", "--train", train, "--backbones", flags.backbone, *settings, "--out", run
            )
            print(f"{name}: search {search}; fit {watched('ensemble.fit', run)}", flush=True)


if __name__ == "__main__":
    main()
