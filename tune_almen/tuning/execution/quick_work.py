"""The jobs that train no encoder: the survey, n-gram models, scouting and probes."""

import math
import time
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import replace

from almen_runtime.files.atomic import remove
from tune_almen.quick.encoder import FrozenEncoder
from tune_almen.quick.members import QuickMembers
from tune_almen.quick.signal import need_of
from tune_almen.store.members import KNOWN_VECTORS
from tune_almen.store.writer import Workspace
from tune_almen.task import Task
from tune_almen.training.scoring import free_gpu_memory
from tune_almen.training.speed import matrix_speed
from tune_almen.tuning.execution.trial_runner import tokenizer_in
from tune_almen.tuning.jobs import EncoderJob, Finding, NgramJob, Pace, QuickJob, Report, SurveyJob, WorkerContext

_ENCODERS_KEPT = 4
_TIMED_TOKENS = (1000, 4000)
"""The first also pay for warming up, so an encoder is judged only after the second."""
_TIMED_SHARES = (0.25, 0.7)
"""After these shares of a probe's rows their number is set again, since the machine's load may have changed."""
_SCORING_MARGIN = 1.05
"""Dev and test come last, and cannot be cut short."""
_SURPRISE = 1.5
"""An encoder that is so many times as slow as expected may not be the best use of the time."""

_encoders: OrderedDict[tuple[object, ...], FrozenEncoder] = OrderedDict()
"""With the vectors that they have computed, for a later probe on more rows."""


def _task(context: WorkerContext) -> Task:
    assert context.task is not None
    return context.task


def _members(job: QuickJob, context: WorkerContext) -> QuickMembers:
    """They are written in the job's workspace, from where the driver takes them."""
    remove(place := Workspace.of(context.run, job.name).members)
    return QuickMembers(context.run, _task(context), context.refits, context.keeps_weights, place)


def survey(job: SurveyJob, context: WorkerContext, device: str) -> Iterator[Report]:
    need = need_of(_task(context), job.long_texts) if job.long_texts else None
    yield Report(0, finding=Finding(speed=matrix_speed(device, context.data.training.precision), need=need))


def ngrams(job: NgramJob, context: WorkerContext, device: str) -> Iterator[Report]:
    members = _members(job, context)
    members.ngrams(job.rows, job.name)
    context.files.send(members.place)
    yield Report(0, finding=Finding())


def with_encoder(job: EncoderJob, context: WorkerContext, device: str) -> Iterator[Report]:
    key = (context.token, job.backbone.name, job.windowing)
    encoder = _encoders.pop(key, None) or _new_encoder(job, context, device)
    rows = _rows_in_time(job, job.pace, encoder) if job.pace else job.rows
    loss = None
    if rows and job.is_scouting:
        loss = encoder.scout(rows, context.data.sample)
    elif rows:
        members = _members(job, context)
        members.probe(encoder, job.name, rows)
        context.files.send(members.place)
    encoder.unload()
    free_gpu_memory()
    if job.is_scouting or rows < len(encoder.order):
        _encoders[key] = encoder
        if len(_encoders) > _ENCODERS_KEPT:
            _encoders.popitem(last=False)
    yield Report(0, finding=Finding(rows=rows, loss=loss, seconds_a_row=encoder.seconds_a_row))


def _new_encoder(job: EncoderJob, context: WorkerContext, device: str) -> FrozenEncoder:
    folder = context.files.backbone(job.backbone.folder)
    backbone = replace(job.backbone, folder=folder, tokenizer=tokenizer_in(folder))
    old_vectors = context.files.backbone(job.old_probe) / KNOWN_VECTORS if job.old_probe else None
    return FrozenEncoder(backbone, _task(context), job.windowing, device, context.data.training.precision, old_vectors)


def _rows_in_time(job: EncoderJob, pace: Pace, encoder: FrozenEncoder) -> int:
    """Encode train rows, and learn from that how many there is time for. With 0, the driver is to think again."""

    def affordable(seconds: float) -> int:
        to_score = pace.scored_rows if job.is_scouting or not encoder.has_scored else 0
        spare = seconds - pace.fitting_seconds - _SCORING_MARGIN * to_score * encoder.seconds_a_row
        return min(job.rows, encoder.known_rows + int(spare / encoder.seconds_a_row)) if spare > 0 else 0

    for tokens in _TIMED_TOKENS:
        encoder.first_rows(min(job.rows, math.ceil(tokens / encoder.tokens_a_row)))
    is_late = affordable(pace.end + pace.slack - time.time()) < pace.least_rows
    if is_late or encoder.seconds_a_row > _SURPRISE * pace.seconds_a_row:
        return 0
    for share in _TIMED_SHARES:
        encoder.first_rows(max(1, int(share * affordable(pace.end - time.time()))))
    return max(affordable(pace.end - time.time()), encoder.known_rows, pace.least_rows)
