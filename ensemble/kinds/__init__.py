"""Each kind of task's part in combining, predicting and exporting."""

from almen_runtime.answers.calibrations import Calibration
from almen_runtime.rows.task_info import TaskInfo
from ensemble.kinds.base import EnsembleKind
from ensemble.kinds.classification import Classification
from ensemble.kinds.multi_label import MultiLabel
from ensemble.kinds.multiple_choice import MultipleChoice
from ensemble.kinds.regression import Regression
from ensemble.kinds.tagging import Tagging
from ensemble.methods.calibration import Objective
from ensemble.record import Ensemble
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.records import DamageError

KINDS: dict[str, EnsembleKind] = {
    "classification": Classification(),
    "choice": MultipleChoice(),
    "multi-label": MultiLabel(),
    "regression": Regression(),
    "tagging": Tagging(),
}


def ensemble_kind(task: TaskInfo) -> EnsembleKind:
    return KINDS[task.kind].for_task(task)


def objective_of(task: TaskInfo) -> Objective:
    return ensemble_kind(task).objective(task)


def calibration_of(ensemble: Ensemble) -> Calibration:
    result, objective = ensemble.result, objective_of(ensemble.task)
    if len(result.details) != ensemble_kind(ensemble.task).detail_count(ensemble.task):
        folder = EnsembleFolder(ensemble.folder)
        raise DamageError(folder.record_file, f"the details of {ensemble.chosen} do not fit its task", folder.mend)
    return objective.calibration(
        result.temperature, objective.shifted_class, result.bias, result.cutoff, result.details
    )
