"""Ensembles that find the entities in a text."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ensemble.kinds.base import EnsembleKind
from ensemble.members.external.files import ExternalFiles
from ensemble.members.external.other_kinds import read_tags
from ensemble.members.pool import Rows
from ensemble.methods.calibration import Answers, Calibration, Objective
from ensemble.methods.tags import TagObjective
from search_spaces import user_path
from tune_almen.command import Notify
from tune_almen.data.labels.spans import entities_of, type_names
from tune_almen.data.task import Split, TaskInfo
from tune_almen.kinds import KINDS, kind_of, metric_of
from tune_almen.kinds.decoding import entity_marks
from tune_almen.metrics import Array


class Tagging(EnsembleKind):
    job = "finds entities in a text"
    read_external = staticmethod(read_tags)
    example_merges = {}  # noqa: RUF012

    def objective(self, task: TaskInfo) -> Objective:
        return TagObjective(metric_of(task))

    def why_useless(self, logits: Array, labels: Array, objective: Objective) -> str | None:
        return "it does no better than chance on dev" if KINDS["tagging"].at_chance(logits, labels) else None

    def labelled_test(self, files: ExternalFiles, task: TaskInfo, rows: Rows | None, notify: Notify) -> Rows:
        source = user_path(files.test_labels) if isinstance(files.test_labels, str) else files.test_labels
        tags = read_tags(source, task, rows, **files.text_format).logits
        assert rows is not None
        return replace(rows, labels=tags.values.argmax(axis=1), source="--test-labels")

    def added_columns(self, task: TaskInfo) -> list[str]:
        return ["tags"]

    def columns(self, task: TaskInfo, ids: list[str], answers: Answers, rows: Split | None) -> dict[str, Sequence[Any]]:
        """Offsets count the characters of the user's text. For tokens, that is the tokens with one space between."""
        assert rows is not None, "tags are combined only with a run, which has the texts"
        spans, tags, start = [], [], 0
        for (text,), words in zip(rows.texts, kind_of(task).words(rows) or (), strict=True):
            own = answers.predictions[start : start + len(words)] * bool(words[0, 1])
            chances = np.exp(answers.log_probabilities[start + np.arange(len(words)), own])
            spans.append(_spans(text, words, own, chances, type_names(task.labels)))
            tags.append([task.labels[tag] for tag in own.tolist() if words[0, 1]])
            start += len(words)
        return {"id": rows.ids, "prediction": spans, **({"tags": tags} if rows.is_tokenized else {})}

    def other_scores(self, task: TaskInfo, answers: Answers, labels: Array) -> dict[str, float]:
        right, given, actual = map(len, entity_marks(answers.predictions, labels, len(task.labels) // 2))
        scores = {"precision": right / max(given, 1), "recall": right / max(actual, 1)}
        return super().other_scores(task, answers, labels) | scores

    def remarks(self, task: TaskInfo, calibration: Calibration, scores: dict[str, float], where: str) -> list[str]:
        precision, recall = (metric_of(task).show(scores.get(name)) for name in ("precision", "recall"))
        return [f"Its entities have a precision of {precision} and a recall of {recall} {where}."]

    def example_of_one_member(self, folder: str) -> str:
        return (
            "from transformers import pipeline\n\n"
            f'tagger = pipeline("token-classification", model={folder!r}, aggregation_strategy="first")\n'
            'entities = tagger("a text")'
        )


def _spans(text: str, words: Array, tags: Array, chances: Array, types: tuple[str, ...]) -> list[dict[str, Any]]:
    found = []
    for first, stop, label in zip(*entities_of(tags, len(types)), strict=True):
        start, end = int(words[first, 0]), int(words[stop - 1, 1])
        chance = round(float(chances[first:stop].min()), 4)
        found.append(
            {"start": start, "end": end, "label": types[label], "text": text[start:end], "probability": chance}
        )
    return found
