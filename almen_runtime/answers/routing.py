"""The columns that route a row: its confidence, novelty and likeliest labels, and whether to abstain."""

from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..rows.split import Split
from ..rows.task_info import TaskInfo
from .abstention import AbstentionRule
from .calibrations import Answers
from .forms import AnswerForm, Columns


@dataclass(frozen=True)
class Routing:
    confidence: bool = False
    top_k: int | None = None
    abstain_below: float | None = None
    novelty: bool = False
    rule: AbstentionRule | None = None
    """The ensemble's own, in place of `abstain_below`."""

    def under(self, rule: AbstentionRule | None) -> "Routing":
        """With an ensemble's rule, and the columns that it goes by. A bound on the confidence overrules it."""
        if rule is None or self.abstain_below is not None:
            return self
        return replace(self, confidence=True, novelty=self.novelty or rule.novelty_limit is not None, rule=rule)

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
        if self.abstain_below is not None or self.rule:
            names.append("abstained")
        if self.novelty:
            names.append("novelty")
        for rank in range(1, min(self.top_k or 0, len(task.labels)) + 1):
            names += [f"top_{rank}", f"top_{rank}_probability"]
        return names

    def columns(self, form: AnswerForm, task: TaskInfo, rows: Split, answers: Answers) -> Columns:
        """The form's own, with these after `prediction`. A row on which it abstains has no prediction."""
        return self.added_to(form.columns(task, rows.ids, answers, rows), form, task, rows, answers)

    def added_to(self, own: Columns, form: AnswerForm, task: TaskInfo, rows: Split | None, answers: Answers) -> Columns:
        """`rows` is None in a fit without a run."""
        added: list[list[object]] = []
        if self.confidence or self.abstain_below is not None:
            added.append(form.confidence(answers).tolist())
        if (abstained := self._abstained(form, task, answers)) is not None:
            added.append(abstained)
            for name in own.keys() & {"prediction", "tags"}:
                own[name] = [None if is_out else each for each, is_out in zip(own[name], abstained, strict=True)]
        if self.novelty:
            added.append(form.novelty(answers).tolist())
        if self.top_k is not None and rows is not None:
            chances, lines = form.probabilities(answers), np.arange(len(rows))
            for labels in np.argsort(-answers.log_probabilities, axis=1, kind="stable").T[: self.top_k]:
                is_there = np.isfinite(answers.log_probabilities[lines, labels])  # A row may have fewer options.
                named = zip(form.label_names(task, labels, rows), is_there, strict=True)
                added.append([name if has else None for name, has in named])
                added.append(chances[lines, labels].tolist())
        first = {name: own[name] for name in ("id", "prediction")}
        return first | dict(zip(self.names(task), added, strict=True)) | own

    def _abstained(self, form: AnswerForm, task: TaskInfo, answers: Answers) -> list[object] | None:
        if self.abstain_below is not None:
            return (form.confidence(answers) < self.abstain_below).tolist()
        return None if self.rule is None else self.rule.abstains(form, task, answers).tolist()
