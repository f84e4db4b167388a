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

    def example(self, task: TaskInfo, has_template: bool, cut: str) -> str:
        texts = '["the context"] * len(options), options' if task.text_columns and not has_template else "options"
        return (
            'options = ["the first option, in the template", "the second"]\n'
            f"inputs = tokenizer({texts}, padding=True, {cut})\n"
            "logits = model(**inputs).logits[:, 0]  # One for each option. The largest is the answer."
        )
