"""The columns by which a program routes a row: its confidence, its likeliest labels, and whether to abstain."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..rows.split import Split
from ..rows.task_info import TaskInfo
from .calibrations import Answers
from .forms import AnswerForm, Columns


@dataclass(frozen=True)
class Routing:
    confidence: bool = False
    top_k: int | None = None
    abstain_below: float | None = None

    def check(self, form: AnswerForm, task: TaskInfo) -> None:
        if self.top_k is not None and not form.ranks_labels:
            raise InputError(
                f"--top-k ranks a row's labels, and a task of the kind {task.kind} has none. Leave it out."
            )
        if (self.confidence or self.abstain_below is not None) and not form.has_confidence:
            raise InputError(
                f"An answer of the kind {task.kind} has an interval, and no confidence. Leave out --confidence and "
                "--abstain-below."
            )
        if self.top_k is not None and (not isinstance(self.top_k, int | np.integer) or self.top_k < 1):
            raise InputError(f"--top-k is {self.top_k!r}. Give a whole number of 1 or more.")
        if self.abstain_below is not None and not 0 <= self.abstain_below <= 1:
            raise InputError(f"--abstain-below is {self.abstain_below:g}. Give a confidence from 0 to 1, such as 0.8.")

    def names(self, task: TaskInfo) -> list[str]:
        """Of the columns that it adds."""
        names = []
        if self.confidence or self.abstain_below is not None:
            names.append("confidence")
        if self.abstain_below is not None:
            names.append("abstained")
        for rank in range(1, min(self.top_k or 0, len(task.labels)) + 1):
            names += [f"top_{rank}", f"top_{rank}_probability"]
        return names

    def columns(self, form: AnswerForm, task: TaskInfo, rows: Split, answers: Answers) -> Columns:
        """The form's own, with these after `prediction`. A row on which it abstains has no prediction."""
        own = form.columns(task, rows.ids, answers, rows)
        added: list[list[object]] = []
        if self.confidence or self.abstain_below is not None:
            added.append((confidence := form.confidence(answers)).tolist())
        if self.abstain_below is not None:
            added.append(abstained := (confidence < self.abstain_below).tolist())
            for name in own.keys() & {"prediction", "tags"}:
                own[name] = [None if is_out else each for each, is_out in zip(own[name], abstained, strict=True)]
        if self.top_k is not None:
            chances, lines = form.probabilities(answers), np.arange(len(rows))
            for labels in np.argsort(-answers.log_probabilities, axis=1, kind="stable").T[: self.top_k]:
                is_there = np.isfinite(answers.log_probabilities[lines, labels])  # A row may have fewer options.
                named = zip(form.label_names(task, labels, rows), is_there, strict=True)
                added.append([name if has else None for name, has in named])
                added.append(chances[lines, labels].tolist())
        first = {name: own[name] for name in ("id", "prediction")}
        return first | dict(zip(self.names(task), added, strict=True)) | own
