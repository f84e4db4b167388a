"""Time training steps and scoring against transformers.Trainer.

Methods get the same batches and take turns, each in its own process. Only trainer-by-length has other batches,
as that is its point. Speeds are real tokens a second. trainer-padded costs the same for every batch, so it runs one
turn and is extrapolated. The official data is read from TUNE_ALMEN_OFFICIAL_DATA, or else downloaded.
"""

import argparse
import json
import multiprocessing
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks import step_workloads as workloads
from benchmarks.peer import scoring_rows
from benchmarks.step_methods import HAS_TRAINER, METHODS, PRECISION, Job, Method, run_job
from benchmarks.step_workloads import Workload
from tune_almen.training.gpus import best_device
from tune_almen.training.speed import matrix_speed

PEER = "trainer"
COLUMNS = (
    *("Model", "Task", "Method"),
    *("Training, tokens/s", "Ratio", "Useful FLOP/s"),
    *("Scoring, tokens/s", "Ratio", "Useful FLOP/s"),
    *("Peak memory, MiB", "Ratio"),
    "Warm-up, s",
)


@dataclass(frozen=True)
class Speed:
    tokens_per_second: float
    flops_per_second: float


@dataclass(frozen=True)
class Result:
    model: str
    task: str
    method: str
    training: Speed
    scoring: Speed
    peak_bytes: int
    warm_up_seconds: float
    """On a GPU, of the timed batches' first pass, in which graphs are recorded."""


def passes(device: str) -> int:
    return 1 if device == "cpu" else 2


def plan(work: Workload, method: Method, flags: argparse.Namespace) -> Job:
    batches = workloads.typical_batches(work, flags.steps, by_length=method.by_length)
    training = [batches[turn :: flags.turns] for turn in range(flags.turns)]
    dev = np.random.default_rng(0).permutation(len(work.dev))[: flags.eval_rows]
    if method.by_length:
        dev = dev[np.argsort(workloads.row_widths(work.dev)[dev], kind="stable")]
    # Two batches or more in a turn, to spread what a call costs the peer.
    scoring = np.array_split(dev, min(flags.turns, max(1, len(dev) // (2 * scoring_rows(flags.device)))))
    if method.pad_to_max:
        training, scoring = training[:1], [dev[: work.batch_size * len(training[0])]]
    # A GPU pays once for each new shape.
    warm_up = batches if flags.device != "cpu" else batches[len(batches) // 2][None]
    return Job(work, method, flags.device, [warm_up, *training], scoring * passes(flags.device))


def race(work: Workload, flags: argparse.Namespace) -> list[Result]:
    jobs = {name: plan(work, METHODS[name], flags) for name in flags.methods}
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.step_methods", *(["transformers.trainer"] if HAS_TRAINER else [])])
    pipes, processes = {}, []
    for name, job in jobs.items():
        pipes[name], theirs = context.Pipe()
        processes.append(context.Process(target=run_job, args=(job, theirs), daemon=True))
        processes[-1].start()
        theirs.close()
    for pipe in pipes.values():
        pipe.recv()

    def take_turns(counts: dict[str, int]) -> dict[str, list[float]]:
        reports: dict[str, list[float]] = {name: [] for name in counts}
        for turn in range(max(counts.values())):
            for name in [name for name in counts if turn < counts[name]][:: -1 if turn % 2 else 1]:
                pipes[name].send(None)
                reports[name].append(pipes[name].recv())
        return reports

    training = take_turns({name: len(job.training) for name, job in jobs.items()})
    scoring = take_turns({name: len(job.scoring) for name, job in jobs.items()})
    peaks = take_turns(dict.fromkeys(jobs, 1))
    for process in processes:
        process.join()
    results = []
    for name, job in jobs.items():
        timed = plan(work, Method(), flags) if job.method.pad_to_max else job
        train, dev = work.train.take(_rows(timed.training[1:])), work.dev.take(_rows(timed.scoring))
        train_seconds = sum(training[name][1:]) * len(train) / len(_rows(job.training[1:]))
        last_pass = slice(-len(job.scoring) // passes(flags.device), None)
        dev_seconds = sum(scoring[name][last_pass]) * len(dev) / len(_rows(job.scoring[last_pass]))
        # The backward pass is twice the forward pass.
        trained = Speed(len(train.token_ids) / train_seconds, 3 * work.flops(train) / train_seconds)
        scored = Speed(len(dev.token_ids) / dev_seconds, work.flops(dev) / dev_seconds)
        results.append(Result(work.model, work.task, name, trained, scored, int(peaks[name][0]), training[name][0]))
    return results


def _rows(turns: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(turns).ravel()


def table_row(result: Result, peer: Result, rate: float) -> str:
    cells = [result.model, result.task, result.method]
    for own, theirs in ((result.training, peer.training), (result.scoring, peer.scoring)):
        ratio = own.tokens_per_second / theirs.tokens_per_second
        cells += [f"{own.tokens_per_second:,.0f}", f"{ratio:.2f}", f"{own.flops_per_second / rate:.0%}"]
    cells += [f"{result.peak_bytes / 2**20:,.0f}", f"{result.peak_bytes / peer.peak_bytes:.2f}"]
    return f"| {' | '.join(cells)} | {result.warm_up_seconds:.1f} |"


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steps", description=__doc__)
    parser.add_argument("--random", action="store_true", help="random models of the paper's sizes, synthetic lengths")
    parser.add_argument("--layers", type=int, default=24, help="the depth of the random models")
    parser.add_argument(
        "--models", nargs="+", help=f"{', '.join(workloads.BACKBONES)}; with --random: {', '.join(workloads.PAPER)}"
    )
    parser.add_argument("--tasks", nargs="+", choices=workloads.TASKS, default=list(workloads.TASKS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS)[:4])
    parser.add_argument("--device", choices=["cpu", "cuda"], default=best_device())
    parser.add_argument("--steps", type=int, help="timed steps (default: 4 on a CPU, 40 on a GPU)")
    parser.add_argument("--turns", type=int, default=4, help="the turns that the steps are shared over")
    parser.add_argument("--eval-rows", type=int, help="dev rows to score (default: 128 on a CPU, 1000 on a GPU)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    flags = parser.parse_args()
    known = list(workloads.PAPER if flags.random else workloads.BACKBONES)
    flags.models = flags.models or known
    if set(flags.models) - set(known):
        parser.error(f"--models takes {', '.join(known)}")
    if not flags.random and not HAS_TRAINER:
        parser.error("Trainer needs accelerate: pip install -e '.[bench]'")
    flags.methods = list(dict.fromkeys([*flags.methods, PEER]))
    flags.steps = flags.steps or (4 if flags.device == "cpu" else 40)
    flags.eval_rows = flags.eval_rows or (128 if flags.device == "cpu" else 1000)
    if min(flags.steps, flags.turns, flags.eval_rows, flags.layers) < 1:
        parser.error("--steps, --turns, --eval-rows and --layers must be 1 or more")
    flags.turns = min(flags.turns, flags.steps)
    return flags


def main() -> None:
    flags = parse_flags()
    transformers.logging.disable_progress_bar()
    rate = matrix_speed(flags.device, PRECISION, products=20, widening=2)
    hardware = f"{torch.get_num_threads()} CPU threads" if flags.device == "cpu" else torch.cuda.get_device_name()
    print(f"{hardware}. Useful FLOP/s is a share of a large matrix product's {rate / 1e9:,.0f} GFLOP/s.")
    print(f"Ratios are to {PEER}{'' if HAS_TRAINER else ', here a plain torch loop, since accelerate is absent'}.\n")
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    everything = []
    with tempfile.TemporaryDirectory() as scratch:
        if flags.random:
            works = workloads.random_workloads(flags.models, flags.tasks, Path(scratch), flags.layers)
        else:
            works = workloads.official_workloads(flags.models, flags.tasks)
        for work in works:
            results = race(work, flags)
            peer = next(result for result in results if result.method == PEER)
            print("\n".join(table_row(result, peer, rate) for result in results), flush=True)
            everything += [asdict(result) for result in results]
            if flags.json:
                flags.json.write_text(json.dumps({"hardware": hardware, "rate": rate, "results": everything}, indent=1))


if __name__ == "__main__":
    main()
