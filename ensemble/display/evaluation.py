"""An evaluation as tables and sentences."""

from collections.abc import Iterator

import numpy as np

from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.wording import counted
from ensemble.display.abstention import kept_promise_lines
from ensemble.display.class_scores import score_rows
from ensemble.kinds import ensemble_kind
from ensemble.scoring.evaluation import Evaluation, Score
from ensemble.scoring.seen import Seen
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

    def shown(each: Evaluation | Score) -> str:
        low, high = map(metric.show, each.interval)
        return f"{metric.show(each.score)}, 95% interval {low} to {high}"

    yield f"{metric.title[0].upper()}{metric.title[1:]} on {_which_rows(found)}: {shown(found)}."
    if found.whole_file and found.seen:
        yield (
            f"On the whole file of {found.whole_file.rows:,} rows: {shown(found.whole_file)}. "
            f"Of those, {_seen_rows(found.seen, found.rows_left_out)}."
        )
    if found.seen and found.seen.share_interval and not found.seen.inflates_score:
        yield f"An export can only estimate the share of rows that it has seen: {_estimate(found.seen)}."
    if found.groups < found.rows:
        yield f"The interval rests on {counted(found.groups, 'group')} of like rows, or of rows from one source."
    if unknown := sum(found.unknown_labels.values()):
        yield f"Unknown labels stand {counted(unknown, 'time')} in the file, and each counts as a mistake."
    others = [
        f"{metrics[name].title} {metrics[name].show(score)}" if name in metrics else f"{name} {100 * score:.1f}"
        for name, score in found.other_scores.items()
        if name != metric.name
    ]
    if others:
        yield f"Also: {', '.join(others)}."
    if found.answered and found.min_precision:
        yield from kept_promise_lines(task, found.answered, found.min_precision)


def _which_rows(found: Evaluation) -> str:
    rows, seen = counted(found.rows, "row"), found.seen
    if found.rows_left_out:
        return f"the {rows} that it has not seen"
    if seen is None or not seen.inflates_score:
        return rows
    part = f"about {seen.share:.0%}" if seen.rows is None else "all"
    return f"{rows}, {part} of which it has seen, so this is no score on new rows"


def _seen_rows(seen: Seen, count: int) -> str:
    repeats = f"{count - seen.by_group:,} repeat a train or dev row, exactly or nearly"
    return f"{repeats}, and {seen.by_group:,} are of a group that it has seen" if seen.by_group else repeats


def _estimate(seen: Seen) -> str:
    low, high = seen.share_interval or (seen.share, seen.share)
    return f"{seen.share:.0%}, 95% interval {low:.0%} to {high:.0%}"


def seen_warnings(seen: Seen | None) -> Iterator[str]:
    if seen is None:
        yield "this export has no record of the rows that it has seen. If the file has any, its score is too good."
        return
    if seen.inflates_score and seen.rows is None:
        yield (
            f"the ensemble has learnt or was fitted to a share of these rows: {_estimate(seen)}. That makes its score "
            "look better than it is. An export cannot tell which they are: evaluate its run, which leaves them out."
        )
    elif seen.inflates_score:
        yield f"the ensemble has seen all these rows: {_seen_rows(seen, seen.rows or 0)}. Score it on others."
    if not seen.knows_train:
        yield (
            "only the dev rows can be recognised, since the run has no record of train and its file is gone or "
            "changed. If these rows include train rows, the score is too good."
        )
