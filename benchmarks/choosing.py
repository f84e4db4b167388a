"""Does the expected score hold when dev has also picked each fine-tuned member's rate and checkpoint?

Trials are trained once, and the logits of all their evaluations are kept for a pool of rows that none has seen. The
pool is then cut into dev and new rows again and again. Each time, dev picks the members as a search does, and the
ensemble is fitted as `fit` does, but for speed without `de` and `greedy`, and with one repeat of the folds.
"""

import argparse
import os
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from almen_runtime.readout.tokenization import tokenize
from benchmarks.commands import SMALL_BACKBONE
from benchmarks.quality_sets import SETS
from ensemble.evaluation.claim import History, claim
from ensemble.evaluation.selection import Settings, choose, validate_methods
from ensemble.kinds import objective_of
from ensemble.methods.calibration import Objective
from ensemble.methods.combiners import COMBINERS
from ensemble.methods.sample import Sample
from search_spaces.schema import Data
from tune_almen.data.loading import load_task
from tune_almen.formatting import TextTable
from tune_almen.kinds import kind_of
from tune_almen.metrics import METRICS, log_loss
from tune_almen.store.trials import fitness
from tune_almen.task import Task
from tune_almen.training.recipe import Recipe, evaluation_steps

TRAIN_ROWS, POOL_ROWS = 400, 1500
SEEDS, RATES, EVALUATIONS = (1, 2, 3, 4), (1e-4, 2e-4, 4e-4), 3
STEPS, BATCH_SIZE, FROZEN_LAYERS = 75, 16, 3
DEV_ROWS = (100, 300)
FIT = Settings(tuple(each for name, each in COMBINERS.items() if name not in ("de", "greedy")), repeats=1)


def pooled_task(name: str, data: Path) -> Task:
    """Its dev split is the pool."""
    rows = SETS[name].read(data)["train"].sample(TRAIN_ROWS + POOL_ROWS, random_state=0)
    tables = {"train": rows[:TRAIN_ROWS], "dev": rows[TRAIN_ROWS:]}
    return load_task(None, Data(), tables=tables, checks_leaks=False, notify=lambda _: None)


def trained_logits(task: Task) -> np.ndarray:
    """Seeds by evaluations, of all rates, by rows by classes."""
    from transformers import AutoTokenizer

    from tune_almen.training.finetuner import FineTuner

    tokenizer, head = AutoTokenizer.from_pretrained(SMALL_BACKBONE), kind_of(task.info).head(task.info)
    train, pool = (tokenize(split, task.info, tokenizer).cut(48) for split in (task.train, task.dev))
    logits = []
    for seed, rate in product(SEEDS, RATES):
        settings = {"frozen_layers": FROZEN_LAYERS, "head": "probe", "cooldown": 0.5, "precision": "fast"}
        recipe = Recipe(seed, rate, BATCH_SIZE, STEPS, STEPS // 15, **settings)
        tuner = FineTuner(SMALL_BACKBONE, recipe, train, np.arange(len(train)), head)
        for step in evaluation_steps(STEPS, EVALUATIONS):
            tuner.train(step)
            logits.append(tuner.logits(pool))
    return np.reshape(logits, (len(SEEDS), -1, *logits[0].shape))


def one_split(logits: np.ndarray, labels: np.ndarray, objective: Objective, rows: int, seed: int) -> dict[str, float]:
    """`logits` are members by evaluations by rows by classes."""
    metric, order = objective.metric, np.random.default_rng(seed).permutation(len(labels))
    in_dev, new = order[:rows], order[rows:]
    scores = metric.scores(logits[:, :, in_dev], labels[in_dev], objective.positive)
    picks = fitness(scores, log_loss(logits[:, :, in_dev], labels[in_dev]), metric).argmax(axis=1)
    members = logits[np.arange(len(logits)), picks]
    dev = Sample(members[:, in_dev], labels[in_dev], objective)
    methods = validate_methods(dev, FIT)
    chosen = methods[choose(dev, methods, FIT.seed).method]
    score, found = objective.score(chosen.rule.answers(members[:, new]), labels[new]), {}
    histories = {member: History(metric, tuple(own)) for member, own in enumerate(scores)}
    for name, known in {"cv": {}, "expected": histories}.items():
        claimed = claim(dev, chosen, known, rows / len(new), FIT.seed)
        low, high = claimed.interval
        found |= {f"{name} less new": claimed.score - score, f"{name} held": float(low <= score <= high)}
    return found


def measure(logits: np.ndarray, labels: np.ndarray, objective: Objective, rows: int, splits: int) -> dict[str, str]:
    means = pd.DataFrame([one_split(logits, labels, objective, rows, seed) for seed in range(splits)]).mean()
    show = objective.metric.show_difference
    return {
        "metric": objective.metric.title,
        "members": str(len(logits)),
        "each the best of": str(logits.shape[1]),
        "dev rows": str(rows),
        **{name: f"{mean:.0%}" if name.endswith("held") else show(mean) for name, mean in means.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--set", choices=("irony", "counterfactual", "sick"), default="irony")
    parser.add_argument("--metrics", nargs="+", choices=METRICS, default=["accuracy", "f1"])
    parser.add_argument("--splits", type=int, default=200)
    parser.add_argument("--logits", type=Path, help="A .npy file that keeps the set's logits for the next call.")
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    flags = parser.parse_args()
    if flags.data is None:
        parser.error("give --data, or set TUNE_ALMEN_OFFICIAL_DATA")
    task = pooled_task(flags.set, flags.data)
    logits = np.load(flags.logits) if flags.logits and flags.logits.exists() else trained_logits(task)
    if flags.logits:
        np.save(flags.logits, logits)
    # A member for each seed, and then one that is the best of all the evaluations.
    searches = [logits.astype(float), np.concatenate(logits)[None].astype(float)]
    objectives = [objective_of(replace(task.info, metric=name)) for name in flags.metrics]
    rows = [
        measure(search, task.dev.known_labels, objective, count, flags.splits)
        for objective, search, count in product(objectives, searches, DEV_ROWS)
    ]
    print(TextTable("", rows).markdown())


if __name__ == "__main__":
    main()
