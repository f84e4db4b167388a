"""The time and memory of a whole `python -m ensemble.fit`, against one plain SciPy call at ALMEn's settings.

The members are simulated, with errors as correlated as real ones. The command runs in a process of its own, so its
time includes Python's start, the imports, reading, cross-validation, intervals and writing. SciPy's is the call alone.

    python -m benchmarks.ensemble_speed
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.optimize import differential_evolution

from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from benchmarks.measures import peak_bytes
from tune_almen.store.members import Logits, Member, MemberInfo
from tune_almen.store.writer import RunWriter

TASK = TaskInfo("simulated", "choice", ("0", "1"), "accuracy")
SIZES = ((9, 1_000), (30, 2_500), (30, 5_000), (30, 10_000))
"""Members, and the rows of dev, which test has too."""
MANY_CLASSES = ((8, 1_000, 3_000, 77), (5, 5_000, 5_000, 150))
"""Members, dev rows, test rows and classes."""


def simulate(members: int, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Three backbones about 81, 85 and 88% right. Members share a row's difficulty, and seeds their backbone's."""
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=rows)
    backbone = np.arange(members) % 3
    noise = 0.75 * random.normal(size=(rows, 2)) + 0.5 * random.normal(size=(3, rows, 2))[backbone]
    noise += 0.43 * random.normal(size=(members, rows, 2))
    skills = np.array([1.25, 1.45, 1.65])[backbone, None, None]
    return random.uniform(1, 2, (members, 1, 1)) * (skills * np.eye(2)[labels] + noise), labels


def simulate_classes(members: int, rows: int, classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """As `simulate`, for classes that come in families of five, within which most mistakes fall."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    backbone, family = np.arange(members) % 3, np.arange(classes) // 5
    noise = 0.75 * random.normal(size=(rows, classes)) + 0.5 * random.normal(size=(3, rows, classes))[backbone]
    noise += 0.43 * random.normal(size=(members, rows, classes))
    signal = np.eye(classes)[labels] + 0.7 * (family == family[labels, None])
    skills = np.array([1.9, 2.1, 2.3])[backbone, None, None]
    return random.uniform(1, 2, (members, 1, 1)) * (skills * signal + noise), labels


def write_run(folder: Path, logits: np.ndarray, labels: np.ndarray, dev_rows: int, task: TaskInfo) -> None:
    parts = {"dev": slice(dev_rows), "test": slice(dev_rows, None)}
    splits = {}
    for name, part in parts.items():
        rows = len(labels[part])
        options = [("a", "b")] * rows if task.kind == "choice" else None
        splits[name] = Split([str(row) for row in range(rows)], [(name,)] * rows, options, labels[part])
    fingerprints = {name: split.fingerprint for name, split in splits.items()}
    RunWriter(folder, {"task": task.to_json(), "fingerprints": fingerprints, "finished": True, "space": {}}, splits)
    for index, values in enumerate(logits):
        info = MemberInfo(f"m{index}", "simulated", index, "trial", {}, 1, 0.0, 0.0, task, fingerprints)
        member = Member(folder / "members" / info.name, info)
        member.write_info()
        for name, part in parts.items():
            member.write_logits(name, Logits(splits[name].ids, labels[part], values[part]))


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    de_on_dev: float


def whole_fit(logits: np.ndarray, labels: np.ndarray, dev_rows: int, task: TaskInfo = TASK) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        write_run(Path(folder), logits, labels, dev_rows, task)
        start = time.perf_counter()
        command = [sys.executable, "-m", "ensemble.fit", folder, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            assert process.stdout is not None
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(output)
    record, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
    return Measured(seconds, usage.ru_utime + usage.ru_stime, peak_bytes(usage) / 1e6, record["methods"]["de"]["dev"])


def plain_call(logits: np.ndarray, labels: np.ndarray, seed: int) -> tuple[float, float]:
    """Seconds, and the accuracy reached."""

    def error(weights: np.ndarray) -> float:
        return float((np.tensordot(weights, logits, axes=1).argmax(axis=1) != labels).mean())

    start = time.perf_counter()
    found = differential_evolution(error, [(0, 1)] * len(logits), maxiter=10_000, tol=1e-7, rng=seed)
    return time.perf_counter() - start, 1 - found.fun


def two_classes(pools: int) -> None:
    (members, rows), *larger = SIZES
    fits, calls = [], []
    for seed in range(pools):
        logits, labels = simulate(members, 2 * rows, seed)
        fits.append(whole_fit(logits, labels, rows))
        calls.append(plain_call(np.ascontiguousarray(logits[:, :rows]), labels[:rows], seed))
    (fit_seconds, _, _, fit_scores), (call_seconds, call_scores) = zip(*fits, strict=True), zip(*calls, strict=True)
    print(f"{members} members by {rows:,} rows, over {pools} pools: median seconds (range), mean dev accuracy of de")
    for name, seconds, scores in (("plain call", call_seconds, call_scores), ("whole fit", fit_seconds, fit_scores)):
        print(f"  {name:10}  {median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})  {np.mean(scores):.2%}")
    print(f"  The fit takes {median(fit_seconds) / median(call_seconds):.1f} times one call (target: 10 or less).")

    print("Larger pools (target: under 1,000 MB, and time near linear in the rows)", flush=True)
    for members, rows in larger:
        taken, _, megabytes, _ = whole_fit(*simulate(members, 2 * rows, 0), rows)
        print(f"  {members} members by {rows:6,} rows: {taken:5.1f} s, {megabytes:.0f} MB", flush=True)


def many_classes() -> None:
    print("Many classes (target: 15 s or less on one core)", flush=True)
    for members, dev_rows, test_rows, classes in MANY_CLASSES:
        logits, labels = simulate_classes(members, dev_rows + test_rows, classes, 0)
        for metric in ("accuracy", "macro-f1"):
            task = TaskInfo("simulated", "classification", tuple(map(str, range(classes))), metric)
            fit = whole_fit(logits, labels, dev_rows, task)
            print(
                f"  {members} members by {dev_rows:,} rows by {classes} classes, {metric} {fit.de_on_dev:.1%}: "
                f"{fit.seconds:.1f} s ({fit.cpu_seconds:.1f} s of CPU), {fit.megabytes:.0f} MB",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pools", type=int, default=5, help="how many simulated pools the first size is timed on")
    parser.add_argument("--only-many-classes", action="store_true", help="leave out the pools with two classes")
    flags = parser.parse_args()
    if not flags.only_many_classes:
        two_classes(flags.pools)
    many_classes()


if __name__ == "__main__":
    main()
