"""The teacher, the student, and the student trained alone, side by side."""

from pathlib import Path
from typing import Self

from pydantic import Field

from almen_runtime.rows.split import Split
from ensemble.evaluation.bootstrap import INTERVAL_DRAWS, interval, resampled_scores
from ensemble.kinds import calibration_of, objective_of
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
    if student.result.test is None:
        return None
    members = [Run.open(each.folder.parent).member(each.needed[0].name) for each in (student, alone)]
    logits = [member.logits("test") for member in members if member]
    answers = [
        calibration_of(each).answers(own.values.astype(float))
        for each, own in zip((student, alone), logits, strict=True)
    ]
    assert logits[0].labels is not None
    with_teacher, without = resampled_scores(answers, logits[0].labels, objective_of(student.task), INTERVAL_DRAWS, 0)
    return interval(with_teacher - without)
