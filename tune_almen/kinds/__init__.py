"""The kinds of task. `ensemble.kinds` and `reports.kinds` hold each kind's part of those packages."""

from tune_almen.data.task import TaskInfo
from tune_almen.kinds.base import TaskKind
from tune_almen.kinds.classification import Classification
from tune_almen.kinds.multiple_choice import MultipleChoice
from tune_almen.metrics import Metric, metric_named

KINDS: dict[str, TaskKind] = {kind.name: kind for kind in (Classification(), MultipleChoice())}
"""A train file is of the last kind that it `fits`."""


def kind_of(info: TaskInfo) -> TaskKind:
    return KINDS[info.kind]


def metric_of(info: TaskInfo) -> Metric:
    return metric_named(info.metric, kind_of(info).metrics)
