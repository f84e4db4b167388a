"""How often the interval that `fit` claims without test labels holds the test score, over random re-splits of a set.

Each split runs a whole search of quick members, and its fit. Fine-tuning would take too long to repeat so often.
"""

import argparse
import os
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.quality_sets import SETS
from ensemble.fit import fit
from tune_almen.formatting import TextTable
from tune_almen.search import search
from tune_almen.tuning.strategies.automatic.costs import default_folds

TRAIN_ROWS = {"irony": 500, "counterfactual": 800, "sick": 1500, "banking77": 2000}
TEST_ROWS = 1000


def measure(name: str, data: Path, splits: int, probes: list[dict[str, str]]) -> dict[str, str]:
    rows, count = SETS[name].read(data)["train"], TRAIN_ROWS[name]
    results = []
    for seed in range(splits):
        shuffled = rows.sample(count + TEST_ROWS, random_state=seed)
        with tempfile.TemporaryDirectory() as folder:
            options = {"metric": SETS[name].metric, "folds": default_folds(count), "quick_members": True}
            parts = {"train": shuffled[:count], "test": shuffled[count:]}
            run = search({"probes": probes}, out=folder, notify=lambda _: None, **parts, **options)
            fitted = fit(run, notify=lambda _: None)
        low, high = fitted.expected_interval
        score = fitted.result.test
        results.append({"held": low <= score <= high, "half": (high - low) / 2, "error": fitted.result.cv - score})
    means = pd.DataFrame(results).mean()
    return {
        "set": name,
        "train rows": f"{count:,}",
        "folds": str(default_folds(count)),
        "held": f"{round(means['held'] * splits)} of {splits}",
        "half width": f"{100 * means['half']:.1f}",
        "claimed less test": f"{100 * means['error']:+.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=TRAIN_ROWS, default=list(TRAIN_ROWS))
    parser.add_argument("--splits", type=int, default=40)
    parser.add_argument("--probes", nargs="+", default=[], help="Encoders to probe, beside the n-gram model.")
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    flags = parser.parse_args()
    if flags.data is None:
        parser.error("give --data, or set TUNE_ALMEN_OFFICIAL_DATA")
    probes = [{"name": name} for name in flags.probes]
    print(TextTable("", [measure(name, flags.data, flags.splits, probes) for name in flags.sets]).markdown())


if __name__ == "__main__":
    main()
