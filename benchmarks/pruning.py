"""What ASHA saves and loses against `--scheduler none`: the paper's grids and 10 epochs, on a subset of ComVE A.

Flags that this command does not know go to both searches.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.commands import SMALL_BACKBONE, comve_flags, timed_search


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbones", nargs="+", default=[SMALL_BACKBONE])
    parser.add_argument("--seeds", nargs="+", default=[1, 2])
    parser.add_argument("--max-train", default=128)
    parser.add_argument("--max-eval", default=400)
    flags, others = parser.parse_known_args()
    words = [*comve_flags("a"), "--backbones", *flags.backbones, "--seeds", *flags.seeds, "--evals-per-epoch", 1]
    words += ["--max-train", flags.max_train, "--max-eval", flags.max_eval, "--no-weights", *others]
    steps, scores = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for scheduler in ("asha", "none"):
            seconds, run = timed_search(Path(folder) / scheduler, *words, "--scheduler", scheduler)
            steps[scheduler] = sum(trial.step for trial in run.trials())
            scores[scheduler] = [100 * member.info.dev_score for member in run.members()]
            listed = ", ".join(f"{score:.1f}" for score in scores[scheduler])
            print(
                f"{scheduler}: {len(run.trials())} trials, {steps[scheduler]} steps, {seconds:.0f} s; dev {listed}",
                flush=True,
            )
    lost = statistics.fmean(scores["none"]) - statistics.fmean(scores["asha"])
    print(f"ASHA took {steps['asha'] / steps['none']:.0%} of the steps, and lost {lost:.2f} points of dev score")


if __name__ == "__main__":
    main()
