"""The train rows whose labels are likeliest wrong. Only with folds are they answered by models that lack them."""

from collections.abc import Iterator

import numpy as np

from almen_runtime.readout.kinds import readout_of
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.wording import counted
from ensemble.record import Ensemble
from ensemble.scoring.suspects import ranked_suspects
from reports.blocks import Block, Table
from reports.report_data import AnswersShown
from tune_almen.formatting import TextTable
from tune_almen.kinds import kind_of
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.run import Run

SUSPECTS = 100
"""About as many as a person checks in one sitting."""


def suspect_blocks(ensemble: Ensemble, runs: list[Run]) -> Iterator[Block]:
    if not runs or runs[0].folds == 1 or (answered := EnsembleFolder(ensemble.folder).answered("dev")) is None:
        return
    data, task = AnswersShown(ensemble, answered, "train", runs[0].split("dev")), ensemble.task
    suspects, error_scores = ranked_suspects(task, data.predictions, answered.probabilities, data.labels)
    ids = readout_of(task).row_ids(answered.ids)
    labels, answers = (readout_of(task).by_row(each, answered.ids) for each in (data.labels, data.predictions))
    rows = [
        {
            "id": ids[row],
            "text": data.text(ids[row]),
            "label": _shown(task, labels[row : row + 1]),
            "predicted": _shown(task, answers[row : row + 1]),
            "doubt": f"{error_score:.1f}",
        }
        for row, error_score in zip(suspects[:SUSPECTS], error_scores, strict=False)
    ]
    if rows:
        title = (
            f"The train labels likeliest to be wrong, of {counted(len(suspects), 'row')} that the ensemble contradicts"
        )
        note = "Each row was answered by models that had not seen it. Check these by hand: the ensemble errs too."
        yield Table("suspect-labels", TextTable(title, rows), note)


def _shown(task: TaskInfo, label: np.ndarray) -> str:
    (value,) = kind_of(task).label_values(task, label)
    if isinstance(value, list):
        return ", ".join(value) or "(none)"
    if isinstance(value, float):
        return f"{value:.6g}"
    return value
