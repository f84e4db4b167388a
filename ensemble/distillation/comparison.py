"""The teacher, the student, and the student trained alone, side by side."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import Field

from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from ensemble.evaluation.bootstrap import interval, resampled_scores
from ensemble.kinds import calibration_of, objective_of
from ensemble.prediction.predictor import Predictor
from ensemble.prediction.speed import Timed, sample_of
from ensemble.record import Ensemble, Frozen
from tune_almen.formatting import TextTable
from tune_almen.kinds import metric_of
from tune_almen.store.run import Run

_TIMED_ROWS = 300


class ModelResult(Frozen):
    cv: float
    test: float | None
    test_interval: tuple[float, float] | None
    megabytes: float
    rows_per_second: float

    @classmethod
    def of(cls, ensemble: Ensemble, rows: Split, device: str | None) -> Self:
        predictor = Predictor(ensemble, device, True, lambda _: None)
        size, timed = (
            sum(model.size() for model in predictor.stored.values()),
            Timed.of(predictor, sample_of(rows, _TIMED_ROWS)),
        )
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

    def text(self, task: TaskInfo) -> str:
        metric, where = metric_of(task), "cross-validated on dev" if self.student.test is None else "on test"
        rows = [
            {
                "model": name,
                metric.title: metric.show(each.score),
                "95% interval": " to ".join(map(metric.show, each.test_interval)) if each.test_interval else "-",
                "MB": f"{each.megabytes:,.0f}",
                "rows a second": f"{each.rows_per_second:,.0f}",
            }
            for name, each in (("teacher", self.teacher), ("student", self.student), ("student alone", self.alone))
            if each is not None
        ]
        return "\n".join([TextTable(f"Distillation: {metric.title} {where}", rows).text(), "", *self._remarks(task)])

    def _remarks(self, task: TaskInfo) -> Iterator[str]:
        metric = metric_of(task)
        speed = self.student.rows_per_second / self.teacher.rows_per_second
        yield f"The student is {max(speed, 1 / speed):.1f} times as {'fast' if speed >= 1 else 'slow'} as the teacher."
        if self.alone is None:
            return
        gap, gain = (each.score - self.alone.score for each in (self.teacher, self.student))
        bounds = " to ".join(map(metric.show_difference, self.gain_interval or ()))
        yield f"Against training alone: {metric.show_difference(gain)}{bounds and f', 95% interval {bounds}'}."
        if metric.sign * gain < 0:
            yield f"The student did better without its teacher. That one is in {self.folder / 'alone'}."
        if metric.sign * gap <= 0:
            yield "The teacher is no better than the student alone, so there was no gap to close."
        elif metric.sign * gain > 0:
            yield f"That is {gain / gap:.0%} of the gap to the teacher."
        if not self.unlabelled_rows:
            yield "A student gains most from text that the teacher has not learnt. Give some with --unlabelled."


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
    with_teacher, without = resampled_scores(answers, logits[0].labels, objective_of(student.task), 1000, 0)
    return interval(with_teacher - without)
