"""Which reader takes another tool's files, for each kind of task."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.paths import user_path
from almen_runtime.rows.task_info import TaskInfo
from ensemble.members.external.label_files import read_labels
from ensemble.members.external.member_files import Reading, read_member_file
from ensemble.members.external.other_kinds import read_label_sets, read_numbers, read_tags
from ensemble.members.external_files import ExternalFiles
from ensemble.members.pool import Rows


def _test_labels(files: ExternalFiles, task: TaskInfo, rows: Rows | None, notify: Notify) -> Rows:
    _, labelled = read_labels(files, "test", task, notify)
    return labelled


def _test_tags(files: ExternalFiles, task: TaskInfo, rows: Rows | None, notify: Notify) -> Rows:
    source = user_path(files.test_labels) if isinstance(files.test_labels, str) else files.test_labels
    tags = read_tags(source, task, rows, **files.text_format).logits
    assert rows is not None
    return replace(rows, labels=tags.values.argmax(axis=1), source="--test-labels")


@dataclass(frozen=True)
class Readers:
    member: Callable[..., Reading]
    """Of a file of `--member`."""
    test_labels: Callable[[ExternalFiles, TaskInfo, Rows | None, Notify], Rows] = _test_labels
    """Of `--test-labels`. It is given the run's test rows, if there is a run."""


READERS = {
    "classification": Readers(read_member_file),
    "choice": Readers(read_member_file),
    "multi-label": Readers(read_label_sets),
    "regression": Readers(read_numbers),
    "tagging": Readers(read_tags, _test_tags),
}


def readers_of(task: TaskInfo) -> Readers:
    if task.kind not in READERS:
        raise InputError(f"Other tools' files cannot be read for {task.kind}. Leave out --member and --test-labels.")
    return READERS[task.kind]
