"""Does the chosen method hold up on rows that it has not seen?

Each pool's dev and test rows are thrown together and split again at random, with dev keeping its size. Every method
is fitted and one is chosen on the new dev rows, as `ensemble.fit` does, and all are scored on the rest.

    python -m benchmarks.ensemble_quality --pool a=RUN[,RUN] --weak a=RUN[,RUN] --pool b=RUN ...
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from almen_runtime.command import exit_status, say
from almen_runtime.errors import InputError
from ensemble.evaluation.selection import Settings, choose, validate_methods
from ensemble.kinds import objective_of
from ensemble.members.external_files import ExternalFiles
from ensemble.members.gathering import gather
from ensemble.methods.combiners import BEST, COMBINERS
from ensemble.methods.sample import Sample
from tune_almen.formatting import TextTable
from tune_almen.store.run import Run

NAMES = [*COMBINERS, "chosen"]
MARGIN = 0.3


def read_pool(folders: list[str]) -> tuple[Sample, int]:
    """All labelled rows of some runs' members, and the size of dev."""
    pool = gather([Run.open(folder) for folder in folders], ExternalFiles(), None, None, say)
    if pool.test is None or pool.test.labels is None or pool.dev.labels is None:
        raise InputError(f"{folders[0]} has no labelled test logits. Name finished runs with test labels.")
    objective = objective_of(pool.task)
    if not objective.metric.higher_is_better:
        raise InputError(f"{folders[0]} is scored by a loss, and the targets are in points. Name other runs.")
    logits = np.concatenate([pool.dev.values, pool.test.values], axis=1)
    return Sample(logits, np.concatenate([pool.dev.labels, pool.test.labels]), objective), len(pool.dev.ids)


def one_split(rows: Sample, dev_rows: int, seed: int) -> tuple[np.ndarray, str]:
    """The dev, cross-validated and held-out points of each of `NAMES`, and the method chosen."""
    order = np.random.default_rng(seed).permutation(len(rows.labels))
    dev, rest = rows.rows(order[:dev_rows]), rows.rows(order[dev_rows:])
    settings = Settings()
    methods = validate_methods(dev, settings)
    chosen = choose(dev, methods, settings.seed).method
    points = []
    for each in [*methods.values(), methods[chosen]]:
        seen, unseen = (rows.objective.score(each.rule.answers(part.logits), part.labels) for part in (dev, rest))
        points.append([seen, each.score, unseen])
    return 100 * np.array(points), chosen


def report(name: str, points: np.ndarray, choices: tuple[str, ...]) -> dict[str, float]:
    """Print a pool's table, and return each method's mean held-out score."""
    dev, cv, held_out = points.mean(axis=0).T
    rows = [
        {
            "method": method,
            "held out": f"{held_out[index]:.2f}",
            "dev less held out": f"{dev[index] - held_out[index]:+.2f}",
            "cv less held out": f"{cv[index] - held_out[index]:+.2f}",
            "times chosen": str(choices.count(method)) if method in COMBINERS else "",
        }
        for index, method in enumerate(NAMES)
    ]
    print(TextTable(name, rows).text())
    best = int(held_out[:-1].argmax())
    gaps = points[:, -1, 2] - points[:, best, 2]
    print(
        f"  Chosen less the best fixed method ({NAMES[best]}): {gaps.mean():+.2f}, standard error "
        f"{gaps.std(ddof=1) / np.sqrt(len(gaps)):.2f}. {_verdict(gaps.mean() >= -MARGIN)} (-{MARGIN} or more)\n",
        flush=True,
    )
    return dict(zip(NAMES, held_out.tolist(), strict=True))


def _verdict(is_met: bool) -> str:
    return "Target met" if is_met else "Target MISSED"


def _named_runs(flag: str) -> tuple[str, list[str]]:
    name, _, folders = flag.partition("=")
    if not name or not folders:
        raise argparse.ArgumentTypeError("write NAME=RUN[,RUN]")
    return name, folders.split(",")


def measure(flags: argparse.Namespace) -> None:
    if flags.splits < 2:
        raise InputError("--splits must be 2 or more.")
    folders = dict(flags.pool)
    for name, weak in flags.weak:
        if name not in folders:
            raise InputError(f"--weak {name} has no --pool of that name.")
        folders[f"{name} with weak members"] = folders[name] + weak
    pools = {name: read_pool(folders[name]) for name in sorted(folders)}
    means = []
    with ProcessPoolExecutor(flags.jobs) as workers:
        for name, (rows, dev_rows) in pools.items():
            points, choices = zip(*workers.map(partial(one_split, rows, dev_rows), range(flags.splits)), strict=True)
            alone = 100 * rows.objective.metric.scores(rows.logits, rows.labels, rows.objective.positive)
            title = (
                f"{name}: {rows.members} members with {rows.objective.metric.title} {alone.min():.1f} to "
                f"{alone.max():.1f}; {flags.splits} splits into {dev_rows:,} and {len(rows.labels) - dev_rows:,} rows"
            )
            means.append(report(title, np.array(points), choices))
    overall = {name: np.mean([pool[name] for pool in means]) for name in NAMES}
    print("Held out, averaged over the pools: " + ", ".join(f"{name} {score:.2f}" for name, score in overall.items()))
    print(f"{_verdict(overall['chosen'] >= max(overall['de'], overall[BEST.name]))} (chosen at least de and best)")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    runs = {"action": "append", "type": _named_runs, "metavar": "NAME=RUN[,RUN]"}
    parser.add_argument("--pool", required=True, help="finished runs on the same data", **runs)
    parser.add_argument("--weak", default=[], help="runs of weak members, which make a second pool with NAME", **runs)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=1, help="processes; set OMP_NUM_THREADS=1 with more than one")
    return exit_status(partial(measure, parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
