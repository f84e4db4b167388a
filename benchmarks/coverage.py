"""How often the interval that `fit` claims without test labels holds the test score, over random re-splits of a set.

Each split runs a whole search of quick members, and its fit. `benchmarks.choosing` has fine-tuned members.
"""

import argparse
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.quality_sets import SETS
from ensemble.fit import fit
from ensemble.methods.combiners import BEST, COMBINERS
from tune_almen.formatting import TextTable
from tune_almen.search import search
from tune_almen.tuning.strategies.automatic.defaults import default_folds

TEST_ROWS = 1000


class Draw(NamedTuple):
    set_name: str
    rows: int
    is_even: bool = False
    """Whether every class gets the same number of rows."""

    def parts(self, rows: pd.DataFrame, seed: int) -> dict[str, pd.DataFrame]:
        shuffled = rows.sample(frac=1, random_state=seed)
        if self.is_even:
            by_class, classes = shuffled.groupby("label"), rows.label.nunique()
            return {"train": by_class.head(self.rows // classes), "test": by_class.tail(TEST_ROWS // classes)}
        train, test = shuffled[: self.rows], shuffled[self.rows : self.rows + TEST_ROWS]
        return {"train": train, "test": test[test.label.isin(train.label)]}  # A rare class may be missing.


DRAWS = {
    "irony": Draw("irony", 500),
    "counterfactual": Draw("counterfactual", 800),
    "sick": Draw("sick", 1500),
    "banking77": Draw("banking77", 2000),
    "banking77-small": Draw("banking77", 385),
    "banking77-five": Draw("banking77", 385, is_even=True),
    "banking77-ten": Draw("banking77", 770, is_even=True),
}


def measure(name: str, data: Path, splits: int, probes: list[dict[str, str]]) -> dict[str, str]:
    draw, results = DRAWS[name], []
    rows, count = SETS[draw.set_name].read(data)["train"], draw.rows
    options = {"metric": SETS[draw.set_name].metric, "folds": default_folds(count), "quick_members": True}
    skip = [] if probes else [method for method in COMBINERS if method != BEST.name]  # With one member all are alike.
    for seed in range(splits):
        with tempfile.TemporaryDirectory() as folder:
            run = search({"probes": probes}, out=folder, notify=lambda _: None, **draw.parts(rows, seed), **options)
            fitted = fit(run, skip=skip, notify=lambda _: None)
        low, high = fitted.expected_interval
        score = fitted.result.test
        errors = {"cv": fitted.result.cv - score, "expected": fitted.expected - score}
        results.append({"held": low <= score <= high, "half": (high - low) / 2, **errors})
    means = pd.DataFrame(results).mean()
    return {
        "set": name,
        "train rows": f"{count:,}",
        "folds": str(default_folds(count)),
        "held": f"{round(means['held'] * splits)} of {splits}",
        "half width": f"{100 * means['half']:.1f}",
        "cv less test": f"{100 * means['cv']:+.1f}",
        "expected less test": f"{100 * means['expected']:+.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=DRAWS, default=list(DRAWS))
    parser.add_argument("--splits", type=int, default=40)
    parser.add_argument("--probes", nargs="+", default=[], help="Encoders to probe, beside the n-gram model.")
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    flags = parser.parse_args()
    if flags.data is None:
        parser.error("give --data, or set TUNE_ALMEN_OFFICIAL_DATA")
    probes = [{"name": name} for name in flags.probes]
    rows = [measure(name, flags.data, flags.splits, probes) for name in flags.sets]
    print(TextTable("", rows).markdown())


if __name__ == "__main__":
    main()
