"""Carrying out jobs in a worker process, a few seconds at a time."""

import errno
import functools
import math
import time
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoTokenizer
from transformers.utils import logging as transformers_logging

from search_spaces.errors import InputError
from tune_almen.command import DISK_FULL
from tune_almen.kinds import kind_of, metric_of
from tune_almen.store.files import atomic_write, remove
from tune_almen.store.members import Logits, Member, MemberInfo
from tune_almen.store.trials import Evaluation, fitness
from tune_almen.store.writer import Workspace
from tune_almen.training.checkpoints import os_errors
from tune_almen.training.finetuner import Diverged, FineTuner
from tune_almen.training.recipe import evaluation_steps
from tune_almen.training.scoring import full_width, score_saved
from tune_almen.tuning.execution.jobs import Job, Report, ScoreJob, Timing, TrainJob, WorkerContext

_REPORT_SECONDS = 2.0
_POINTS_IN_A_CURVE = 50
# Scoring a token costs about a third of training on it. A deadline is safer with a little more.
_SCORING_SHARE = 0.4


def reports(job: Job, context: WorkerContext) -> Iterator[Report]:
    """Do a job as far as its reports are asked for. A failure is a report too, so that the worker stays usable."""
    torch.set_num_threads(context.threads)
    transformers_logging.disable_progress_bar()
    device = "cuda" if context.use_gpu and torch.cuda.is_available() else "cpu"
    work = _score(job, context, device) if isinstance(job, ScoreJob) else _TrialRunner(job, context, device).reports()
    while True:
        began = time.monotonic()
        try:
            report = next(work)
        except Diverged as error:
            report = Report(0, diverged=str(error) or "the loss is not finite")
        except Exception as error:
            traceback.print_exc()
            disk_full = isinstance(error, OSError) and error.errno in DISK_FULL
            report = Report(0, failure=f"{type(error).__name__}: {error}", disk_full=disk_full)
        if context.use_gpu and device == "cpu":
            report = replace(
                report, notes=(*report.notes, "Warning: torch finds no GPU in a worker, which uses its CPU.")
            )
        yield replace(report, seconds=time.monotonic() - began)


@functools.lru_cache(maxsize=4)
def _tokenizer(folder: Path) -> Any:
    return AutoTokenizer.from_pretrained(folder)


def _score(job: ScoreJob, context: WorkerContext, device: str) -> Iterator[Report]:
    data, member = context.data, context.run.member(job.group)
    if member is None:
        raise FileNotFoundError(errno.ENOENT, "The member is gone", job.group)
    setting, training = member.info.setting, data.training
    test = data.encoded(job.tokenizer_digest, setting)["test"]
    logits = score_saved(
        member.model_folder, test, device=device, precision=training.precision, forward=training.forward
    )
    values = full_width(logits, len(data.info.labels))
    member.write_logits("test", Logits(data.ids["test"], data.labels["test"], values))
    yield Report(0)


class _TrialRunner:
    def __init__(self, job: TrainJob, context: WorkerContext, device: str) -> None:
        self.job, self.context, self.device = job, context, device
        self.trial, self.data = job.trial, context.data
        self.metric = metric_of(self.data.info)
        self.workspace = Workspace.of(context.run, self.trial.name)
        self.best = max((fitness(e.score, e.loss, self.metric) for e in self.trial.evaluations), default=-math.inf)

    def reports(self) -> Iterator[Report]:
        began, deadline = time.monotonic(), self.job.share.deadline() if self.job.share else math.inf
        self._load()
        tuner = self.tuner
        load_seconds, last_checkpoint = time.monotonic() - began, time.monotonic()
        # Evaluations on record stand. They do not affect training, so a resumed trial passes over them.
        recorded = max((each.step for each in self.trial.evaluations if each.number), default=0)
        schedule = evaluation_steps(self.trial.total_steps, self.data.training.evaluation_count)
        stride = max(4, self.trial.total_steps // _POINTS_IN_A_CURVE)
        steps = tokens = 0
        train_seconds = dev_seconds = 0.0
        while True:
            due = min(step for step in schedule if step > max(tuner.step, recorded))
            began, first = time.monotonic(), tuner.step
            progress = tuner.train(min(due, first + stride), seconds=_REPORT_SECONDS)
            train_seconds += time.monotonic() - began
            steps, tokens = steps + progress.step - first, tokens + progress.tokens

            dev = dev_seconds or _SCORING_SHARE * train_seconds / tokens * len(self.dev.token_ids)
            test = load_seconds + dev * self.test_tokens / len(self.dev.token_ids) if self.test_tokens else 0.0
            timing = Timing(load_seconds, train_seconds / steps, dev, test)
            next_report = min(stride * timing.step, _REPORT_SECONDS + timing.step)
            evaluations = 2 if tuner.step == due else 1
            out_of_time = time.time() + next_report + evaluations * dev + test + load_seconds > deadline

            evaluation = None
            if tuner.step == due or (out_of_time and tuner.step > recorded):
                began = time.monotonic()
                evaluation = self._evaluate(schedule.get(tuner.step, 0))
                dev_seconds = time.monotonic() - began
            notes = tuple(f"{self.trial.backbone}: {note}" for note in tuner.notes)
            report = Report(0, tuner.step, progress.loss, progress.learning_rate, evaluation, timing, notes)
            yield report
            # Only now is the evaluation on record: a checkpoint taken before could carry a resumed trial past it.
            if out_of_time or time.monotonic() - last_checkpoint >= self.context.checkpoint_seconds:
                with atomic_write(self.workspace.checkpoint) as partial:
                    tuner.save_checkpoint(partial)
                last_checkpoint = time.monotonic()
            if out_of_time:
                yield Report(0, tuner.step, out_of_time=True)

    def _load(self) -> None:
        setting = self.trial.setting
        encoded = self.data.encoded(self.job.tokenizer_digest, setting)
        self.dev = encoded["dev"]
        self.test_tokens = len(encoded["test"].token_ids) if "test" in encoded else 0
        self.tuner = FineTuner(
            str(self.job.backbone_folder),
            self.data.recipe(setting, self.trial.seed),
            encoded["train"],
            self.data.rows(setting["sampling"], self.trial.seed),
            self.data.head,
            device=self.device,
        )
        if self.workspace.checkpoint.exists():
            try:
                self.tuner.load_checkpoint(self.workspace.checkpoint)
            except InputError:
                self.tuner.notes.append(f"{self.trial.name} starts again: its checkpoint is damaged or does not fit.")
        self.tuner.limit_micro_batch(math.ceil(setting["batch_size"] / 2**self.job.halvings))

    def _evaluate(self, number: int) -> Evaluation:
        info, kind, labels = self.data.info, kind_of(self.data.info), self.data.known_labels("dev")
        logits = full_width(self.tuner.logits(self.dev), len(info.labels))
        expected = len(self.dev.lengths) * self.data.head.outputs
        if np.isfinite(logits).sum() != expected:
            raise Diverged(f"The dev logits were not finite at step {self.tuner.step}. Try a lower learning rate.")
        score, loss = self.metric.score(logits, labels, info.positive), kind.dev_loss(logits, labels)
        own, member = fitness(score, loss, self.metric), self.context.run.member(self.trial.group)
        to_beat = fitness(member.info.dev_score, member.info.dev_loss, self.metric) if member else -math.inf
        saved = own > max(self.best, to_beat)
        self.best = max(self.best, own)
        evaluation = Evaluation(number, self.tuner.step, score, loss, kind.at_chance(logits, labels), saved)
        if saved:
            self._save_candidate(evaluation, Logits(self.data.ids["dev"], labels, logits))
        return evaluation

    def _save_candidate(self, evaluation: Evaluation, logits: Logits) -> None:
        trial, place = self.trial, self.workspace.candidate(evaluation.step)
        info = MemberInfo(
            name=trial.group,
            backbone=trial.backbone,
            seed=trial.seed,
            trial=trial.name,
            setting=trial.setting,
            step=evaluation.step,
            dev_score=evaluation.score,
            dev_loss=evaluation.loss,
            task=self.data.info,
            fingerprints=self.context.run.record["fingerprints"],
            separate=self.job.separate,
            flops_per_row=self.job.flops_per_token * len(self.dev.token_ids) / len(self.dev),
        )
        remove(place)  # A killed search may have written it, and not recorded it.
        with atomic_write(place) as partial:
            candidate = Member(partial, info)
            candidate.write_info()
            candidate.write_logits("dev", logits)
            if self.context.needs_weights:
                self.tuner.save_model(candidate.model_folder)
                with os_errors(candidate.model_folder):
                    _tokenizer(self.job.backbone_folder).save_pretrained(candidate.model_folder)
