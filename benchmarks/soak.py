"""Stop a search at seeded random moments, again and again, and compare its end with an undisturbed search's.

The stops are `kill -9`, SIGTERM and Ctrl-C. One in four is a `kill -9` at the moment when a member is replaced.
The script also follows a worker's memory over 50 trials.

    python -m benchmarks.soak [--kills 20] [--seed 0]
"""

import argparse
import os
import random
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from tests.searches import finish, flags, marked_processes, outcome, recorded, start, wait_for, workers, write_splits
from tests.tiny_models import tiny_backbone

SEARCH = "tune_almen.search"
STOPS = [(os.kill, signal.SIGKILL), (os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT), (os.killpg, signal.SIGKILL)]


def evaluations(folder: Path) -> int:
    return sum(len(trial.evaluations) for trial in recorded(folder))


def await_moment(folder: Path, process: subprocess.Popen[str], draw: random.Random) -> str:
    if draw.random() < 0.2:
        time.sleep(draw.uniform(1, 10))
        return "during the start"
    before = evaluations(folder)
    wait_for(lambda: process.poll() is not None or evaluations(folder) > before, pause=0.05)
    time.sleep(draw.uniform(0, 0.8))
    return "during training"


def kill_and_resume(scratch: Path, options: dict[str, object], kills: int, seed: int) -> None:
    # A first seed tries these rates in rising order, so that each backbone's member is replaced more than once.
    backbones = [tiny_backbone(scratch / f"bert{n}", initializer_range=0.1 + n / 1000) for n in range(2 + kills // 4)]
    options = options | {"backbones": backbones, "learning_rates": [1e-4, 1e-3, 3e-3, 1e-2, 0.3], "epochs": 6}
    finish(start(SEARCH, *flags(**options, out=scratch / "calm")))
    folder, draw = scratch / "disturbed", random.Random(seed)
    words = flags(**options, out=folder, checkpoint_every=0.1)
    for kill in range(kills):
        mark = uuid.uuid4().hex
        if kill % 4 == 3:
            process = start("tests.dying_search", *words, env={"TEST_MARK": mark, "DIE_AFTER": draw.choice("12")})
            send, number, moment = os.kill, signal.SIGKILL, "while a member was replaced"
            process.wait()
        else:
            process = start(SEARCH, *words, env={"TEST_MARK": mark}, start_new_session=True)
            (send, number), moment = draw.choice(STOPS), await_moment(folder, process, draw)
            with suppress(ProcessLookupError):
                send(process.pid, number)
        stopped = time.monotonic()
        errors = process.communicate(timeout=120)[1]
        if process.returncode not in (130, -number):
            raise SystemExit(f"Stop {kill + 1} ended with status {process.returncode}:\n{errors}")
        wait_for(lambda mark=mark: not marked_processes(mark), seconds=120, pause=0.1)
        print(
            f"{kill + 1}. {number.name} to the {'group' if send is os.killpg else 'driver'} {moment}: status "
            f"{process.returncode}, {evaluations(folder)} evaluations, "
            f"no process left after {time.monotonic() - stopped:.0f} s",
            flush=True,
        )
    finish(start(SEARCH, *words))
    if outcome(folder) != outcome(scratch / "calm"):
        raise SystemExit("The disturbed search ended differently.")
    print(f"After {kills} stops, all {len(recorded(folder))} trials' decisions and all members' logits are the same.")


def worker_memory(scratch: Path, options: dict[str, object], backbone: str) -> None:
    rates = np.geomspace(1e-5, 1e-4, 50).tolist()
    options = options | {"backbones": [backbone], "learning_rates": rates, "steps": 2, "evaluations": 1, "max_eval": 16}
    process, peaks = start(SEARCH, *flags(**options, out=scratch / "memory")), [0] * 6
    while process.poll() is None:
        with suppress(psutil.Error):
            tenth = max(0, len(recorded(scratch / "memory")) - 1) // 10
            peaks[tenth] = max([peaks[tenth], *(worker.memory_info().rss for worker in workers(process))])
        time.sleep(0.1)
    finish(process)
    print("The worker's peak memory in each ten trials:", ", ".join(f"{peak / 1e6:.0f} MB" for peak in peaks[:5]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backbone", default="sentence-transformers/all-MiniLM-L6-v2", help="for the memory check")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        options = {**write_splits(scratch), "max_lengths": [32], "max_concurrent": 1, "cpus_per_trial": 1}
        kill_and_resume(scratch, options, arguments.kills, arguments.seed)
        worker_memory(scratch, options, arguments.backbone)


if __name__ == "__main__":
    main()
