"""Each kind of task's part in combining, predicting and exporting."""

from ensemble.fitting.record import Ensemble
from ensemble.kinds.base import EnsembleKind
from ensemble.kinds.classification import Classification
from ensemble.kinds.multiple_choice import MultipleChoice
from ensemble.methods.calibration import Calibration, Objective
from tune_almen.data.task import TaskInfo

KINDS: dict[str, EnsembleKind] = {"classification": Classification(), "choice": MultipleChoice()}


def ensemble_kind(task: TaskInfo) -> EnsembleKind:
    return KINDS[task.kind]


def objective_of(task: TaskInfo) -> Objective:
    return ensemble_kind(task).objective(task)


def calibration_of(ensemble: Ensemble) -> Calibration:
    result, objective = ensemble.result, objective_of(ensemble.task)
    return objective.calibration(result.temperature, objective.shifted_class, result.bias, result.cutoff)
