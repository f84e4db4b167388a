"""The teacher, the student, and the student trained alone, side by side."""

from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field

from almen_runtime.readout.kinds import readout_of
from almen_runtime.rows.split import Split
from ensemble.evaluation.bootstrap import INTERVAL_DRAWS, resampled_scores
from ensemble.evaluation.intervals import Intervals
from ensemble.kinds import calibration_of, objective_of
from ensemble.members.scored_rows import ScoredRows, Ties
from ensemble.prediction.predictor import Predictor
from ensemble.prediction.speed import Timed, sample_of
from ensemble.record import Ensemble, Frozen
from tune_almen.store.run import Run

_TIMED_ROWS = 300
"""Several batches, which even a large teacher answers in seconds."""


class ModelResult(Frozen):
    cv: float
    test: float | None
    test_interval: tuple[float, float] | None
    megabytes: float
    rows_per_second: float

    @classmethod
    def of(cls, ensemble: Ensemble, rows: Split, device: str | None) -> Self:
        predictor = Predictor(ensemble, device, True, lambda _: None)
        size = sum(model.size() for model in predictor.stored.values())
        timed = Timed.of(predictor, sample_of(rows, _TIMED_ROWS))
        return cls(**dict(ensemble.result), megabytes=size / 1e6, rows_per_second=timed.rows_per_second)

    @property
    def score(self) -> float:
        return self.cv if self.test is None else self.test


class Distillation(Frozen):
    """What `distillation.json` holds. It stands for the student's run, wherever that is asked for."""

    metric: str
    teacher: ModelResult
    student: ModelResult
    alone: ModelResult | None
    gain_interval: tuple[float, float] | None
    """Of the student's test score, less that of the student trained alone."""
    unlabelled_rows: int
    folder: Path = Field(exclude=True)

    def __fspath__(self) -> str:
        return str(self.folder)


def gain_interval(student: Ensemble, alone: Ensemble) -> tuple[float, float] | None:
    if student.result.test is None or alone.result.test is None:
        return None
    runs = [Run.open(each.folder.parent) for each in (student, alone)]
    members = [run.member(each.needed[0].name) for run, each in zip(runs, (student, alone), strict=True)]
    logits = [member.logits("test") for member in members if member]
    ties = Ties.of(runs, "test", readout_of(student.task).row_ids(logits[0].ids))
    both = replace(logits[0], values=np.array([each.values for each in logits], dtype=float))
    test, objective = ScoredRows.of(student.task, both, ties), objective_of(student.task)
    answers = [calibration_of(each).answers(own) for each, own in zip((student, alone), test.values, strict=True)]
    with_teacher, without = resampled_scores(answers, test.known_labels, objective, INTERVAL_DRAWS, 0, test.groups)
    intervals = Intervals.of(objective, test.known_labels, test.groups)
    return intervals.of_difference(student.result.test - alone.result.test, with_teacher - without)
