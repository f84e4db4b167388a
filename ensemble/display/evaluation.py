"""An evaluation as tables and sentences."""

from collections.abc import Iterator

import numpy as np

from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.wording import counted
from ensemble.display.class_scores import score_rows
from ensemble.kinds import ensemble_kind
from ensemble.scoring.evaluation import Evaluation
from tune_almen.formatting import TextTable
from tune_almen.kinds import kind_of, metric_of

_CLASSES, _CONFUSIONS = 20, 10
"""So many rows of each table fit one screen together."""


def evaluation_text(task: TaskInfo, found: Evaluation) -> str:
    tables = [table.text() for table in _tables(task, found) if table.rows]
    return "\n\n".join(["\n".join(_verdict(task, found)), *tables])


def _tables(task: TaskInfo, found: Evaluation) -> Iterator[TextTable]:
    names, unit = tuple(each.label for each in found.classes), ensemble_kind(task).counted_unit
    counts = np.array([(each.right, each.predicted, each.rows) for each in found.classes], int).reshape(-1, 3)
    rows = score_rows("label", names, counts[:, 0], counts[:, 1], counts[:, 2], {}, unit)
    which = (
        "Every label, from"
        if len(rows) <= _CLASSES
        else f"The {_CLASSES} of {len(rows):,} labels (--json has all) with"
    )
    yield TextTable(f"{which} the lowest F1", rows[:_CLASSES])
    rows = [{"label": each.label, "predicted": each.predicted, unit: str(each.count)} for each in found.confusions]
    yield TextTable("The commonest confusions", rows[:_CONFUSIONS])
    rows = [
        {
            "abstains on": f"{each.share:.1%}",
            "--abstain-below": f"{each.abstain_below:.4f}",
            "accuracy of the rest": f"{100 * each.accuracy:.1f}",
        }
        for each in found.abstention
    ]
    yield TextTable("What abstaining buys", rows)


def _verdict(task: TaskInfo, found: Evaluation) -> Iterator[str]:
    metric, metrics = metric_of(task), kind_of(task).metrics
    low, high = map(metric.show, found.interval)
    title = metric.title[0].upper() + metric.title[1:]
    yield f"{title} on {counted(found.rows, 'row')}: {metric.show(found.score)}, 95% interval {low} to {high}."
    others = [
        f"{metrics[name].title} {metrics[name].show(score)}" if name in metrics else f"{name} {100 * score:.1f}"
        for name, score in found.other_scores.items()
        if name != metric.name
    ]
    if others:
        yield f"Also: {', '.join(others)}."
    if found.rows_left_out and found.abstention:
        accuracy = found.abstention[0].accuracy * found.rows / (found.rows + found.rows_left_out)
        yield (
            f"That leaves out {counted(found.rows_left_out, 'row')} with unknown labels. With those as mistakes, the "
            f"accuracy is {100 * accuracy:.1f}."
        )
