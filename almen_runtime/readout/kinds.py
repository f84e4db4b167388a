"""The readout of each kind of task."""

from ..rows.task_info import TaskInfo
from .base import NumberReadout, Readout
from .options import OptionReadout
from .words import WordReadout

ONE_SEQUENCE = Readout()
READOUTS: dict[str, Readout] = {"choice": OptionReadout(), "tagging": WordReadout(), "regression": NumberReadout()}
"""A row of any other kind is one sequence."""


def readout_of(task: TaskInfo) -> Readout:
    return READOUTS.get(task.kind, ONE_SEQUENCE)
