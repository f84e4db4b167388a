"""The methods of the step benchmark. Each runs in a process of its own, and works only when it is its turn."""

import importlib.util
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.measures import peak_bytes
from benchmarks.peer import Collator, PeerModel, examples, scoring_rows, training_arguments
from benchmarks.step_workloads import TASKS, Workload
from tune_almen.training.allocator import keep_freed_memory
from tune_almen.training.devices import autocast, compute_dtype
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.recipe import Head, Recipe, epoch_order

HAS_TRAINER = importlib.util.find_spec("accelerate") is not None
PRECISION = "fast"


@dataclass(frozen=True)
class Method:
    forward: str | None = None
    """Our forward pass, or None for the peer."""
    by_length: bool = False
    pad_to_max: bool = False


METHODS = {
    "ours": Method("auto"),
    "trainer": Method(),
    "trainer-by-length": Method(by_length=True),
    "trainer-padded": Method(pad_to_max=True),
    "ours-stock": Method("stock"),
    "ours-packed": Method("packed"),
}


@dataclass(frozen=True, eq=False)
class Job:
    work: Workload
    method: Method
    device: str
    training: list[np.ndarray]
    """For each turn its batches, as (steps, batch size) rows of train. The first turn is the warm-up."""
    scoring: list[np.ndarray]
    """For each later turn, rows of dev. On a GPU they come twice, and the first time is the warm-up."""

    @property
    def stops(self) -> list[int]:
        return np.cumsum([len(batches) for batches in self.training]).tolist()

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate(self.training).ravel()

    @property
    def recipe(self) -> Recipe:
        # The peer keeps the backbone's own dropout, and trains and scores in one precision, so ours does too.
        return Recipe(0, 2e-5, self.work.batch_size, self.stops[-1], 0, dropout=None, precision=PRECISION)


class Turns:
    """Reports None when it is ready, and then the seconds of each turn."""

    def __init__(self, referee: Connection, device: str) -> None:
        self._referee = referee
        self._device = device
        self._ready = False
        self._started = 0.0

    def begin(self) -> None:
        if not self._ready:
            self._referee.send(None)
            self._ready = True
        self._referee.recv()
        self._started = time.perf_counter()

    def end(self) -> None:
        if self._device != "cpu":
            torch.cuda.synchronize()
        self._referee.send(time.perf_counter() - self._started)

    @contextmanager
    def one(self) -> Iterator[None]:
        self.begin()
        yield
        self.end()


def run_job(job: Job, referee: Connection) -> None:
    """Take the job's turns, and after one more call report the peak memory in bytes."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    turns = Turns(referee, job.device)
    with tempfile.TemporaryDirectory() as scratch:
        if job.method.forward is not None:
            score = _ours(job, turns, job.method.forward)
        else:
            score = _trainer(job, turns, Path(scratch)) if HAS_TRAINER else _plain_loop(job, turns)
        for rows in job.scoring:
            dev = job.work.dev.take(rows)
            dev_inputs = examples(dev) if job.method.forward is None else dev
            with turns.one():
                score(dev_inputs)
    referee.recv()
    referee.send(peak_bytes() if job.device == "cpu" else torch.cuda.max_memory_reserved())


def _ours(job: Job, turns: Turns, forward: str) -> Callable[[Any], Any]:
    # FineTuner shuffles its rows, so they are handed over in the order that its shuffle turns into the job's.
    rows = np.empty_like(job.rows)
    rows[epoch_order(np.arange(len(rows)), job.recipe.seed, 0)] = job.rows
    recipe = replace(job.recipe, forward=forward)
    if job.device == "cpu":  # As a worker does.
        keep_freed_memory()
    tuner = FineTuner(job.work.backbone, recipe, job.work.train, rows, Head(job.work.outputs), device=job.device)
    for note in tuner.notes:
        print(note, file=sys.stderr)
    for stop in job.stops:
        with turns.one():
            tuner.train(stop)
    return tuner.logits


def _peer(job: Job) -> tuple[PeerModel, Collator, list[dict[str, Any]]]:
    model, shape = PeerModel(job.work.backbone, job.work.outputs), TASKS[job.work.task]
    pad_to = shape.max_length if job.method.pad_to_max else None
    return (
        model,
        Collator(model.scorer.config.pad_token_id, shape.options, pad_to),
        examples(job.work.train.take(job.rows)),
    )


def _trainer(job: Job, turns: Turns, scratch: Path) -> Callable[[Any], Any]:
    class TakeTurns(transformers.TrainerCallback):
        def on_train_begin(self, *ignored: Any, **more: Any) -> None:
            turns.begin()

        def on_step_end(self, args: Any, state: Any, control: Any, **more: Any) -> None:
            if state.global_step in job.stops:
                turns.end()
            if state.global_step in job.stops[:-1]:
                turns.begin()

    model, collator, rows = _peer(job)
    arguments = training_arguments(scratch, job.recipe, job.device, train_sampling_strategy="sequential")
    trainer = transformers.Trainer(model, arguments, collator, rows, callbacks=[TakeTurns()])
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    return trainer.predict


def _plain_loop(job: Job, turns: Turns) -> Callable[[Any], Any]:
    model, collator, rows = _peer(job)
    device, size = torch.device(job.device), job.work.batch_size
    dtype = compute_dtype(job.recipe.precision, device)
    optimizer = torch.optim.AdamW(model.to(device).train().parameters(), job.recipe.learning_rate, fused=True)
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)

    def run(batch: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        with autocast(device, dtype):
            return model(**{name: tensor.to(device, non_blocking=True) for name, tensor in collator(batch).items()})

    @torch.no_grad()
    def score(dev: list[dict[str, Any]]) -> torch.Tensor:
        model.eval()
        rows = scoring_rows(job.device)
        return torch.cat([run(dev[start : start + rows])["logits"] for start in range(0, len(dev), rows)]).cpu()

    for first, stop in zip([0, *job.stops], job.stops, strict=False):
        with turns.one():
            for step in range(first, stop):
                scaler.scale(run(rows[step * size : (step + 1) * size])["loss"]).backward()
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(model.parameters(), job.recipe.max_grad_norm)
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
    return score
