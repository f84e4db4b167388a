"""Ensembles for multiple choice."""

import numpy as np

from almen_runtime.answers.forms import OptionForm
from almen_runtime.arrays import Array
from almen_runtime.rows.task_info import TaskInfo
from ensemble.kinds.base import EnsembleKind
from ensemble.kinds.label_errors import surprisal
from tune_almen.store.members import Logits


class MultipleChoice(OptionForm, EnsembleKind):
    job = "picks one of a row's options"

    def aligned(self, logits: Logits, name: str, own: TaskInfo, task: TaskInfo) -> Logits:
        """Options are positions, whatever they are called."""
        is_alike = own.kind == task.kind and len(own.labels) == len(task.labels)
        return logits if is_alike else super().aligned(logits, name, own, task)

    def label_error_scores(self, predictions: Array, probabilities: Array, labels: Array) -> Array:
        """Which positions are confused says nothing."""
        return surprisal(probabilities[np.arange(len(labels)), labels])

    def example_row(self, task: TaskInfo) -> list[dict[str, str]]:
        context = {"context": "a text"} if task.text_columns else {}
        return [context | {"option": option} for option in ("the first option", "the second option")]
