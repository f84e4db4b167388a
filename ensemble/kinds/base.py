"""What a kind of task defines for ensembles."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ensemble.members.external.member_files import read_member_file
from ensemble.members.screening import collapse
from ensemble.methods.calibration import Answers, Calibration, Objective
from ensemble.methods.combiners import COMBINERS
from search_spaces.errors import InputError
from tune_almen.data.task import Split, TaskInfo
from tune_almen.kinds import kind_of, metric_of
from tune_almen.metrics import Array
from tune_almen.store.members import Logits


class EnsembleKind:
    """The defaults suit logits that a softmax turns into the probability of each label."""

    job: str
    """What such an ensemble does, for its model card."""
    methods: Sequence[str] = tuple(COMBINERS)
    read_external = staticmethod(read_member_file)
    why_useless = staticmethod(collapse)

    def objective(self, task: TaskInfo) -> Objective:
        return Objective(metric_of(task), task.positive, kind_of(task).strata)

    def aligned(self, logits: Logits, name: str, own: TaskInfo, task: TaskInfo) -> Logits:
        """The logits of a member whose task is `own`, in the label order of `task`."""
        if own.labels == task.labels:
            return logits
        if sorted(own.labels) != sorted(task.labels):
            raise InputError(
                f"{name} has the labels {', '.join(own.labels)}, and the others have {', '.join(task.labels)}. "
                "Combine only members of one task."
            )
        columns = [own.labels.index(label) for label in task.labels]
        labels = None if logits.labels is None else np.argsort(columns)[logits.labels]
        return Logits(logits.ids, labels, logits.values[:, columns])

    def probabilities(self, answers: Answers) -> Array:
        return np.exp(answers.log_probabilities)

    def added_columns(self, task: TaskInfo) -> list[str]:
        """The columns that follow `prediction`, one for each column of `probabilities`."""
        return [f"probability_{label}" for label in task.labels]

    def predictions(self, task: TaskInfo, answers: Array, rows: Split | None) -> list[Any]:
        """The answers as the data wrote its labels. `rows` is None in a fit without a run."""
        return kind_of(task).label_values(task, answers)

    def columns(self, task: TaskInfo, ids: list[str], answers: Answers, rows: Split | None) -> dict[str, Sequence[Any]]:
        """A table of predictions, which is the same from `fit` and from `predict`."""
        added = zip(self.added_columns(task), self.probabilities(answers).T.tolist(), strict=False)
        return {"id": ids, "prediction": self.predictions(task, answers.predictions, rows), **dict(added)}

    def example_row(self, task: TaskInfo) -> list[dict[str, str]]:
        """For the model card: the sequences of one row, each with the parts that a template names."""
        return [dict(zip(kind_of(task).placeholders(task), ("a text", "a second text"), strict=False))]

    def example_answer(self, task: TaskInfo, calibration: Calibration) -> str:
        """For the model card: code that turns a row's combined `logits` into what `predict` gives."""
        is_shifted = calibration.shifted_class is not None
        positive = f"positive = torch.eye({len(task.labels)})[{calibration.shifted_class}]\n" * is_shifted
        bias, cutoff = f" + {calibration.bias!r} * positive", f" - {calibration.cutoff!r} * positive"
        return (
            f"{positive}probabilities = (logits / {calibration.temperature!r}{bias * is_shifted}).softmax(-1)\n"
            f"labels = {list(task.labels)!r}\nprediction = labels[torch.argmax(logits{cutoff * is_shifted})]"
        )
