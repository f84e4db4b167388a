"""A worker that sleeps where a real one would train. All that the driver sees of it is as usual."""

import gc
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from almen_runtime.files.atomic import atomic_write
from tune_almen.store.members import Member, MemberInfo
from tune_almen.store.trials import Evaluation
from tune_almen.store.writer import Workspace
from tune_almen.tuning.execution.trainable import Worker
from tune_almen.tuning.jobs import Job, Report, Timing, TrainJob, WorkerContext


def stand_in(seconds_a_step: float, log: str | None = None, workers: int = 0) -> type[Worker]:
    """It reports after each step, and appends the start and the end of each sleep to the file `log`.

    It begins when so many `workers` are up. On one machine, those that are starting would take the driver's CPU.
    """

    class StandIn(Worker):
        def reports(self, job: Job, context: WorkerContext) -> Iterator[Report]:
            if log and not (mark := Path(f"{log}.{os.getpid()}")).exists():
                gc.freeze()  # As a real worker does after its imports.
                mark.touch()
                while len(list(mark.parent.glob(f"{mark.stem}.*"))) < workers:
                    time.sleep(1)
            yield from _reports(job, context, seconds_a_step, log)

    return StandIn


def _reports(job: Job, context: WorkerContext, seconds: float, log: str | None) -> Iterator[Report]:
    assert isinstance(job, TrainJob), "give it no test rows"
    trial, draw = job.trial, np.random.default_rng(job.trial.order)
    count, level = context.data.evaluation_count(trial.setting), draw.uniform(0.6, 0.9)
    stride, timing = trial.total_steps // count, Timing(0, seconds, 0, 0)
    for step in range(trial.step + 1, trial.total_steps + 1):
        began = time.time()
        time.sleep(seconds * draw.uniform(0.5, 1.5))
        if log:
            with open(log, "a") as file:  # noqa: PTH123
                file.write(f"{began} {time.time()} {trial.order}\n")
        evaluation = None
        if step % stride == 0:
            score, is_last = level * step / trial.total_steps, step == trial.total_steps
            evaluation = Evaluation(step // stride, step, score, 1 - score, False, is_last, 1 - score)
            if is_last:
                _save_candidate(job, context, evaluation)
        yield Report(time.time() - began, step, 0.5, 1e-5, evaluation, timing)


def _save_candidate(job: TrainJob, context: WorkerContext, evaluation: Evaluation) -> None:
    """It has logits, and no weights."""
    trial, data, place = job.trial, context.data, Workspace.of(context.run, job.name).candidate(evaluation.step)
    origin = (trial.group, trial.backbone, trial.seed, trial.name, trial.setting, evaluation.step)
    info = MemberInfo(*origin, evaluation.score, evaluation.loss, data.info, context.run.record["fingerprints"])
    with atomic_write(place) as partial:
        Member(partial, info).write_info()
        Member(partial, info).write_logits("dev", data.logits("dev", np.zeros((len(data.ids["dev"]), 2), np.float32)))
    context.files.send(place)
