"""Carrying out jobs in a worker process, a few seconds at a time."""

import errno
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from transformers.utils import logging as transformers_logging

from almen_runtime.command import DISK_FULL
from tune_almen.store.members import REFITTED, Member
from tune_almen.store.writer import Workspace, new_member
from tune_almen.training.data_parallel import LostFollower
from tune_almen.training.devices import is_out_of_memory
from tune_almen.training.finetuner import Diverged
from tune_almen.training.frozen_store import keeping_frozen_outputs
from tune_almen.training.gpus import best_device, tried_gpus
from tune_almen.training.scoring import free_gpu_memory, score_saved
from tune_almen.tuning.execution import quick_work
from tune_almen.tuning.execution.trial_runner import TrialRunner, new_tuner, save_with_tokenizer
from tune_almen.tuning.jobs import (
    REPORT_SECONDS,
    EncoderJob,
    Job,
    NgramJob,
    RefitJob,
    Report,
    ScoreJob,
    SurveyJob,
    TrainJob,
    WorkerContext,
)
from tune_almen.tuning.planning.continuing import mixed, share_of_a_training


def reports(job: Job, context: WorkerContext) -> Iterator[Report]:
    """Do a job as far as its reports are asked for. A failure is a report too, so that the worker stays usable."""
    torch.set_num_threads(context.threads)
    transformers_logging.disable_progress_bar()
    free_gpu_memory()  # What torch has kept of the last job, others on the card may need.
    device = best_device() if context.use_gpu else "cpu"
    if context.shares_gpu and any("out of memory" in note for note in tried_gpus().notes):
        tried_gpus.cache_clear()  # The card works, but others have filled it.
        yield Report(0, failure="the GPU had no room for another worker", out_of_memory=True)
    work = _WORK[type(job)](job, context, device)
    while True:
        began = time.monotonic()
        try:
            with keeping_frozen_outputs(context.frozen_store):
                report = next(work)
        except Diverged as error:
            report = Report(0, diverged=str(error) or "the loss is not finite")
        except LostFollower:  # This worker ends too, and the job is tried again with new ones.
            raise
        except Exception as error:
            traceback.print_exc()
            disk_full = isinstance(error, OSError) and error.errno in DISK_FULL
            failure = f"{type(error).__name__}: {error}"
            report = Report(0, failure=failure, disk_full=disk_full, out_of_memory=is_out_of_memory(error))
        if context.use_gpu and device == "cpu":
            notes = tried_gpus().notes or ("Warning: torch finds no GPU in a worker, which uses its CPU.",)
            report = replace(report, notes=(*report.notes, *notes))
        yield replace(report, seconds=time.monotonic() - began)


def _member(job: ScoreJob | RefitJob, context: WorkerContext) -> Member:
    context.files.fetch(context.run.member_folder(job.group))
    if (member := context.run.member(job.group)) is None:
        raise FileNotFoundError(errno.ENOENT, "The member is gone", job.group)
    return member


def _score(job: ScoreJob, context: WorkerContext, device: str) -> Iterator[Report]:
    data, member = context.data, _member(job, context)
    setting, training = member.info.setting, data.training
    test = data.encoded(job.tokenizer_digest, setting)["test"]
    logits = score_saved(
        member.model_folder,
        test,
        device=device,
        precision=training.precision,
        forward=training.forward,
        frozen_layers=setting["frozen_layers"],
    )
    member.write_logits("test", data.logits("test", logits))
    context.files.send(member.folder / "test.parquet")
    yield Report(0)


def _refit(job: RefitJob, context: WorkerContext, device: str) -> Iterator[Report]:
    """As many epochs as the member's trial had, stopped at the same share of them. It keeps no checkpoint."""
    data, member = context.data, _member(job, context)
    info, encoded = member.info, data.encoded(job.tokenizer_digest, member.info.setting)
    train = encoded["train"].joined(encoded["dev"]) if data.folds is None else encoded["train"]
    assert train.labels is not None
    rows = data.sampled(train, info.setting["sampling"], info.seed)
    growth = len(rows) / data.epoch_rows(info.setting["sampling"])
    backbone = start = context.files.backbone(job.backbone_folder)
    if (models := data.starts.get((info.backbone, info.seed))) and data.is_new is not None:
        rows, start = mixed(rows, data.new_to_a_refit), context.files.backbone(models[0])
        growth *= share_of_a_training(data.new_to_a_refit) / share_of_a_training(data.is_new)
    recipe = data.recipe(info.setting, info.seed, train.labels[rows])
    recipe = replace(
        recipe, total_steps=round(growth * recipe.total_steps), warmup_steps=round(growth * recipe.warmup_steps)
    )
    place = Workspace.of(context.run, job.name).members
    tuner = new_tuner(context, str(start), recipe, train, rows, data.head, device=device)
    while tuner.step < (last := round(growth * info.step)):
        tuner.train(last, seconds=REPORT_SECONDS)
        yield Report(0, tuner.step, goes_on=True)
    with new_member(context.run, replace(info, kind=REFITTED, learnt_from_dev=True), place / info.name) as refit:
        refit.write_logits("dev", member.logits("dev"))
        if "test" in encoded:
            refit.write_logits("test", data.logits("test", tuner.logits(encoded["test"])))
        if context.needs_weights:
            save_with_tokenizer(tuner, backbone, refit.model_folder)
    context.files.send(place)
    yield Report(0)


_WORK: dict[type, Callable[[Any, WorkerContext, str], Iterator[Report]]] = {
    TrainJob: lambda *arguments: TrialRunner(*arguments).reports(),
    ScoreJob: _score,
    RefitJob: _refit,
    SurveyJob: quick_work.survey,
    NgramJob: quick_work.ngrams,
    EncoderJob: quick_work.with_encoder,
}
