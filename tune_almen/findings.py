"""The checks of a task's rows, in sentences. They stand in the plan, and beside the score wherever that is shown."""

from collections.abc import Iterator

from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.wording import counted
from tune_almen.data_checks import DataChecks, SplitTest
from tune_almen.kinds import metric_of


def findings(checks: DataChecks, task: TaskInfo) -> Iterator[str]:
    """Only what bears on the score. Of a row they quote only `dev_from`, which an export leaves out."""
    if checks.repeats:
        yield (
            f"{checks.repeats:,} of {checks.rows:,} train rows repeat another, exactly or nearly. Repeats stay on one "
            "side of every split."
        )
    used = {test.role: test for test in checks.tests if test.is_used}
    if checks.groups is not None:
        by = "the signature that ends them" if task.group_column is None else repr(task.group_column)
        yield f"Rows are kept together by {by}, in {counted(checks.groups, 'group')}.{_why(used.get('group'), task)}"
    if task.time_column is not None:
        since = "" if checks.dev_from is None else f", from {checks.dev_from} on"
        yield f"Rows are held out by the time in {task.time_column!r}{since}.{_why(used.get('time'), task)}"
    shared = "" if checks.groups is None else " or share a group with them"
    if checks.dev_replaced:
        yield f"Nearly all the given dev rows repeat train rows{shared}, so dev was held out of train instead."
    for split, count in checks.overlaps.items():
        earlier, rows = "train" if split == "dev" else "train or dev", counted(count, f"{split} row")
        inherited = ", in this run or in the one that it started from" if checks.is_inherited else ""
        if checks.is_inherited and split == "dev":
            inherited += ", or that suggest chose"
        yield f"Left out of the score and of every choice: {rows} that repeat {earlier} rows{shared}{inherited}."


def _why(test: SplitTest | None, task: TaskInfo) -> str:
    if test is None:
        return ""
    metric = metric_of(task)
    return (
        f" A quick model has the {metric.title} {metric.show(test.random_score)} on a random split, and "
        f'{metric.show(test.score)} on this one. --{test.role} "" turns it off.'
    )
