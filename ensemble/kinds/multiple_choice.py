"""Ensembles for multiple choice."""

from typing import Any

from ensemble.kinds.base import EnsembleKind
from tune_almen.data.task import Split, TaskInfo
from tune_almen.metrics import Array
from tune_almen.store.members import Logits


class MultipleChoice(EnsembleKind):
    job = "picks one of a row's options"

    def aligned(self, logits: Logits, name: str, own: TaskInfo, task: TaskInfo) -> Logits:
        """Options are positions, whatever they are called."""
        is_alike = own.kind == task.kind and len(own.labels) == len(task.labels)
        return logits if is_alike else super().aligned(logits, name, own, task)

    def predictions(self, task: TaskInfo, answers: Array, rows: Split | None) -> list[Any]:
        if task.labels_are_option_texts and rows is not None and rows.choices is not None:
            return [options[answer] for options, answer in zip(rows.choices, answers.tolist(), strict=True)]
        return super().predictions(task, answers, rows)

    def example_row(self, task: TaskInfo) -> list[dict[str, str]]:
        context = {"context": "a text"} if task.text_columns else {}
        return [context | {"option": option} for option in ("the first option", "the second option")]
