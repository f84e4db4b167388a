"""The kinds of task. `ensemble.kinds` and `reports.kinds` hold each kind's part of those packages."""

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.rows.roles import Roles
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table
from tune_almen.kinds.base import TaskKind
from tune_almen.kinds.classification import Classification
from tune_almen.kinds.multi_label import MultiLabel
from tune_almen.kinds.multiple_choice import MultipleChoice
from tune_almen.kinds.regression import Regression
from tune_almen.kinds.tagging import Tagging
from tune_almen.metrics import Metric, metric_named

KINDS: dict[str, TaskKind] = {
    kind.name: kind for kind in (Classification(), MultipleChoice(), Regression(), MultiLabel(), Tagging())
}
"""A train file is of the last kind that it `fits`."""


def kind_of(info: TaskInfo) -> TaskKind:
    return KINDS[info.kind].for_task(info)


def metric_of(info: TaskInfo) -> Metric:
    return metric_named(info.metric, kind_of(info).metrics)


def kind_named(title: str) -> TaskKind:
    """Case and hyphens don't count."""
    by_title = {kind.title.replace("-", ""): kind for kind in KINDS.values()}
    if (key := title.lower().replace("-", "").replace("_", "").replace(" ", "")) not in by_title:
        raise InputError(
            f"There is no kind of task {title!r}. Use one of {', '.join(k.title for k in KINDS.values())}."
        )
    return by_title[key]


def kind_for(train: Table, roles: Roles, named: str | None, notify: Notify, stored: TaskInfo | None = None) -> TaskKind:
    """The kind that is `named`, that of a run that goes on, or the one that the train file fits."""
    if named is not None:
        kind = kind_named(named)
        if bool(roles.choice_columns) != kind.has_options:
            mend = "Name their columns with --choices" if kind.has_options else "Leave out --choices or --kind"
            raise InputError(f"A task of the kind {kind.title} has {'' if kind.has_options else 'no '}options. {mend}.")
        return kind
    if stored is not None and bool(roles.choice_columns) == kind_of(stored).has_options:
        return kind_of(stored)
    kind = next(kind for kind in reversed(KINDS.values()) if kind.fits(train, roles))
    if kind.has_classes:
        for note in filter(None, (other.other_reading(train, roles) for other in KINDS.values())):
            notify(f"The labels are read as classes. {note}")
    elif not kind.has_options:
        notify(f"The task is read as {kind.title}. --kind names another.")
    return kind
