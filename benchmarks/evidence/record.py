"""Record learning curves and their costs in `curves.csv`, on one core. What the table holds is not run again.

Every point is scored on the same 400 dev rows of its task. Seconds are of the CPU, so other work may run beside it.
"""

import argparse
import csv
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from almen_runtime.readout.encoded import Encoded
from almen_runtime.readout.lines import full_width
from almen_runtime.readout.long_sequences import Windowing
from benchmarks.evidence.table import CURVES, FACTS, MIXES, Curve, Facts, Mix, Point, piece_of, points, read, write
from benchmarks.evidence.tasks import TASKS, load
from benchmarks.evidence.wanted import WANTED
from search_spaces.schema import Space
from tune_almen.dev_sample import DevSample
from tune_almen.kinds import kind_of, metric_of
from tune_almen.quick.encoder import PENALTIES, FrozenEncoder
from tune_almen.quick.fitting import LinearFitter, learning_order
from tune_almen.quick.ngrams import WHOLE_TEXT, ngram_features, ngram_penalties
from tune_almen.quick.vocabulary import least_groups, vocabulary_of
from tune_almen.task import Task
from tune_almen.training.allocator import keep_freed_memory
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.frozen_store import MemoryStore, keeping_frozen_outputs
from tune_almen.tuning.planning.hardware import this_machine
from tune_almen.tuning.planning.plan import Planner
from tune_almen.tuning.strategies.automatic.recipes import Table, setting_for
from tune_almen.tuning.strategies.automatic.results import guessing_loss
from tune_almen.tuning.strategies.automatic.survey import shape_of

LOGITS = Path("build/evidence")
"""Each curve's last logits are kept here, to be mixed with those of others."""
MAX_LENGTH, _MIXED = 128, 5


def _logits_file(curve: Curve) -> Path:
    return LOGITS / f"{'-'.join(map(str, asdict(curve).values())).replace('/', '_')}.npy"


class Bench:
    """One task, whose dev is the sample unless it is wanted whole."""

    def __init__(self, name: str, data: Path, whole_dev: bool = False) -> None:
        task, test_rows = load(name, data)
        self.name, self._rows = name, (len(task.train), len(task.dev), test_rows)
        self.task = task if whole_dev else replace(task, dev=task.dev.take(DevSample.of(task.dev, task.info).rows))
        self.sample = DevSample.of(self.task.dev, task.info)

    def facts(self) -> Facts:
        task = self.task
        shape, outputs = shape_of(task), kind_of(task.info).head(task.info).outputs
        return Facts(
            self.name, shape.kind, shape.classes, outputs, *self._rows, round(guessing_loss(task, self.sample), 4)
        )

    def mixes(self) -> Iterator[Mix]:
        """Of each two of its best models, with the best of a few weights."""
        ends = [(curve, point) for curve, point in points() if curve.task == self.name and _logits_file(curve).exists()]
        best = sorted(dict(ends).items(), key=lambda each: each[1].loss)[:_MIXED]
        for (first, better), (second, worse) in combinations(best, 2):
            one, other = np.load(_logits_file(first)), np.load(_logits_file(second))
            loss = min(self.sample.loss(weight * one + (1 - weight) * other) for weight in (0.5, 0.7, 0.9))
            yield Mix(self.name, better.loss, worse.loss, round(loss, 4))

    def planner(self, task: Task, space: Space) -> Planner:
        return Planner(task, space, [this_machine()], None, download=True, notify=lambda _: None)

    def point(self, curve: Curve, rows: int, logits: np.ndarray, *costs: float) -> Point:
        info = self.task.info
        logits = full_width(logits, len(info.labels))
        np.save(_logits_file(curve), logits)
        score = metric_of(info).score(logits, self.sample.labels, info.positive)
        return Point(rows, *(float(f"{each:.4g}") for each in (self.sample.loss(logits), score, *costs)))


def _sizes(length: int, task: Task) -> list[int]:
    """Each has four times the rows of the one before."""
    return sorted({min(len(task.train), size) for size in (length // 16, length // 4, length) if size >= 200})


def _ngrams(curve: Curve, bench: Bench) -> Iterator[Point]:
    task, fitter = bench.task, LinearFitter(bench.task, ngram_penalties(bench.task))
    for size in _sizes(curve.length, task):
        began, rows = time.process_time(), learning_order(task)[:size]
        train = task.train.take(rows)
        vocabulary = vocabulary_of(train, task.info, least_groups(train, task.info), letters=True)
        features, dev = (ngram_features(vocabulary, each, task.info, WHOLE_TEXT) for each in (train, task.dev))
        logits = fitter.on_dev(features, rows, dev).logits
        yield bench.point(curve, size, logits, time.process_time() - began, 0, 0)


def _probe(curve: Curve, bench: Bench) -> Iterator[Point]:
    task, fitter = bench.task, LinearFitter(bench.task, PENALTIES)
    backbone = bench.planner(task, Space()).checked(curve.encoder)
    backbone = replace(backbone, has_head=True) if curve.together else backbone
    encoder = FrozenEncoder(backbone, task, Windowing(MAX_LENGTH), "cpu", "fp32")
    began = time.process_time()
    dev = encoder.inputs(encoder.all_rows("dev"))
    dev_seconds, began = time.process_time() - began, time.process_time()
    for size in _sizes(curve.length, task):
        logits = fitter.on_dev(encoder.inputs(encoder.first_rows(size)), encoder.order[:size], dev).logits
        yield bench.point(curve, size, logits, time.process_time() - began, dev_seconds, encoder.tokens_a_row)


def tuner_for(curve: Curve, bench: Bench, sampling: str = "under", seed: int = 1) -> tuple[FineTuner, Encoded, Table]:
    """With its dev rows and its setting. The `sampling` is for a task with a rare class."""
    shared = {"training": {"precision": "fp32", "under_ratio": 3.0}}
    table = setting_for(piece_of(curve, curve.length), curve.length) | {"name": curve.encoder, "max_length": MAX_LENGTH}
    table["sampling"] = sampling if curve.task == "counterfactual" else "none"
    space = Space.model_validate(shared | {"backbones": [table]})
    (grid,) = bench.planner(bench.task, space).plan(space).grids
    data, setting = grid.data, grid.likeliest
    encoded = data.encoded(grid.backbone.tokenizer_digest, setting)
    rows = data.rows(encoded["train"], setting["sampling"], seed)
    recipe = data.recipe(setting, seed, data.known_labels("train")[rows])
    return FineTuner(str(grid.backbone.folder), recipe, encoded["train"], rows, data.head), encoded["dev"], table


def _tune(curve: Curve, bench: Bench) -> Iterator[Point]:
    """Only its last point has cooled down."""
    tuner, dev, table = tuner_for(curve, bench)
    seconds, tokens, dev_seconds = 0.0, 0, 0.0
    with keeping_frozen_outputs(MemoryStore()):
        for step in (table["steps"] // 4, table["steps"]):
            began = time.process_time()
            tokens += tuner.train(step).tokens
            seconds, began = seconds + time.process_time() - began, time.process_time()
            logits, seen = tuner.logits(dev), step * table["batch_size"]
            dev_seconds = dev_seconds or time.process_time() - began
            yield bench.point(curve, seen, logits, seconds, dev_seconds, tokens / seen)


METHODS: dict[str, Callable[[Curve, Bench], Iterator[Point]]] = {"n-grams": _ngrams, "probe": _probe, "tune": _tune}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS), help="Those to record.")
    flags = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    LOGITS.mkdir(parents=True, exist_ok=True)
    bench_of = cache(lambda name: Bench(name, flags.data))
    for curve in (Curve(*each) for each in WANTED):
        if curve.task not in flags.tasks or curve in dict(points()):
            continue
        lines = [asdict(curve) | asdict(point) for point in METHODS[curve.method](curve, bench_of(curve.task))]
        with FileLock(LOGITS / "lock"), CURVES.open("a", newline="") as file:
            csv.DictWriter(file, list(lines[0]), lineterminator="\n").writerows(lines)
        print(*lines[-1].values(), flush=True)
    write(FACTS, [bench_of(name).facts() for name in TASKS])
    mixes = [*read(MIXES, Mix), *(mix for name in TASKS for mix in bench_of(name).mixes())]
    write(MIXES, list(dict.fromkeys(mixes)))


if __name__ == "__main__":
    main()
