"""Tickets whose priority depends on their text, plan and amount: the search with `--features auto`, beside its peers.

The texts are Banking77's, from the folder that TUNE_ALMEN_OFFICIAL_DATA names. The other columns are drawn at random,
and the priority follows from them and from the text's intent, which no contender sees.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import official_folder, timed
from benchmarks.side_columns_peers import BASELINES, PEERS
from tune_almen.formatting import TextTable
from tune_almen.metrics import METRICS, class_counts

URGENT = re.compile("lost|stolen|compromised|not_recognised|swallowed|twice|blocked|declined|failed|not_working|wrong")
"""The intents that are."""
LARGE_AMOUNT = 250


def tickets(messages: pd.DataFrame, rows: int, random: np.random.Generator) -> pd.DataFrame:
    """An urgent intent, the top plan and a large amount each give a point. Channel and region mean nothing."""
    messages = messages.sample(rows, random_state=random)
    plans = random.choice(["free", "pro", "enterprise"], rows, p=[0.5, 0.3, 0.2])
    amounts = random.lognormal(5, 1.2, rows).round(2)
    is_urgent = messages["category"].str.contains(URGENT).to_numpy()
    points = is_urgent.astype(int) + (plans == "enterprise") + (amounts > LARGE_AMOUNT)
    return pd.DataFrame(
        {
            "id": [f"T-{number}" for number in random.choice(10**8, rows, replace=False)],
            "text": messages["text"].to_numpy(),
            "plan": plans,
            "amount": amounts,
            "channel": random.choice(["email", "chat", "phone"], rows),
            "region": random.choice(["north", "south", "east", "west"], rows),
            "label": np.array(["low", "normal", "high", "high"])[points],
        }
    )


def write_tickets(banking: Path, folder: Path, rows: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    for name, count in {"train": rows, "test": 2000}.items():
        tickets(pd.read_csv(banking / f"{name}.csv"), count, random).to_csv(folder / f"{name}.csv", index=False)


def run_ours(folder: Path, minutes: float) -> None:
    """It sees the test rows only after the fit, as its peers do."""
    run, flags = folder / "run", ("--features", "auto", "--metric", "macro-f1", "--time-budget", f"{minutes}m")
    timed("tune_almen.search", "--train", folder / "train.csv", *flags, "--out", run)
    timed("ensemble.fit", run)
    timed("ensemble.predict", run, folder / "test.csv", "--out", folder / "predictions.csv")


def run_peer(name: str, python: str, folder: Path, minutes: float) -> None:
    quiet = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "offline"}
    quiet["AWS_EC2_METADATA_DISABLED"] = "true"  # AutoGluon brings an S3 client.
    command = [python, "-P", Path(__file__).with_name("side_columns_peers.py"), name, folder, str(60 * minutes)]
    done = subprocess.run(command, env=os.environ | quiet, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{name} ended with status {done.returncode}:\n{done.stderr[-3000:]}")


def macro_f1(folder: Path) -> float:
    """From the two files alone, in the same way for every contender."""
    answers, labels = pd.read_csv(folder / "predictions.csv")["prediction"], pd.read_csv(folder / "test.csv")["label"]
    numbers, classes = pd.factorize(pd.concat([answers, labels]))
    return float(METRICS["macro-f1"].from_counts(*class_counts(*numbers.reshape(2, len(labels)), len(classes)), 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--contenders", nargs="+", choices=["ours", *PEERS], default=[*BASELINES, "ours"])
    add("--minutes", type=float, default=3, help="The time budget of those that take one.")
    add("--rows", type=int, default=3000, help="Of train. Test has 2,000.")
    add("--seed", type=int, default=0)
    add("--peer-python", default=sys.executable, help="The Python of an environment that has AutoGluon.")
    add("--keep", type=Path, metavar="DIR", help="A new folder in which to leave the tickets and the run.")
    flags = parser.parse_args()
    if (banking := official_folder("banking77")) is None:
        raise SystemExit("Set TUNE_ALMEN_OFFICIAL_DATA to a folder that holds banking77/train.csv and test.csv.")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = (flags.keep or Path(scratch, "tickets")).absolute()
        folder.mkdir(parents=True)
        write_tickets(Path(banking), folder, flags.rows, flags.seed)
        for name in flags.contenders:
            (folder / "predictions.csv").unlink(missing_ok=True)
            began = time.monotonic()
            if name == "ours":
                run_ours(folder, flags.minutes)
            else:
                run_peer(name, sys.executable if name in BASELINES else flags.peer_python, folder, flags.minutes)
            seconds = time.monotonic() - began
            rows.append({"contender": name, "macro F1": f"{100 * macro_f1(folder):.1f}", "seconds": f"{seconds:.0f}"})
    print(TextTable(f"Tickets: {flags.rows:,} train rows", rows).markdown())


if __name__ == "__main__":
    main()
