"""The peak memory of `tune-almen predict` or `suggest` on 100,000 rows and on a million.

The model is n-grams on two classes, so that the time goes to reading and writing. --ensemble names another.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measures import peak_bytes

WORDS = "the a film book story was is very too also music game day night new old long short good bad".split()  # noqa: SIM905


def write_rows(path: Path, count: int) -> Path:
    draw = random.Random(count)
    with path.open("w", encoding="utf-8") as file:
        file.write("text,label\n")
        for _ in range(count):
            words = draw.choices(WORDS, k=12)
            file.write(f'"{" ".join(words)}, they say",{"good" in words}\n')
    return path


def run(module: str, *words: object) -> tuple[float, int]:
    """A process's peak counts that of its parent at its start, so this one stays small."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", module, *map(str, words)], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{module} failed")
    return time.perf_counter() - began, peak_bytes(usage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", default=["csv", "parquet"], help="Of the predictions.")
    parser.add_argument("--command", choices=["predict", "suggest"], default="predict")
    parser.add_argument("--ensemble", type=Path)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if (ensemble := flags.ensemble) is None:
            (folder / "space.toml").write_text("probes = []\n[search]\nquick_members = true\n")
            ensemble, train = folder / "run", write_rows(folder / "train.csv", 1000)
            run("tune_almen.search", "--space", folder / "space.toml", "--train", train, "--out", ensemble)
            run("ensemble.fit", ensemble)
        for count in flags.rows:
            source = write_rows(folder / "new.csv", count)
            for suffix in flags.formats:
                took, peak = run(f"ensemble.{flags.command}", ensemble, source, "--out", folder / f"{count}.{suffix}")
                print(f"{count:>10,} rows to {suffix:<8}{peak / 1e6:>6,.0f} MB{took:>7,.0f} s", flush=True)


if __name__ == "__main__":
    main()
