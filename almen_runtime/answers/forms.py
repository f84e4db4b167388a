"""The form that each kind of task gives its answers: their columns, and how sure they are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, runs, starts_of
from ..errors import InputError
from ..readout.words import words_of
from ..rows.split import Split
from ..rows.task_info import TaskInfo
from ..text.words import entities_of, type_names
from .calibrations import Answers, Calibration, Decoding, Line, Thresholds
from .scales import NumberScale

Columns = dict[str, Sequence[Any]]
_LEAST_LOG = -700
"""Its exponential is still above 0 in float64."""


class Claims(NamedTuple):
    """What precision counts: each class, label or entity that is given."""

    rows: Array
    classes: Array
    chances: Array
    """The calibrated probability that each is right."""


class AnswerForm:
    """One of several labels."""

    calibration = Calibration
    has_confidence = ranks_labels = True

    def label_order(self, own: TaskInfo, task: TaskInfo) -> list[int] | slice:
        """Where a member whose task is `own` has each label of `task`."""
        return slice(None) if own.labels == task.labels else [own.labels.index(label) for label in task.labels]

    def in_terms_of(self, task: TaskInfo, own: TaskInfo, logits: Array) -> Array:
        """The logits of such a member, as one of `task` would give them."""
        return logits[:, self.label_order(own, task)]

    def can_combine(self, own: TaskInfo, task: TaskInfo) -> bool:
        try:
            self.label_order(own, task)
        except ValueError:
            return False
        return (own.kind, len(own.labels)) == (task.kind, len(task.labels))

    def probabilities(self, answers: Answers) -> Array:
        return np.exp(answers.log_probabilities)

    def confidence(self, answers: Answers) -> Array:
        """For each row, the calibrated probability that its whole answer is right."""
        return np.exp(answers.log_probabilities[np.arange(len(answers.predictions)), answers.predictions])

    def claims(self, answers: Answers) -> Claims:
        return Claims(self.first_lines(answers), answers.predictions, self.confidence(answers))

    def class_names(self, task: TaskInfo) -> tuple[str, ...]:
        """Of the `classes` of claims."""
        return task.labels

    def first_lines(self, answers: Answers) -> Array:
        """Of each row."""
        return np.arange(len(answers.predictions))

    def with_novelty(self, answers: Answers, novelty: Array) -> Answers:
        """From a value for each row."""
        counts = np.diff(self.first_lines(answers), append=len(answers.predictions))
        return replace(answers, novelty=np.repeat(novelty, counts))

    def novelty(self, answers: Answers) -> Array:
        assert answers.novelty is not None
        return answers.novelty[self.first_lines(answers)]

    def added_columns(self, task: TaskInfo) -> list[str]:
        """The columns that follow `prediction`, one for each column of `probabilities`."""
        return [f"probability_{label}" for label in task.labels]

    def label_values(self, task: TaskInfo, labels: Array) -> list[Any]:
        """Labels or answers as the user wrote them."""
        return [task.labels[label] for label in labels.tolist()]

    def predictions(self, task: TaskInfo, answers: Array, rows: Split | None) -> list[Any]:
        """The answers as the data wrote its labels. `rows` is None in a fit without a run."""
        return self.label_values(task, answers)

    def label_names(self, task: TaskInfo, labels: Array, rows: Split) -> list[str]:
        """The name of one label for each row."""
        return [task.labels[label] for label in labels.tolist()]

    def columns(self, task: TaskInfo, ids: list[str], answers: Answers, rows: Split | None) -> Columns:
        """A table of predictions, which is the same from `fit` and from `predict`."""
        added = zip(self.added_columns(task), self.probabilities(answers).T.tolist(), strict=False)
        return {"id": ids, "prediction": self.predictions(task, answers.predictions, rows), **dict(added)}


class OptionForm(AnswerForm):
    def label_order(self, own: TaskInfo, task: TaskInfo) -> slice:
        """Options are positions, whatever they are called."""
        return slice(None)

    def class_names(self, task: TaskInfo) -> tuple[str, ...]:
        """Positions are no classes."""
        return ()

    def predictions(self, task: TaskInfo, answers: Array, rows: Split | None) -> list[Any]:
        return super().predictions(task, answers, rows) if rows is None else self.label_names(task, answers, rows)

    def label_names(self, task: TaskInfo, labels: Array, rows: Split) -> list[str]:
        if not task.labels_are_option_texts or rows.choices is None:
            return super().label_names(task, labels, rows)
        return ["".join(own[at : at + 1]) for own, at in zip(rows.choices, labels.tolist(), strict=True)]


class LabelSetForm(AnswerForm):
    calibration = Thresholds

    def label_values(self, task: TaskInfo, labels: Array) -> list[Any]:
        return [[task.labels[label] for label in np.flatnonzero(row)] for row in labels]

    def probabilities(self, answers: Answers) -> Array:
        return np.exp(-np.logaddexp(0, -answers.log_probabilities.astype(float)))

    def confidence(self, answers: Answers) -> Array:
        chances = self.probabilities(answers)
        return np.where(answers.predictions, chances, 1 - chances).prod(axis=1)

    def claims(self, answers: Answers) -> Claims:
        rows, labels = np.nonzero(answers.predictions)
        return Claims(rows, labels, self.probabilities(answers)[rows, labels])


class NumberForm(AnswerForm):
    calibration, has_confidence, ranks_labels = Line, False, False

    def label_values(self, task: TaskInfo, labels: Array) -> list[Any]:
        return labels.tolist()

    def label_order(self, own: TaskInfo, task: TaskInfo) -> slice:
        """The one output is named for its column, whatever that is called."""
        return slice(None)

    def in_terms_of(self, task: TaskInfo, own: TaskInfo, logits: Array) -> Array:
        return NumberScale.of(task).converted(logits, NumberScale.of(own))

    def probabilities(self, answers: Answers) -> Array:
        return answers.log_probabilities[:, 1:]

    def added_columns(self, task: TaskInfo) -> list[str]:
        return ["interval_low", "interval_high"]


class EntityForm(AnswerForm):
    calibration, ranks_labels = Decoding, False

    def can_combine(self, own: TaskInfo, task: TaskInfo) -> bool:
        return super().can_combine(own, task) and (own.word_cuts or ()) == (task.word_cuts or ())

    def label_values(self, task: TaskInfo, labels: Array) -> list[Any]:
        return [[task.labels[tag] for tag in row.tolist()] for row in labels]

    def row_starts(self, probabilities: Array) -> Array:
        return np.flatnonzero(probabilities[:, -1] == 0)

    def probabilities(self, answers: Answers) -> Array:
        """Only the tags that a row's first word cannot have are given exactly 0."""
        logs = answers.log_probabilities
        return np.exp(np.where(logs > -np.inf, np.maximum(logs, _LEAST_LOG), -np.inf))

    def confidence(self, answers: Answers) -> Array:
        return np.multiply.reduceat(super().confidence(answers), self.first_lines(answers))

    def claims(self, answers: Answers) -> Claims:
        """An entity is as sure as its least sure word."""
        starts, stops, types = entities_of(answers.predictions, answers.log_probabilities.shape[1] // 2)
        of_words = super().confidence(answers)[runs(starts, stops - starts)]
        rows = np.searchsorted(self.first_lines(answers), starts, side="right") - 1
        return Claims(rows, types, np.minimum.reduceat(of_words, starts_of(stops - starts)[:-1]))

    def class_names(self, task: TaskInfo) -> tuple[str, ...]:
        return type_names(task.labels)

    def first_lines(self, answers: Answers) -> Array:
        return np.flatnonzero(answers.log_probabilities[:, -1] == -np.inf)

    def added_columns(self, task: TaskInfo) -> list[str]:
        return ["tags"]

    def columns(self, task: TaskInfo, ids: list[str], answers: Answers, rows: Split | None) -> Columns:
        """Offsets count the characters of the user's text. For tokens, that is the tokens with one space between."""
        assert rows is not None, "tags are combined only with a run, which has the texts"
        spans, tags, start = [], [], 0
        for (text,), words in zip(rows.texts, words_of(rows), strict=True):
            is_empty = words[0, 1] == 0  # Such a text has one word of no length.
            own = np.zeros(1, int) if is_empty else answers.predictions[start : start + len(words)]
            chances = np.exp(answers.log_probabilities[start + np.arange(len(words)), own])
            spans.append(_spans(text, words, own, chances, type_names(task.labels)))
            tags.append([] if is_empty else [task.labels[tag] for tag in own.tolist()])
            start += len(words)
        return {"id": rows.ids, "prediction": spans, **({"tags": tags} if rows.is_tokenized else {})}


def _spans(text: str, words: Array, tags: Array, chances: Array, types: tuple[str, ...]) -> list[dict[str, Any]]:
    found = []
    for first, stop, label in zip(*entities_of(tags, len(types)), strict=True):
        start, end = int(words[first, 0]), int(words[stop - 1, 1])
        chance = round(float(chances[first:stop].min()), 4)
        found.append(
            {"start": start, "end": end, "label": types[label], "text": text[start:end], "probability": chance}
        )
    return found


FORMS: dict[str, AnswerForm] = {
    "classification": AnswerForm(),
    "choice": OptionForm(),
    "multi-label": LabelSetForm(),
    "regression": NumberForm(),
    "tagging": EntityForm(),
}
"""Those of the kinds that an ONNX export can answer."""


def form_of(task: TaskInfo) -> AnswerForm:
    if task.kind not in FORMS:
        raise InputError(f"An ONNX export cannot answer a task of the kind {task.kind}. Leave out --format.")
    return FORMS[task.kind]
