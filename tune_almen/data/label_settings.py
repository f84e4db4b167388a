"""The settings that say how labels are read. A task remembers them, so that its later files are read alike."""

from typing import Any

from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import label_key
from search_spaces.schema import Data
from tune_almen.labels.numbers import MISSING_NUMBERS


def remembered(data: Data, stored: TaskInfo | None) -> dict[str, Any]:
    """Fields of `TaskInfo`. A run that goes on keeps those that it began with."""
    given = {"label_separator": data.label_separator, "dropped_labels": data.drop_labels, "tag_names": data.tag_names}
    if stored is not None:
        return given | {"kept_labels": stored.kept_labels, "offsets": stored.offsets}
    return given | {"kept_labels": data.keep_labels, "offsets": data.offsets}


def as_first_read(data: Data, stored: TaskInfo | None) -> Data:
    """For a run that goes on: its classes stay apart, and none of them becomes a mark for a missing label."""
    if stored is None:
        return data
    kept, offsets = stored.kept_labels, stored.offsets
    if kept is None:  # A run that does not record these took all such labels and offsets as they stood.
        kept, offsets = ("[]", *MISSING_NUMBERS), "characters"
    dropped = set(map(label_key, data.drop_labels))
    own = [label for label in (*stored.labels, *kept) if label_key(label) not in dropped]
    keep = tuple(dict.fromkeys([*own, *data.keep_labels]))
    return data.model_copy(update={"keep_labels": keep, "offsets": data.offsets or offsets})


def for_new_rows(task: TaskInfo, drop: tuple[str, ...], separator: str | None) -> Data:
    return Data(
        drop_labels=tuple(dict.fromkeys(("", *task.dropped_labels, *drop))),
        keep_labels=tuple(dict.fromkeys((*task.labels, *(task.kept_labels or ())))),
        label_separator=separator or task.label_separator or None,
        tag_names=task.tag_names,
    ).model_copy(update={"offsets": task.offsets})
