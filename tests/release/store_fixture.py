"""Store what a release makes, for `test_stored.py`: `python -m tests.release.store_fixture tests/fixtures/release-REV`.

Run it once, on the released commit. A stored fixture is never made again.
"""

import csv
import json
import os
import random
import re
import signal
import sys
from pathlib import Path

import pandas as pd

from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import predict
from tests.searches import finish, flags, start, wait_for, write_reviews
from tests.tiny_models import tiny_backbone
from tune_almen.search import plan, search

COMMANDS = ("tune_almen.search", "ensemble.fit", "ensemble.predict", "ensemble.export", "reports")
COMMON = {"backbones": ["bert"], "seeds": [1, 2], "max_lengths": [24], "max_concurrent": 1, "cpus_per_trial": 1}
SEARCHES = {
    # Skewed classes, so that the metric is F1 and the ensemble has a threshold. Dev is held out of train.
    "reviews": {"train": "reviews.csv", "test": "reviews-test.csv", "learning_rates": [1e-2, 1], "epochs": 4},
    "quiz": {
        "train": "quiz.csv",
        "test": "quiz-test.csv",
        "learning_rates": [1e-2],
        "template": ["{context} so {option}"],
        "cleaning": ["repeats+lowercase"],
        "frozen_layers": [1],
        "epochs": 4,
    },
    "interrupted": {"train": "reviews.csv", "seeds": [1], "learning_rates": [1e-2], "epochs": 20},
}


def write_quiz(path, rows, seed):
    """Two or three options, of which the right one is "good". The label is the option's own text."""
    draw = random.Random(seed)
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "question", "option_a", "option_b", "option_c", "answer"])
        for row in range(rows):
            options = [f"{word} {draw.choice(['dog', 'cat', 'Film!!'])}" for word in ("good", "bad", "awful")]
            options = options[: 2 + row % 2]
            shuffled = draw.sample(options, len(options))
            writer.writerow([f"q{seed}-{row}", f"question {seed} {row}", *[*shuffled, ""][:3], options[0]])


def add_noise(path):
    """Wrong labels keep the scores below 100, where every method would tie."""
    rows = pd.read_csv(path)
    rows.loc[::11, "label"] = "positive"
    rows.to_csv(path, index=False)


def store():
    tiny_backbone(Path("bert"), hidden_size=16, intermediate_size=16)
    for name, rows, seed in (("reviews.csv", 300, 0), ("reviews-test.csv", 40, 1)):
        add_noise(write_reviews(name, rows, seed, ("positive", "negative", "negative", "negative")))
    write_quiz("quiz.csv", 150, 0)
    write_quiz("quiz-test.csv", 30, 1)
    searches = {name: COMMON | options for name, options in SEARCHES.items()}
    plans = {name: plan(out=name, **options) for name, options in searches.items()}

    for name in ("reviews", "quiz"):
        fitted = fit(search(out=name, **searches[name]), method="mean")
        export(fitted, f"{name}-export")
        predict(fitted, f"{name}-test.csv", out=f"{name}-predictions.csv")
    svm = {split: pd.read_parquet(f"reviews/members/bert-seed1/{split}.parquet") for split in ("dev", "test")}
    for split, rows in svm.items():
        rows.assign(logit_1=rows.logit_1 * 2 - 1).drop(columns="label").to_csv(f"svm-{split}.csv", index=False)
    fit("reviews", members={"svm": ("svm-dev.csv", "svm-test.csv")}, method="mean", out="with-svm")

    process = start(COMMANDS[0], *flags(**searches["interrupted"], out="interrupted", checkpoint_every=0.01))
    wait_for(lambda: list(Path("interrupted").rglob("checkpoint.safetensors")), process)
    process.send_signal(signal.SIGINT)
    finish(process, 130)

    known = {name: sorted(set(re.findall(r"--[a-z-]+", finish(start(name, "--help"))[0]))) for name in COMMANDS}
    for name, content in {"searches": searches, "plans": plans, "flags": known}.items():
        Path(f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")
    for path in [*Path().glob("*/search.log"), *Path().glob("*/.search.lock")]:
        path.unlink()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    store()
