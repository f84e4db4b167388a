"""The columns of a table of predictions, which are the same from `fit` and from `predict`."""

from collections.abc import Sequence
from typing import Any

from tune_almen.data.task import TaskInfo
from tune_almen.metrics import Array


def prediction_columns(
    task: TaskInfo, ids: list[str], predictions: Array, probabilities: Array, choices: list[tuple[str, ...]] | None
) -> dict[str, Sequence[Any]]:
    """Answers are written as the data wrote its labels: a class, a position, or the option's own text."""
    names = task.labels
    if task.labels_are_option_texts and choices is not None:
        answers = [options[answer] for options, answer in zip(choices, predictions.tolist(), strict=True)]
    else:
        answers = [names[answer] for answer in predictions.tolist()]
    shares = {f"probability_{name}": column.tolist() for name, column in zip(names, probabilities.T, strict=True)}
    return {"id": ids, "prediction": answers, **shares}
