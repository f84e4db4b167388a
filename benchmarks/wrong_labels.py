"""How many of 100 flipped labels in Banking77's train split stand among the 100 most doubted.

For each seed, a search with five folds fits n-grams and a probe on MiniLM to the spoilt labels.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.commands import SMALL_BACKBONE
from benchmarks.quality_sets import SETS


def out_of_fold(rows):
    from ensemble.fit import fit
    from tune_almen.search import search
    from tune_almen.store.ensembles import EnsembleFolder

    with tempfile.TemporaryDirectory() as folder:
        space = {"probes": [{"name": SMALL_BACKBONE}], "search": {"quick_members": True}}
        run = search(space, train=rows, folds=5, out=Path(folder, "run"), notify=lambda _: None)
        fitted = fit(run, skip=["de", "greedy"], repeats=1, notify=lambda _: None)
        answered = EnsembleFolder(fitted.folder).answered("dev")
    return fitted.task, answered.methods[fitted.chosen], answered.probabilities, answered.labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    flags = parser.parse_args()

    from ensemble.scoring.suspects import ranked_suspects

    clean = SETS["banking77"].read(flags.data)["train"]
    names, right = np.unique(clean["label"], return_inverse=True)
    for seed in flags.seeds:
        random, spoilt = np.random.default_rng(seed), right.copy()
        flipped = random.choice(len(clean), len(clean) // 100, replace=False)
        spoilt[flipped] = (right[flipped] + random.integers(1, len(names), len(flipped))) % len(names)
        task, predictions, probabilities, labels = out_of_fold(clean.assign(label=names[spoilt]))
        ours = ranked_suspects(task, predictions, probabilities, labels)[0]
        plain = np.argsort(probabilities[np.arange(len(labels)), labels])
        ours, plain = (np.isin(order[: len(flipped)], flipped).sum() for order in (ours, plain))
        print(
            f"seed {seed}: ours {ours}, a plain sort by the label's probability {plain}, of {len(flipped)}", flush=True
        )


if __name__ == "__main__":
    main()
