"""The rows whose labels are likeliest wrong."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.answers.forms import Columns
from almen_runtime.arrays import Array
from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table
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
    """The answers are among the labels of `labelled.task`."""
    kind, labels = ensemble_kind(labelled.task), flat_labels(labelled.rows.known_labels)
    rows, error_scores = ranked_suspects(labelled.task, answers.predictions, kind.probabilities(answers), labels)
    predicted, given = shown_answers(labelled, answers)
    doubts = np.zeros(len(labelled.rows))
    doubts[rows] = error_scores.round(3)
    whole: Columns = {"id": labelled.rows.ids, "prediction": predicted, "given_label": given, "doubt": doubts.tolist()}
    return with_inputs(whole, labelled.table, rows)


def shown_answers(labelled: LabelledRows, answers: Answers) -> tuple[Sequence[Any], Sequence[Any]]:
    """Each row's answer and its label, in one form."""
    task, split, kind = labelled.task, labelled.rows, ensemble_kind(labelled.task)
    predicted = kind.columns(task, split.ids, answers, split)
    given = kind.columns(task, split.ids, replace(answers, predictions=flat_labels(split.known_labels)), split)
    shown = "tags" if "tags" in predicted else "prediction"
    return predicted[shown], given[shown]


def with_inputs(columns: Columns, table: Table, rows: Array) -> Columns:
    """These rows of the columns, with each one's place in its file, and all its cells."""
    whole: Columns = {**columns, "place": [table.place(row) for row in range(len(table))]}
    for name, cells in zip(table.columns, table.cells, strict=True):
        if cells != whole.get(name):
            whole[f"input_{name}" if name in whole else name] = cells
    return {name: [values[row] for row in rows] for name, values in whole.items()}
