"""Test scores against time: the search with no settings, beside AutoGluon, SetFit, TF-IDF and a frozen probe.

Each contender runs in a process of its own, on the cores that this one may use. Results are added to a file, and
those that it already holds are not run again. With no contender named, it only prints and plots the file.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock

from almen_runtime.wording import counted
from benchmarks.commands import timed
from benchmarks.quality_peers import PEER_KINDS, PEERS
from benchmarks.quality_sets import SETS, QualitySet
from reports.blocks import COLOURS, new_figure
from tune_almen.formatting import TextTable
from tune_almen.kinds import KINDS
from tune_almen.kinds.multi_label import F1_OF_COUNTS, label_counts
from tune_almen.labels.tag_schemes import entities_in_tags
from tune_almen.metrics import METRICS, class_counts
from tune_almen.training.devices import compute_dtype
from tune_almen.tuning.planning.hardware import usable_cpus

RESULTS = Path(__file__).with_name("quality.jsonl")
CONTENDERS = ("ours", "release", *PEERS)
UNTIMED = ("tf-idf", "probe")
"""They take what they take, so they run once."""

Result = dict[str, Any]


def run_ours(data: QualitySet, folder: Path, minutes: float, checkout: Path | None) -> Result:
    words = [word for path in sorted(folder.glob("*.csv")) for word in (f"--{path.stem}", path)]
    words += ["--choices", "option0", "option1"] * (data.kind == "choice")
    run = folder / "run"
    words += ["--metric", data.metric, "--time-budget", f"{minutes}m", "--out", run]
    search = timed("tune_almen.search", *words, checkout=checkout)
    timed("ensemble.fit", run, checkout=checkout)
    shutil.copy(run / "ensemble" / "test_predictions.csv", folder / "predictions.csv")
    record = json.loads((run / "ensemble" / "ensemble.json").read_text())
    weights = record["methods"][record["chosen"]]["weights"]
    return {"search_seconds": round(search), "members": [name for name, weight in weights.items() if weight]}


def run_peer(name: str, python: str, data: QualitySet, folder: Path, minutes: float) -> None:
    script = Path(__file__).with_name("quality_peers.py")
    quiet = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "offline"}
    command = [python, "-P", script, name, folder, data.kind, data.metric, str(60 * minutes)]
    done = subprocess.run(command, env=os.environ | quiet, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{name} ended with status {done.returncode}:\n{done.stderr[-3000:]}")


def test_score(folder: Path, data: QualitySet) -> float:
    """From the two files alone, in the same way for every contender."""
    labels = pd.read_csv(folder / "test.csv", dtype=str)["label"]
    answers = pd.read_csv(folder / "predictions.csv", dtype=str)
    return round(100 * float(_SCORERS.get(data.kind, _of_classes)(answers, labels, data.metric)), 2)


def _of_classes(answers: pd.DataFrame, labels: pd.Series, metric: str) -> Any:
    numbers, classes = pd.factorize(pd.concat([answers["prediction"], labels]), sort=True)
    return METRICS[metric].from_counts(*class_counts(*numbers.reshape(2, len(labels)), len(classes)), 1)


def _of_label_sets(answers: pd.DataFrame, labels: pd.Series, metric: str) -> Any:
    sets = pd.concat([answers["prediction"], labels]).map(lambda cell: "|".join(json.loads(cell))).str.get_dummies()
    sets = sets.drop(columns="", errors="ignore")  # That of the rows with no label.
    return F1_OF_COUNTS[metric](*label_counts(*sets.to_numpy(bool).reshape(2, len(labels), -1)))


def _of_entities(answers: pd.DataFrame, labels: pd.Series, metric: str) -> Any:
    given, true = (
        {(row, each) for row, cell in enumerate(cells) for each in entities_in_tags(json.loads(cell))}
        for cells in (answers["tags"], labels)
    )
    return 2 * len(given & true) / (len(given) + len(true))


_SCORERS = {
    "multi-label": _of_label_sets,
    "regression": lambda answers, labels, metric: (
        answers["prediction"].astype(float).corr(labels.astype(float), metric)
    ),
    "tagging": _of_entities,
}


def measure(contender: str, name: str, minutes: float, flags: argparse.Namespace) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        folder = (flags.keep.absolute() if flags.keep else Path(scratch)) / f"{contender}-{name}-{minutes:g}"
        SETS[name].write(flags.data, folder)
        began, more = time.perf_counter(), {}
        if contender in PEERS:
            run_peer(contender, flags.peer_python, SETS[name], folder, minutes)
        else:
            more = run_ours(SETS[name], folder, minutes, flags.release.absolute() if contender == "release" else None)
        return {"seconds": round(time.perf_counter() - began), "score": test_score(folder, SETS[name]), **more}


def machine() -> str:
    """Results are comparable only on like machines."""
    has_bf16 = compute_dtype("fast", torch.device("cpu")) == torch.bfloat16
    instructions = "bf16" if has_bf16 else torch.backends.cpu.get_cpu_capability()
    return f"{counted(usable_cpus(), 'core')}, {instructions}"


def stored(path: Path) -> list[Result]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def table(results: list[Result]) -> TextTable:
    found = {(each["contender"], each["minutes"], each["set"]): each for each in results}
    rows = []
    for contender, minutes in sorted({key[:2] for key in found}, key=lambda key: (CONTENDERS.index(key[0]), key[1])):
        cells = {name: found.get((contender, minutes, name)) for name in SETS if any(key[2] == name for key in found)}
        shown = {name: f"{each['score']:.1f} ({each['seconds']} s)" if each else "-" for name, each in cells.items()}
        rows.append({"contender": f"{contender}, {minutes:g} min" if minutes else contender, **shown})
    return TextTable("Test scores, and the time of the whole process", rows)


def plot(results: list[Result], path: Path) -> None:
    shown = {name: data for name, data in SETS.items() if any(each["set"] == name for each in results)}
    lines = math.ceil(len(shown) / 3)
    figure = new_figure(10, 3 * lines)
    for axes, (name, data) in zip(figure.subplots(lines, 3).flat, shown.items(), strict=False):
        for contender, colour in zip(CONTENDERS, COLOURS, strict=False):
            own = [each for each in results if (each["contender"], each["set"]) == (contender, name)]
            points = sorted((each["seconds"] / 60, each["score"]) for each in own)
            marker = "s" if contender in UNTIMED else "o-"
            if points:
                axes.plot(*zip(*points, strict=True), marker, color=colour, label=contender)
        axes.set(
            title=name, xlabel="minutes", ylabel=f"test {KINDS[data.kind].metrics[data.metric].title}", xlim=(0, None)
        )
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(CONTENDERS), frameon=False
    )
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=[])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--minutes", nargs="+", type=float, default=[1, 3, 10])
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    parser.add_argument("--peer-python", default=sys.executable, help="The Python of the peers' environment.")
    parser.add_argument("--release", type=Path, help="A checkout of an earlier release, for that contender.")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--keep", type=Path, help="A folder in which to keep the runs.")
    parser.add_argument("--machine", help="Whose results to show. (default: this one's, or the file's last)")
    parser.add_argument("--plot", type=Path, help="A picture to write.")
    flags = parser.parse_args()
    if flags.contenders and flags.data is None:
        parser.error("give --data, or set TUNE_ALMEN_OFFICIAL_DATA")
    if "release" in flags.contenders and flags.release is None:
        parser.error("give --release, with a checkout of it")

    for contender in flags.contenders:
        for minutes in [0] if contender in UNTIMED else flags.minutes:
            for name in (name for name in flags.sets if SETS[name].kind in PEER_KINDS.get(contender, KINDS)):
                key = {"contender": contender, "set": name, "minutes": minutes, "machine": machine()}
                if not any(key.items() <= each.items() for each in stored(flags.results)):
                    line = json.dumps(key | measure(contender, name, minutes, flags))
                    with FileLock(Path(tempfile.gettempdir()) / "quality.lock"), flags.results.open("a") as file:
                        print(line, file=file)
                    print(line, flush=True)
    results = stored(flags.results)
    shown = flags.machine or (machine() if flags.contenders else results[-1]["machine"])
    results = [each for each in results if each["machine"] == shown]
    print(f"On {shown}:\n\n{table(results).markdown()}")
    if flags.plot:
        plot(results, flags.plot)


if __name__ == "__main__":
    main()
