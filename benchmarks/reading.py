"""CPU time and peak memory of reading and checking a user's file, at growing sizes.

python -m benchmarks.reading [--rows 100000 1000000] [--formats csv jsonl parquet]

Each size is loaded in a fresh process: reading, inference, checks, the dev hold-out and the warnings. The exit status
is 1 if a load of up to a million rows needs 2 GB, or if a row of the largest file costs twice one of the smallest.
"""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.measures import peak_bytes
from search_spaces.schema import Data
from tune_almen.data.loading import load_task

MEMORY_TARGET = 2e9
WRITERS: dict[str, Callable[[Any, Path], None]] = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
}


def write_rows(path: Path, rows: int) -> None:
    """An id, a text of 6 to 14 words with a comma, and one of three classes."""
    import pandas as pd

    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghijklmnopqrstuvwxyzé", k=draw.randint(2, 8))) for _ in range(20_000)]
    columns = {
        "id": [f"row-{n}" for n in range(rows)],
        "text": [f"{draw.choice(words)}, {' '.join(draw.choices(words, k=draw.randint(5, 13)))}" for _ in range(rows)],
        "label": draw.choices(["good", "bad", "neutral"], k=rows),
    }
    WRITERS[path.suffix[1:]](pd.DataFrame(columns), path)


def measure(path: Path) -> tuple[int, float, float]:
    """Rows loaded, CPU seconds, and the process's peak memory in bytes."""
    start = time.process_time()
    task = load_task(None, Data(train=str(path)), notify=lambda line: None)
    seconds = time.process_time() - start
    return len(task.train) + len(task.dev), seconds, peak_bytes()


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=list(WRITERS), default=["csv"])
    flags = parser.parse_args()
    met = True
    print("| Format | Rows | File (MB) | CPU seconds | Microseconds a row | Peak memory (MB) |\n" + "|---" * 6 + "|")
    for form in flags.formats:
        costs = []
        for rows in sorted(flags.rows):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / f"rows.{form}"
                in_fresh_process(write_rows, path, rows)
                loaded, seconds, peak = in_fresh_process(measure, path)
                size = path.stat().st_size
            costs.append(seconds / rows)
            met &= loaded == rows and (peak < MEMORY_TARGET or rows > 1_000_000)
            print(
                f"| {form} | {loaded:,} | {size / 1e6:.0f} | {seconds:.1f} | {1e6 * costs[-1]:.1f} | {peak / 1e6:.0f} |"
            )
        met &= costs[-1] < 2 * costs[0]
    print("Under 2 GB, in linear time." if met else "A target was missed.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
