"""What fitting a threshold on few dev rows gains or loses on new rows, with and without shrinking it.

The logits are those of an n-gram model, or for `fine-tuned` the mean of the counterfactual members in
benchmarks/results. Their rows are cut into dev and new rows again and again.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.papers import RESULTS, SPLITS
from benchmarks.quality_sets import SETS
from ensemble.kinds import objective_of
from ensemble.methods.sample import Sample
from search_spaces.schema import Data
from tune_almen.data.loading import load_task
from tune_almen.formatting import TextTable
from tune_almen.search import search

SIZES = {"irony": (800, 2000), "counterfactual": (1500, 4000), "goemotions": (2000, 4000), "wnut17": (800, 2000)}
"""The rows that the n-gram model learns from, and those that it answers."""
FINE_TUNED = "fine-tuned"


def ngram_pool(name: str, data: Path) -> Sample:
    count = SIZES[name][0]
    rows = SETS[name].read(data)["train"].sample(sum(SIZES[name]), random_state=0)
    options = {"train": rows[:count], "test": rows[count:], "metric": SETS[name].metric, "folds": 1}
    with tempfile.TemporaryDirectory() as folder:
        run = search({"probes": []}, out=folder, quick_members=True, notify=lambda _: None, **options)
        logits = run.all_members()[0].logits("test")
        return Sample(logits.values[None].astype(float), logits.labels, objective_of(run.task))


def fine_tuned_pool(data: Path) -> Sample:
    task = load_task("counterfactual", Data(folder=str(data / "counterfactual")), notify=lambda _: None)
    members = [
        pd.concat([pd.read_csv(file.with_suffix(f".{split}.csv"), index_col="id") for split in SPLITS])
        for file in sorted((RESULTS / "counterfactual").glob("*.json"))
    ]
    labels = np.concatenate([task.splits[split].known_labels for split in SPLITS])
    return Sample(np.mean(members, axis=0)[None], labels, objective_of(task.info))


def measure(pool: Sample, dev_rows: int, splits: int) -> dict[str, str]:
    (logits,), objective = pool.logits, pool.objective
    rows, scores = objective.rows_of_lines(logits), []
    for seed in range(splits):
        in_dev = np.isin(rows, np.random.default_rng(seed).permutation(rows.max() + 1)[:dev_rows])
        calibrations = {
            "none": objective.calibration(),
            "fitted": replace(objective, shrinks=False).calibrate(logits[in_dev], pool.labels[in_dev]),
            "shrunk": objective.calibrate(logits[in_dev], pool.labels[in_dev]),
        }
        answers = {name: each.answers(logits[~in_dev]) for name, each in calibrations.items()}
        scores.append({name: objective.score(each, pool.labels[~in_dev]) for name, each in answers.items()})
    return {"dev rows": str(dev_rows), **pd.DataFrame(scores).mean().map(objective.metric.show)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=[FINE_TUNED, *SIZES], default=[FINE_TUNED, *SIZES])
    parser.add_argument("--dev-rows", nargs="+", type=int, default=[100, 300])
    parser.add_argument("--splits", type=int, default=100)
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    flags = parser.parse_args()
    if flags.data is None:
        parser.error("give --data, or set TUNE_ALMEN_OFFICIAL_DATA")
    rows = []
    for name in flags.sets:
        pool = fine_tuned_pool(flags.data) if name == FINE_TUNED else ngram_pool(name, flags.data)
        rows += [{"set": name, **measure(pool, count, flags.splits)} for count in flags.dev_rows]
    print(TextTable("", rows).markdown())


if __name__ == "__main__":
    main()
