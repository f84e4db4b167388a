"""How busy the driver keeps many workers, and how its time grows with the trials.

It is a real search on a real Ray, whose workers sleep in place of training. Like real ones they report every two
seconds, and wait for the driver's answer. The share of busy time is taken from when all workers are up until
the last trial has.

    python -m benchmarks.driver
    python -m benchmarks.driver --workers 4 --step-seconds 0 --trials 250 1000 4000
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np


def measure(scratch: Path, backbone: str, trials: int, flags: argparse.Namespace) -> str:
    from ray import tune

    from benchmarks.stand_in import stand_in
    from tests.searches import write_reviews
    from tune_almen.search import search
    from tune_almen.tuning.planning.hardware import Machine

    class Clock(tune.Callback):
        def __init__(self) -> None:
            self.starts: list[tuple[float, float]] = []
            self.workers: set[str] = set()

        def on_trial_start(self, trial: tune.experiment.Trial, **_: object) -> None:
            self.starts.append((time.time(), time.process_time()))
            self.workers.add(str(trial.temporary_state.ray_actor))

    log, clock = scratch / f"{trials}.log", Clock()
    machine = Machine(flags.workers, 0, 2**40)
    with (
        mock.patch(
            "tune_almen.tuning.execution.tune_loop.Worker", stand_in(flags.step_seconds, str(log), flags.workers)
        ),
        mock.patch("tune_almen.tuning.execution.private_ray.this_machine", lambda: machine),
    ):
        began = time.time()
        run = search(
            train=write_reviews(scratch / "train.csv", 100),
            backbones=[backbone],
            seeds=list(range(flags.groups)),
            learning_rates=np.geomspace(1e-6, 1e-3, trials // flags.groups).tolist(),
            steps=flags.steps,
            evaluations=flags.steps // 2,
            scheduler=flags.scheduler,
            max_concurrent=flags.workers,
            cpus_per_trial=1,
            no_weights=True,
            out=scratch / f"run-{trials}",
            callbacks=[clock],
            notify=lambda _: None,
        )
    whole, sleeps = time.time() - began, np.loadtxt(log)[:, :2]
    starts = np.array(clock.starts)
    first, last = sleeps[:, 0].min(), starts[-1, 0]
    steady = starts[starts[:, 0] >= first]
    busy = np.diff(sleeps.clip(first, last)).sum() / (flags.workers * (last - first))
    quarters = [1000 * (part[-1, 1] - part[0, 1]) / (len(part) - 1) for part in np.array_split(steady, 4)]
    return (
        f"{len(run.trials())} trials and {len(sleeps)} reports on {len(clock.workers)} workers, in {whole:.0f} s, "
        f"{first - began:.0f} s of it to start the workers. Busy {busy:.1%} of the next {last - first:.0f} s.\n"
        f"  The driver's CPU time: {steady[-1, 1] - steady[0, 1]:.1f} s, or for each trial, by quarter: "
        f"{', '.join(f'{each:.0f}' for each in quarters)} ms. "
        f"Its peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--trials", type=int, nargs="+", default=[1000])
    parser.add_argument("--groups", type=int, default=10)
    parser.add_argument("--steps", type=int, default=10, help="Of a trial. Every second one has an evaluation.")
    parser.add_argument("--step-seconds", type=float, default=2.0)
    parser.add_argument("--scheduler", choices=["none", "asha"], default="none")
    flags = parser.parse_args()
    from tests.tiny_models import tiny_backbone

    with tempfile.TemporaryDirectory() as folder:
        backbone = str(tiny_backbone(Path(folder) / "bert"))
        for trials in flags.trials:
            print(measure(Path(folder), backbone, trials, flags), flush=True)


if __name__ == "__main__":
    main()
