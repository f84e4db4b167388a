"""Ensembles of classifiers."""

from ensemble.kinds.base import EnsembleKind
from tune_almen.data.task import TaskInfo


class Classification(EnsembleKind):
    job = "gives a row one of its labels"

    def example(self, task: TaskInfo, has_template: bool, cut: str) -> str:
        texts = '"the first text", "the second"' if len(task.text_columns) == 2 and not has_template else '"a text"'
        return f"inputs = tokenizer({texts}, {cut})\nlogits = model(**inputs).logits[0]  # One for each label."
