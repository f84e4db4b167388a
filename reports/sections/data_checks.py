"""What the search's checks found in the rows: repeats, groups, conflicting labels and drift."""

from collections.abc import Iterator

from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.wording import counted
from reports.blocks import Table
from tune_almen.data_checks import DataChecks, SplitTest
from tune_almen.formatting import TextTable
from tune_almen.kinds import metric_of

_SIGNATURE = "the texts' signatures"


def check_blocks(checks: DataChecks, task: TaskInfo) -> Iterator[Table]:
    found = {
        "Repeats": _repeats(checks),
        "Groups": _groups(checks, task),
        "Conflicting labels": _conflicts(checks),
        "Drift": _drift(checks, task),
        "Overlap": _overlap(checks),
    }
    rows = [{"check": check, "found": words} for check, words in found.items()]
    yield Table("checks", TextTable(f"The checks of {counted(checks.rows, 'train row')}", rows))
    if checks.tests:
        title = f"Does a random split flatter the score? A quick model's {metric_of(task).title}"
        rows = [_test_row(test, task) for test in checks.tests]
        yield Table("split-tests", TextTable(title, rows), "The tests run on a sample of train.")
    examples = {"repeats": checks.repeated_ids, "conflicting labels": checks.conflicting_ids}
    if rows := [{"example of": name, "train ids": ", ".join(ids)} for name, sets in examples.items() for ids in sets]:
        note = "The repeats are a few rows from each of the largest sets."
        yield Table("check-examples", TextTable("Rows to look at", rows), note if checks.repeated_ids else "")


def _repeats(checks: DataChecks) -> str:
    if not checks.repeats:
        return "No row repeats another."
    return f"Rows that repeat another, exactly or nearly: {checks.repeats:,} ({checks.repeats / checks.rows:.1%})."


def _groups(checks: DataChecks, task: TaskInfo) -> str:
    if checks.groups is not None:
        return f"{counted(checks.groups, 'group')}, by {task.group_column or _SIGNATURE}. Each stays on one side."
    if any(test.role == "group" for test in checks.tests):
        return "None are used: a random split did not flatter the score."
    return "No column was used or tested. If rows share a customer, an author or a thread, name it with --group."


def _conflicts(checks: DataChecks) -> str:
    if not checks.conflicts:
        return "No text has two labels."
    return f"Rows with the words of an earlier one, and another label: {checks.conflicts:,}."


def _drift(checks: DataChecks, task: TaskInfo) -> str:
    if task.time_column is not None:
        since = "" if checks.dev_from is None else f" Dev has those from {checks.dev_from} on."
        return f"Rows are held out by the time in {task.time_column}.{since}"
    if any(test.role == "time" for test in checks.tests):
        return "None shows: the latest rows score about as a random sample does."
    return "No column of dates was used or tested. To hold out the latest rows, name one with --time."


def _overlap(checks: DataChecks) -> str:
    found = [
        f"{split.capitalize()} rows that overlap an earlier split, and are not scored: {count:,}."
        for split, count in checks.overlaps.items()
    ]
    if checks.dev_replaced:
        found.insert(0, "The given dev rows overlap train so much that others were held out.")
    return " ".join(found) or "No dev or test row repeats an earlier split."


def _test_row(test: SplitTest, task: TaskInfo) -> dict[str, str]:
    show = metric_of(task).show
    return {
        "held out by": test.column or _SIGNATURE,
        "as": test.role,
        "at random": show(test.random_score),
        "held out": show(test.score),
        "flatters": "yes" if test.flatters else "no",
        "used": "yes" if test.is_used else "no",
    }
