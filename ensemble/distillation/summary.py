"""A distillation as a table and sentences."""

from collections.abc import Iterator

from almen_runtime.rows.task_info import TaskInfo
from ensemble.distillation.comparison import Distillation
from tune_almen.formatting import TextTable
from tune_almen.kinds import metric_of


def distillation_text(found: Distillation, task: TaskInfo) -> str:
    metric, where = metric_of(task), "cross-validated on dev" if found.student.test is None else "on test"
    rows = [
        {
            "model": name,
            metric.title: metric.show(each.score),
            "95% interval": " to ".join(map(metric.show, each.test_interval)) if each.test_interval else "-",
            "MB": f"{each.megabytes:,.0f}",
            "rows a second": f"{each.rows_per_second:,.0f}",
        }
        for name, each in (("teacher", found.teacher), ("student", found.student), ("student alone", found.alone))
        if each is not None
    ]
    return "\n".join([TextTable(f"Distillation: {metric.title} {where}", rows).text(), "", *_remarks(found, task)])


def _remarks(found: Distillation, task: TaskInfo) -> Iterator[str]:
    metric = metric_of(task)
    speed = found.student.rows_per_second / found.teacher.rows_per_second
    yield f"The student is {max(speed, 1 / speed):.1f} times as {'fast' if speed >= 1 else 'slow'} as the teacher."
    if found.alone is None:
        return
    gap, gain = (each.score - found.alone.score for each in (found.teacher, found.student))
    difference = metric.show_difference(gain)
    if found.gain_interval is not None:
        low, high = map(metric.show_difference, found.gain_interval)
        difference += f", 95% interval {low} to {high}"
    yield f"Against training alone: {difference}."
    if metric.sign * gain < 0:
        yield f"The student did better without its teacher. That one is in {found.folder / 'alone'}."
    if metric.sign * gap <= 0:
        yield "The teacher is no better than the student alone, so there was no gap to close."
    elif metric.sign * gain > 0:
        yield f"That is {gain / gap:.0%} of the gap to the teacher."
    if not found.unlabelled_rows:
        yield "A student gains most from text that the teacher has not learnt. Give some with --unlabelled."
