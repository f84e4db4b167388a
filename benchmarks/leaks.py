"""Whether the claim of `fit` holds on new rows, when leaks are planted in the public sets.

Each run is a whole search of the n-gram model with default settings, and its fit.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.planted_leaks import LEAKS, Rows
from benchmarks.quality_sets import SETS
from ensemble.fit import fit
from ensemble.predict import predict
from search_spaces.schema import Data
from tune_almen.data.loading import load_task
from tune_almen.formatting import TextTable
from tune_almen.search import search

CASES = [
    *((leak, name) for leak in LEAKS if leak != "swapped pairs" for name in ("banking77", "irony")),
    ("swapped pairs", "sick"),
]


def claim_and_score(rows: Rows) -> dict[str, float]:
    """Accuracy. The new rows play no part in the search, so the interval is that for very many of them."""
    new, quiet = rows.pop("new"), {"notify": lambda _: None}
    with tempfile.TemporaryDirectory() as folder:
        run = search({"probes": []}, out=folder, label="label", metric="accuracy", quick_members=True, **rows, **quiet)
        fitted = fit(run, **quiet)
        score = (predict(fitted, new.drop(columns="label"), **quiet).prediction == new.label).mean()
    low, high = fitted.expected_interval
    return {"claim": fitted.expected, "score": score, "held": low <= score <= high, "half": (high - low) / 2}


def coverage(data: Path, seeds: int, leaks: list[str]) -> TextTable:
    results = []
    for leak, name in (case for case in CASES if case[0] in leaks):
        whole, first_seed = pd.concat(SETS[name].read(data).values()), 1000 * CASES.index((leak, name))
        for seed in range(first_seed, first_seed + seeds):
            rows = LEAKS[leak](whole.sample(frac=1, random_state=seed, ignore_index=True), seed)
            results.append({"leak": leak, "set": name, **claim_and_score(rows)})
    table = pd.DataFrame(results)
    parts = [*table.groupby(["leak", "set"], sort=False), (("all", ""), table)]
    return TextTable("", [_line(leak, name, runs) for (leak, name), runs in parts])


def _line(leak: str, name: str, runs: pd.DataFrame) -> dict[str, str]:
    return {
        "leak": leak,
        "set": name,
        "claimed": f"{100 * runs.claim.mean():.1f}",
        "on new rows": f"{100 * runs.score.mean():.1f}",
        "difference": f"{100 * (runs.claim - runs.score).mean():+.1f}",
        "half width": f"{100 * runs.half.mean():.1f}",
        "held": f"{runs.held.sum()} of {len(runs)}",
    }


def costs(data: Path, sizes: list[int]) -> TextTable:
    """On each clean set, and on larger ones in which each row joins halves of two GoEmotions comments."""
    tasks = {name: each.read(data) for name, each in SETS.items()}
    comments = tasks["goemotions"]["train"].text
    for size in sizes:
        first, second = (comments.sample(size, replace=True, random_state=seed) for seed in (0, 1))
        texts = [one[: len(one) // 2] + other[len(other) // 2 :] for one, other in zip(first, second, strict=True)]
        tasks[f"{size:,} rows"] = {"train": pd.DataFrame({"text": texts, "label": first.index % 3})}
    lines = []
    for name, tables in tasks.items():
        seconds = []
        for checks_leaks in (False, True):
            began = time.process_time()
            task = load_task(None, Data(), tables=tables, checks_leaks=checks_leaks, notify=lambda _: None)
            seconds.append(time.process_time() - began)
        lines.append(
            {
                "set": name,
                "CPU seconds": f"{seconds[1] - seconds[0]:.1f}",
                "repeats in train": f"{task.checks.repeats / task.checks.rows:.1%}",
                "test rows left out": f"{task.checks.overlaps.get('test', 0) / len(task.test):.1%}"
                if task.test
                else "-",
            }
        )
    return TextTable("", lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["coverage", "costs"])
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--leaks", nargs="+", choices=LEAKS, default=list(LEAKS))
    parser.add_argument("--sizes", nargs="*", type=int, default=[100_000])
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    flags = parser.parse_args()
    if flags.data is None:
        parser.error("give --data, or set TUNE_ALMEN_OFFICIAL_DATA")
    table = costs(flags.data, flags.sizes) if flags.what == "costs" else coverage(flags.data, flags.seeds, flags.leaks)
    print(table.markdown())


if __name__ == "__main__":
    main()
