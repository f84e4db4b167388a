"""Ensembles that find the entities in a text."""

from collections import Counter

import numpy as np

from almen_runtime.answers.calibrations import Answers, Calibration
from almen_runtime.answers.forms import EntityForm
from almen_runtime.arrays import Array
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.text.words import entities_of, type_names
from ensemble.kinds.base import EnsembleKind, LabelCounts
from ensemble.kinds.label_errors import surprisal
from ensemble.methods.calibration import Objective
from ensemble.methods.tags import TagObjective
from tune_almen.kinds import KINDS, metric_of
from tune_almen.kinds.entity_scores import entity_marks


def _types_by_span(tags: Array, types: tuple[str, ...]) -> dict[tuple[int, int], str]:
    entities = zip(*entities_of(tags, len(types)), strict=True)
    return {(start, stop): types[label] for start, stop, label in entities}


class Tagging(EntityForm, EnsembleKind):
    job, counted_unit, claim_noun = "finds entities in a text", "entities", "span"
    example_merges = {}  # noqa: RUF012

    def objective(self, task: TaskInfo) -> Objective:
        return TagObjective(metric_of(task))

    def why_useless(self, logits: Array, labels: Array, objective: Objective) -> str | None:
        return "it does no better than chance on dev" if KINDS["tagging"].at_chance(logits, labels) else None

    def other_scores(self, task: TaskInfo, answers: Answers, labels: Array) -> dict[str, float]:
        right, given, actual = map(len, entity_marks(answers.predictions, labels, len(task.labels) // 2))
        scores = {"precision": right / max(given, 1), "recall": right / max(actual, 1)}
        return super().other_scores(task, answers, labels) | scores

    def remarks(self, task: TaskInfo, calibration: Calibration, scores: dict[str, float], where: str) -> list[str]:
        precision, recall = (metric_of(task).show(scores.get(name)) for name in ("precision", "recall"))
        return [f"Its entities have a precision of {precision} and a recall of {recall} {where}."]

    def same_answers(self, one: Array, other: Array, probabilities: Array) -> Array:
        return np.logical_and.reduceat(one == other, self.row_starts(probabilities))

    def right_claims(self, predictions: Array, labels: Array, task: TaskInfo) -> Array:
        right, given, _ = entity_marks(predictions, labels, len(task.labels) // 2)
        return np.isin(given, right)

    def shifts(self, one: Answers, other: Answers) -> Array:
        return np.maximum.reduceat(super().shifts(one, other), self.row_starts(self.probabilities(one)))

    def label_error_scores(self, predictions: Array, probabilities: Array, labels: Array) -> Array:
        of_words = surprisal(probabilities[np.arange(len(labels)), labels])
        return np.maximum.reduceat(of_words, self.row_starts(probabilities))

    def label_counts(self, task: TaskInfo, predictions: Array, labels: Array) -> LabelCounts:
        types = type_names(task.labels)
        marks = zip((predictions, predictions, labels), entity_marks(predictions, labels, len(types)), strict=True)
        right, given, actual = (
            np.bincount((tags[starts] - 1) % len(types), minlength=len(types)) for tags, starts in marks
        )
        return types, right, given, actual

    def confusions(self, task: TaskInfo, predictions: Array, labels: Array) -> Counter[tuple[str, str]]:
        """An entity whose first or last word is wrong counts as missed, and as a false one too."""
        types = type_names(task.labels)
        true, given = _types_by_span(labels, types), _types_by_span(predictions, types)
        pairs = ((true.get(span, "(none)"), given.get(span, "(none)")) for span in sorted({*true, *given}))
        return Counter(pair for pair in pairs if pair[0] != pair[1])

    def doubts(self, answers: Answers, logits: Array) -> Array:
        """That of the row's most doubtful word."""
        return np.maximum.reduceat(super().doubts(answers, logits), self.row_starts(self.probabilities(answers)))

    def example_of_one_member(self, folder: str) -> str:
        return (
            "from transformers import pipeline\n\n"
            f'tagger = pipeline("token-classification", model={folder!r}, aggregation_strategy="first")\n'
            'entities = tagger("a text")'
        )
