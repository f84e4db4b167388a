"""The keys of rows that are sent as objects. None is passed over without a word."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from almen_runtime.errors import InputError
from almen_runtime.prediction.reading import Reading
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, listed, quoted, text_key

MOST_KEYS = 200
"""Each key becomes a column. No task has nearly so many, and a table of thousands would hold up other clients."""
_ALIKE = 0.8


def check_key_count(rows: list[Any]) -> None:
    """Rows with keys of their own would make a vast table, and hold up every other client."""
    level: list[tuple[tuple[str, ...], dict[str, Any]]] = [((), row) for row in rows if isinstance(row, dict)]
    count = 0
    while level:
        children = [((*path, key), value) for path, row in level for key, value in row.items()]
        if (count := count + len({path for path, _ in children})) > MOST_KEYS:
            raise InputError(f"The rows have more than {MOST_KEYS} different keys. Send only the task's columns.")
        level = [(path, value) for path, value in children if isinstance(value, dict)]


def key_warnings(sent: list[Any], table: Table, rows: Split, task: TaskInfo) -> Iterator[str]:
    """A further key changes no answer, so it gets a warning. One that stands in for a column of the task is refused."""
    if not any(isinstance(row, dict) for row in sent):
        return
    _check_texts(sent, rows, task)
    read = Reading().roles_in(table, task).used
    if unread := [column for column in table.columns if not any(_holds(column, name) for name in read)]:
        _check_not_mistyped(sent, [key for key in unread if key not in task.file_columns], task)
        yield f"Warning: the models do not read {listed(unread)}. They read {listed(task.inputs)}."


def _holds(column: str, name: str) -> bool:
    """A name may be a path into a column, such as `messages.0.content`."""
    return column == name or re.match(rf"{re.escape(column)}[.\[]", name, re.IGNORECASE) is not None


def _check_texts(sent: list[Any], rows: Split, task: TaskInfo) -> None:
    """An empty text gets an answer and a warning, but a mistyped key must not pass for one."""
    for number, (row, texts) in enumerate(zip(sent, rows.texts, strict=False), 1):
        if "" in texts and isinstance(row, dict) and not any(map(_is_blank, row.values())):
            raise InputError(f"Row {number} lacks {task.text_columns[texts.index('')]!r}.")


def _is_blank(value: Any) -> bool:
    return isinstance(value, str | list) and not "".join(map(str, value)).strip()


def _check_not_mistyped(sent: list[Any], unknown: list[str], task: TaskInfo) -> None:
    """A row may lack some columns, such as its last options. With a mistyped one, it would get a wrong answer."""
    inputs = {text_key(name): name for name in task.inputs}
    meant = {key: get_close_matches(text_key(key), inputs, cutoff=_ALIKE) for key in unknown}
    for number, row in enumerate(sent, 1):
        suspects = [key for key in row if meant.get(key)] if isinstance(row, dict) else []
        given = set(map(text_key, row)) if suspects else set()
        for key in suspects:
            if lacking := [inputs[name] for name in meant[key] if name not in given]:
                raise InputError(f"Row {number} lacks {lacking[0]!r}, and has {quoted(key)}. Rename or remove that.")
