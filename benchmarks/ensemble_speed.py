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

import numpy as np
from scipy.optimize import differential_evolution

from benchmarks.measures import peak_bytes
from tune_almen.data.task import Split, TaskInfo
from tune_almen.store.members import Logits, Member, MemberInfo
from tune_almen.store.writer import RunWriter

TASK = TaskInfo("simulated", "choice", ("0", "1"), "accuracy")
SIZES = ((9, 1_000), (30, 2_500), (30, 5_000), (30, 10_000))
"""Members, and the rows of dev, which test has too."""


def simulate(members: int, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Three backbones about 81, 85 and 88% right. Members share a row's difficulty, and seeds their backbone's."""
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=rows)
    backbone = np.arange(members) % 3
    noise = 0.75 * random.normal(size=(rows, 2)) + 0.5 * random.normal(size=(3, rows, 2))[backbone]
    noise += 0.43 * random.normal(size=(members, rows, 2))
    skills = np.array([1.25, 1.45, 1.65])[backbone, None, None]
    return random.uniform(1, 2, (members, 1, 1)) * (skills * np.eye(2)[labels] + noise), labels


def write_run(folder: Path, logits: np.ndarray, labels: np.ndarray) -> None:
    rows = len(labels) // 2
    ids = [str(row) for row in range(rows)]
    parts = {"dev": slice(rows), "test": slice(rows, None)}
    splits = {name: Split(ids, [(name,)] * rows, [("a", "b")] * rows, labels[part]) for name, part in parts.items()}
    fingerprints = {name: split.fingerprint for name, split in splits.items()}
    RunWriter(folder, {"task": TASK.to_json(), "fingerprints": fingerprints, "finished": True, "space": {}}, splits)
    for index, values in enumerate(logits):
        info = MemberInfo(f"m{index}", "simulated", index, "trial", {}, 1, 0.0, 0.0, TASK, fingerprints)
        member = Member(folder / "members" / info.name, info)
        member.write_info()
        for name, part in parts.items():
            member.write_logits(name, Logits(ids, labels[part], values[part]))


def whole_fit(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float, float]:
    """Seconds, peak megabytes, and the dev accuracy of `de`."""
    with tempfile.TemporaryDirectory() as folder:
        write_run(Path(folder), logits, labels)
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
    return seconds, peak_bytes(usage) / 1e6, record["methods"]["de"]["dev"]


def plain_call(logits: np.ndarray, labels: np.ndarray, seed: int) -> tuple[float, float]:
    """Seconds, and the accuracy reached."""

    def error(weights: np.ndarray) -> float:
        return float((np.tensordot(weights, logits, axes=1).argmax(axis=1) != labels).mean())

    start = time.perf_counter()
    found = differential_evolution(error, [(0, 1)] * len(logits), maxiter=10_000, tol=1e-7, rng=seed)
    return time.perf_counter() - start, 1 - found.fun


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pools", type=int, default=5, help="how many simulated pools the first size is timed on")
    pools = parser.parse_args().pools

    (members, rows), *larger = SIZES
    fits, calls = [], []
    for seed in range(pools):
        logits, labels = simulate(members, 2 * rows, seed)
        fits.append(whole_fit(logits, labels))
        calls.append(plain_call(np.ascontiguousarray(logits[:, :rows]), labels[:rows], seed))
    (fit_seconds, _, fit_scores), (call_seconds, call_scores) = zip(*fits, strict=True), zip(*calls, strict=True)
    print(f"{members} members by {rows:,} rows, over {pools} pools: median seconds (range), mean dev accuracy of de")
    for name, seconds, scores in (("plain call", call_seconds, call_scores), ("whole fit", fit_seconds, fit_scores)):
        print(f"  {name:10}  {median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})  {np.mean(scores):.2%}")
    print(f"  The fit takes {median(fit_seconds) / median(call_seconds):.1f} times one call (target: 10 or less).")

    print("Larger pools (target: under 1,000 MB, and time near linear in the rows)", flush=True)
    for members, rows in larger:
        taken, megabytes, _ = whole_fit(*simulate(members, 2 * rows, 0))
        print(f"  {members} members by {rows:6,} rows: {taken:5.1f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
