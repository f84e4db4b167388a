"""Training one trial in a worker: its evaluations, its candidates for the member, its checkpoints and its clock."""

import functools
import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from almen_runtime.errors import InputError
from almen_runtime.files.atomic import atomic_write, remove
from almen_runtime.readout.encoded import Encoded
from almen_runtime.readout.lines import full_width
from tune_almen.dev_sample import SAMPLE_ROWS
from tune_almen.kinds import kind_of, metric_of
from tune_almen.store.members import Logits, Member, MemberInfo
from tune_almen.store.trials import Evaluation, fitness
from tune_almen.store.writer import Workspace
from tune_almen.training.checkpoints import os_errors
from tune_almen.training.finetuner import Diverged, FineTuner
from tune_almen.training.folds import FoldTuner
from tune_almen.training.recipe import evaluation_steps
from tune_almen.training.tokenizer import load_tokenizer
from tune_almen.tuning.jobs import REPORT_SECONDS, Report, Timing, TrainJob, WorkerContext
from tune_almen.tuning.planning.continuing import mixed

_POINTS_IN_A_CURVE = 50
# Scoring a token costs about a third of training on it. A deadline is safer with a little more.
_SCORING_SHARE = 0.4
_TIMED_TOKENS = 1500
_TIMED_STRETCHES = 8


class _Stretch(NamedTuple):
    """The training between two reports."""

    seconds: float
    steps: int
    tokens: int
    seconds_reading_all: float
    """Had selective backpropagation left no row unread, as in a first epoch."""


@functools.lru_cache(maxsize=4)
def tokenizer_in(folder: Path) -> Any:
    return load_tokenizer(folder)


def save_with_tokenizer(tuner: FineTuner | FoldTuner, backbone: Path, model_folder: Path) -> None:
    for folder in tuner.save_model(model_folder):
        with os_errors(folder):
            tokenizer_in(backbone).save_pretrained(folder)


def new_tuner(context: WorkerContext, *arguments: Any, device: str) -> FineTuner:
    tuner = context.team.tuner(*arguments, device=device) if context.team else FineTuner(*arguments, device=device)
    tuner.may_shrink = not context.shares_gpu  # With more of the card, it keeps its speed and the result it has alone.
    return tuner


class TrialRunner:
    def __init__(self, job: TrainJob, context: WorkerContext, device: str) -> None:
        self.job, self.context, self.device = job, context, device
        self.trial, self.data = job.trial, context.data
        self.longest = self.trial.total_steps
        self.metric = metric_of(self.data.info)
        self.workspace = Workspace.of(context.run, self.trial.name)
        self._losses: list[tuple[int, float]] = []
        """The steps and the mean train loss of each stretch since the last evaluation."""
        self._sampling_seconds = 0.0
        """They are part of this loading, and of no later one."""
        whole = [each for each in self.trial.evaluations if not each.is_on_sample]
        self.best = max((fitness(each.score, each.loss, self.metric) for each in whole), default=-math.inf)

    def reports(self) -> Iterator[Report]:
        share, began = self.job.share, time.monotonic()
        deadline = share.deadline() if share else math.inf
        self.backbone = self.context.files.backbone(self.job.backbone_folder)
        self.context.files.fetch(self.workspace.checkpoint)
        self._load()
        tuner, trial, slack = self.tuner, self.trial, share.slack if share else None
        load_seconds, last_checkpoint = time.monotonic() - began - self._sampling_seconds, time.monotonic()
        tuner.prepare()
        # Evaluations on record stand. They do not affect training, so a resumed trial passes over them.
        recorded = max((each.step for each in trial.evaluations if each.number), default=0)
        stride = max(4, trial.total_steps // _POINTS_IN_A_CURVE)
        stretches: deque[_Stretch] = deque(maxlen=_TIMED_STRETCHES if slack is not None else None)
        must_time_scoring = slack is not None or (share is not None and self.recipe.int8)
        uncached = self._uncached_dev_seconds() if must_time_scoring else 0.0
        dev_seconds = uncached
        while True:
            due = min((step for step in self._schedule() if step > max(tuner.step, recorded)), default=tuner.step + 1)
            began, first = time.monotonic(), tuner.step
            progress = tuner.train(min(due, first + stride), seconds=REPORT_SECONDS)
            seconds = time.monotonic() - began
            stretches.append(_Stretch(seconds, progress.step - first, progress.tokens, seconds / progress.share_read))
            self._losses.append((progress.step - first, progress.loss))

            timing = self._timing(stretches, load_seconds, dev_seconds, uncached)
            if slack is not None and tuner.step < trial.total_steps:
                self._fit_length(deadline - time.time(), slack, timing)
            if trial.total_steps <= recorded:  # It was resumed, and has no time to get as far as it had.
                recorded = 0
            number = self._schedule().get(tuner.step, 0) if tuner.step > recorded else 0
            next_report = min(stride * timing.step, REPORT_SECONDS + timing.step)
            evaluations = 2 if number else 1  # The one that is due, and a last one when the time is up.
            needed = next_report + evaluations * timing.dev + timing.test + load_seconds
            out_of_time = slack is None and time.time() + needed > deadline

            evaluation = None
            if number or (out_of_time and tuner.step > recorded):
                began = time.monotonic()
                is_on_sample = self.sampled_share < 1 and number > 0 and tuner.step < trial.total_steps
                evaluation = self._evaluate_on_sample(number) if is_on_sample else self._evaluate(number)
                dev_seconds = (time.monotonic() - began) / (self.sampled_share if is_on_sample else 1)
            notes = tuple(f"{trial.backbone}: {note}" for note in tuner.notes)
            yield Report(
                seconds=0,
                step=tuner.step,
                loss=progress.loss,
                learning_rate=progress.learning_rate,
                evaluation=evaluation,
                timing=timing,
                notes=notes,
                total_steps=None if slack is None else trial.total_steps,
            )
            # Only now is the evaluation on record: a checkpoint taken before could carry a resumed trial past it.
            if out_of_time or time.monotonic() - last_checkpoint >= self.context.checkpoint_seconds:
                self._save_checkpoint()
                last_checkpoint = time.monotonic()
            if out_of_time:
                yield Report(0, tuner.step, out_of_time=True)

    def _timing(self, stretches: Iterable[_Stretch], load: float, measured_dev: float, uncached_dev: float) -> Timing:
        """The seconds of scoring dev are 0 where they have not been measured."""
        seconds, steps, tokens, reading_all = map(sum, zip(*stretches, strict=True))
        dev = measured_dev or _SCORING_SHARE * reading_all / tokens * len(self.dev.token_ids)
        test = load + (uncached_dev or dev) * self.test_share if self.test_share else 0.0
        refit = self.refit_share * (test + reading_all / steps * self.tuner.step)
        return Timing(load, seconds / steps, dev, test + refit)

    def _save_checkpoint(self) -> None:
        with atomic_write(self.workspace.checkpoint) as partial:
            self.tuner.save_checkpoint(partial)
            if partial.is_dir():  # A folder cannot replace another.
                remove(self.workspace.checkpoint)
        self.context.files.send(self.workspace.checkpoint)

    def _schedule(self) -> dict[int, int]:
        return evaluation_steps(self.trial.total_steps, self.data.evaluation_count(self.trial.setting))

    def _uncached_dev_seconds(self) -> float:
        """With frozen layers or int8, neither a training step nor cached rows tell how long scoring will take."""
        count = math.ceil(_TIMED_TOKENS * len(self.unseen) / len(self.unseen.token_ids))
        sample = self.unseen.take(np.random.default_rng(self.trial.order).permutation(len(self.unseen))[:count])
        began = time.monotonic()
        self.one_tuner.logits(sample)
        return (time.monotonic() - began) * len(self.dev.token_ids) / len(sample.token_ids)

    def _fit_length(self, seconds: float, slack: float, timing: Timing) -> None:
        """Until the cool-down or an evaluation, a new length gives exactly the trial that had it from the start.

        After that, the length changes only to keep the trial from running late.
        """
        step, total, schedule = self.tuner.step, self.trial.total_steps, self._schedule()
        is_open = step < min(min(schedule), total * (1 - self.recipe.cooldown))
        evaluations = 1 + self.sampled_share * sum(step <= each < total for each in schedule)
        after = timing.test + timing.load + evaluations * timing.dev
        allowed = seconds if is_open else seconds + slack
        fitting = step + int((allowed - after) / (timing.step * (1 + self.refit_share)))
        longest = self.longest if is_open else total
        self.trial.end_at(min(longest, max(fitting, step + 1, self.recipe.warmup_steps + 1)))
        self.tuner.end_at(self.trial.total_steps)

    def _load(self) -> None:
        setting, data = self.trial.setting, self.data
        encoded = data.encoded(self.job.tokenizer_digest, setting)
        self.dev, self.unseen, folds = encoded["dev"], encoded.get("test", encoded["dev"]), data.fold_count
        self.test_share = folds * len(encoded["test"].token_ids) / len(self.dev.token_ids) if "test" in encoded else 0.0
        samples = data.training.sample_dev and folds == 1 and len(self.dev) > SAMPLE_ROWS
        self.sampled_share = len(data.sample.rows) / len(self.dev) if samples else 1.0
        """Of dev, at each evaluation but the last."""
        growth = 1 / (folds - 1) if folds > 1 else 1 + len(self.dev) / len(encoded["train"])
        self.refit_share = growth if self.context.refits else 0.0
        """The time of a refit, as a share of that of the trial."""

        def tuner_without(fold: int) -> FineTuner:
            began = time.monotonic()
            rows, start = data.rows(encoded["train"], setting["sampling"], self.trial.seed, fold), self.backbone
            self._sampling_seconds += time.monotonic() - began
            if (models := data.starts.get((self.trial.backbone, self.trial.seed))) and data.is_new is not None:
                rows, start = mixed(rows, data.is_new), self.context.files.backbone(models[fold])
            self.recipe = data.recipe(setting, self.trial.seed, data.known_labels("train")[rows])
            arguments = (str(start), self.recipe, encoded["train"], rows, data.head)
            self.one_tuner = new_tuner(self.context, *arguments, device=self.device)
            return self.one_tuner

        self.tuner = tuner_without(0) if data.folds is None else FoldTuner(data.folds, tuner_without)
        if self.workspace.checkpoint.exists():
            try:
                self.tuner.load_checkpoint(self.workspace.checkpoint)
            except InputError:
                self.tuner.notes.append(f"{self.trial.name} starts again: its checkpoint is damaged or does not fit.")
                if data.folds is not None:  # Some folds may have been loaded.
                    remove(self.workspace.checkpoint)
                    return self._load()
        self.tuner.limit_micro_batch(math.ceil(setting["batch_size"] / 2**self.job.halvings))

    def _logits(self, rows: Encoded) -> np.ndarray:
        info = self.data.info
        logits = full_width(self.tuner.logits(rows), len(info.labels))
        if np.isfinite(logits).sum() != kind_of(info).finite_logits(info, rows):
            raise Diverged(f"The dev logits were not finite at step {self.tuner.step}. Try a lower learning rate.")
        return logits

    def _scored(self, number: int, logits: np.ndarray, labels: np.ndarray, of_sample: np.ndarray) -> Evaluation:
        info, kind = self.data.info, kind_of(self.data.info)
        train_loss = sum(steps * mean for steps, mean in self._losses) / sum(steps for steps, _ in self._losses)
        self._losses.clear()
        return Evaluation(
            number,
            self.tuner.step,
            score=self.metric.score(logits, labels, info.positive),
            loss=kind.dev_loss(logits, labels),
            at_chance=kind.at_chance(logits, labels),
            train_loss=train_loss,
            sample_loss=self.data.sample.loss(of_sample) if self.data.training.sample_dev else None,
        )

    def _evaluate_on_sample(self, number: int) -> Evaluation:
        logits = self._logits(self.dev.take(self.data.sample.rows))
        return replace(self._scored(number, logits, self.data.sample.labels, logits), is_on_sample=True)

    def _evaluate(self, number: int) -> Evaluation:
        stored, lines = self.data.logits("dev", self._logits(self.dev)), self.data.scored_lines
        assert stored.labels is not None
        evaluation = self._scored(
            number, stored.values[lines], stored.labels[lines], stored.values[self.data.sample.lines]
        )
        self.context.files.fetch_quickly(self.context.run.member_folder(self.trial.group) / "member.json")
        own, member = fitness(evaluation.score, evaluation.loss, self.metric), self.context.run.member(self.trial.group)
        to_beat = fitness(member.info.dev_score, member.info.dev_loss, self.metric) if member else -math.inf
        saved = own > max(self.best, to_beat)
        self.best = max(self.best, own)
        if saved:
            self._save_candidate(evaluation, stored)
        return replace(evaluation, saved=saved)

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
            flops_per_row=self.data.fold_count * self.job.flops_per_token * len(self.dev.token_ids) / len(self.dev),
            share_read=self.data.share_read(self.job.tokenizer_digest, trial.setting),
            kind=self.context.run.trained_kind,
        )
        remove(place)  # A killed search may have written it, and not recorded it.
        with atomic_write(place) as partial:
            candidate = Member(partial, info)
            candidate.write_info()
            candidate.write_logits("dev", logits)
            if self.context.needs_weights:
                save_with_tokenizer(self.tuner, self.backbone, candidate.model_folder)
                candidate.seal()
        self.context.files.send(place)
