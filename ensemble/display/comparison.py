"""A comparison of two models as tables and sentences."""

from collections.abc import Iterator

from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.wording import counted
from ensemble.display.costs import show_cost
from ensemble.kinds import ensemble_kind
from ensemble.scoring.comparison import ClassChange, Comparison
from tune_almen.formatting import TextTable
from tune_almen.kinds import metric_of

_CLASSES = 10
_VERDICTS = {"better": "The new model is better", "worse": "The new model is worse", "unclear": "That could be chance"}


def comparison_text(task: TaskInfo, found: Comparison) -> str:
    """The verdict comes last, where a terminal leaves it in sight."""
    tables = [table.text() for table in _tables(task, found) if table.rows]
    return "\n\n".join([*tables, "\n".join(_sentences(task, found))])


def _tables(task: TaskInfo, found: Comparison) -> Iterator[TextTable]:
    metric, unit = metric_of(task), ensemble_kind(task).counted_unit
    gained = [each for each in reversed(found.classes) if each.new_f1 > each.old_f1]
    lost = [each for each in found.classes if each.new_f1 < each.old_f1]
    for verb, classes in (("gained", gained), ("lost", lost)):
        more = f" ({_CLASSES} of {len(classes):,}; --json has all)" if len(classes) > _CLASSES else ""
        yield TextTable(f"The labels that {verb}{more}", [_class_row(each, unit) for each in classes[:_CLASSES]])
    rows = [
        {
            "model": name,
            metric.title: metric.show(each.score),
            "members": str(each.cost.models),
            "GFLOP a row": show_cost(each.cost.flops_per_row),
            "MB": f"{each.cost.bytes / 1e6:,.1f}",
        }
        for name, each in (("new", found.new), ("old", found.old))
    ]
    yield TextTable("Both models on the same rows", rows)


def _class_row(change: ClassChange, unit: str) -> dict[str, str]:
    old, new = 100 * change.old_f1, 100 * change.new_f1
    scores = {"old F1": f"{old:.1f}", "new F1": f"{new:.1f}", "change": f"{new - old:+.1f}"}
    return {"label": change.label, **scores, unit: str(change.rows)}


def _sentences(task: TaskInfo, found: Comparison) -> Iterator[str]:
    metric = metric_of(task)
    low, high = map(metric.show_difference, found.interval)
    yield (
        f"New less old, in {metric.title} on {counted(found.rows, 'row')}: {metric.show_difference(found.difference)}, "
        f"95% interval {low} to {high}. {_VERDICTS[found.verdict]}."
    )
    if found.rows_left_out:
        yield f"That leaves out {counted(found.rows_left_out, 'row')} that one model or both have seen."
    if found.groups < found.rows:
        yield f"The interval rests on {counted(found.groups, 'group')} of like rows, or of rows from one source."
    for name, each in (("new", found.new), ("old", found.old)):
        if each.may_have_seen:
            yield f"The {name} model may have seen some of these rows, so its score may be too good."
    listing = f" {found.changes_file} lists them." if found.changes_file and found.fixed + found.broken else ""
    yield f"It fixed {counted(found.fixed, 'row')} and broke {found.broken:,}.{listing}"
    if found.passes:
        yield f"It passes --min-gain {found.min_gain:g}."


def gate_failure(task: TaskInfo, found: Comparison) -> str:
    metric = metric_of(task)
    least = min(metric.sign * end for end in found.interval)
    cause = f"its gain may be as little as {least:.3g}"
    if found.min_gain is not None and least >= found.min_gain:
        cause = "it may have seen some of these rows. Give its run, or name its train files with --exclude"
    return f"The new model fails --min-gain {found.min_gain:g}: {cause}."
