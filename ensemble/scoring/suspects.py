"""The rows whose labels are likeliest wrong."""

from dataclasses import replace

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.answers.forms import Columns
from almen_runtime.arrays import Array
from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.task_info import TaskInfo
from ensemble.kinds import ensemble_kind
from ensemble.scoring.labelled import LabelledRows


def ranked_suspects(task: TaskInfo, predictions: Array, probabilities: Array, labels: Array) -> tuple[Array, Array]:
    """The rows on which answer and label disagree, from the label likeliest to be wrong, and the score of each."""
    kind = ensemble_kind(task)
    error_scores = kind.label_error_scores(predictions, probabilities, labels)
    rows = np.flatnonzero(kind.contradicts(predictions, probabilities, labels))
    rows = rows[np.argsort(-error_scores[rows], kind="stable")]
    return rows, error_scores[rows]


def suspect_columns(labelled: LabelledRows, answers: Answers) -> Columns:
    """With each row's place in its file, and all its cells. The answers are among the labels of `labelled.task`."""
    task, table, split = labelled.task, labelled.table, labelled.rows
    kind, labels = ensemble_kind(task), flat_labels(split.known_labels)
    rows, error_scores = ranked_suspects(task, answers.predictions, kind.probabilities(answers), labels)
    predicted = kind.columns(task, split.ids, answers, split)
    given = kind.columns(task, split.ids, replace(answers, predictions=labels), split)
    shown = "tags" if "tags" in predicted else "prediction"
    whole: Columns = {
        "id": split.ids,
        "prediction": predicted[shown],
        "given_label": given[shown],
        "doubt": [],
        "place": [table.place(row) for row in range(len(table))],
    }
    for name, cells in zip(table.columns, table.cells, strict=True):
        if cells != whole.get(name):
            whole[f"input_{name}" if name in whole else name] = cells
    columns: Columns = {}
    for name, values in whole.items():
        columns[name] = error_scores.round(3).tolist() if name == "doubt" else [values[row] for row in rows]
    return columns
