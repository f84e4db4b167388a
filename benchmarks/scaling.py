"""The overhead of one more trial, ours and the peer's, and our cost at ten times the trials and ten times the rows.

Overhead is the growth in wall time from adding trials of one step on two rows, run one at a time.

    python -m benchmarks.scaling
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.commands import SMALL_BACKBONE, comve_flags, timed, timed_search

COMMON = [*comve_flags("a"), "--backbones", SMALL_BACKBONE, "--max-lengths", 100, "--max-concurrent", 1]
ONE_STEP = [*COMMON, "--cpus-per-trial", 1, "--max-train", 2, "--max-eval", 2, "--steps", 1, "--evaluations", 1]


def rates(count: int) -> list[object]:
    return ["--warmup", 0, "--learning-rates", *np.geomspace(1e-5, 1e-4, count)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        few, run = timed_search(scratch / "few", *ONE_STEP, *rates(6))
        peer = [timed("benchmarks.search_peer", run.folder, scratch / "peer.json", "--trials", n) for n in (1, 4)]
        many, _ = timed_search(scratch / "many", *ONE_STEP, *rates(60))
        ours, theirs = (many - few) / 54, (peer[1] - peer[0]) / 3
        print(f"One more trial: ours {ours:.2f} s, the peer's {theirs:.1f} s. Ratio {ours / theirs:.3f}")
        print(f"6 trials of one step: {few:.1f} s. 60 trials: {many:.1f} s", flush=True)
        for rows in (128, 1280):
            words = [*COMMON, *rates(1), "--epochs", 1, "--max-train", rows, "--max-eval", rows // 4]
            seconds, run = timed_search(scratch / f"rows-{rows}", *words)
            print(f"One trial of {rows} train rows: {seconds:.1f} s, {run.trials()[0].seconds:.1f} s of it working")


if __name__ == "__main__":
    main()
