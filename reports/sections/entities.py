"""How an ensemble does on each type of entity, and its mistakes in their texts."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.text.words import entities_of, goes_on, type_names, word_spans
from ensemble.display.class_scores import score_rows
from ensemble.kinds import ensemble_kind
from reports.blocks import Block, Table
from reports.report_data import AnswersShown
from reports.sections.mistakes import MISTAKES
from tune_almen.formatting import TextTable
from tune_almen.labels.spans import Span

_WORDS_AROUND = 12
"""On each side of a mistake: about a clause, by which to judge it."""
_FAULTS = ("missed", "not an entity", "wrong type", "wrong bounds")


def entity_blocks(data: AnswersShown) -> Iterator[Block]:
    labels, answers, types = data.labels, data.predictions, type_names(data.ensemble.task.labels)
    _, right, given, actual = ensemble_kind(data.ensemble.task).label_counts(data.ensemble.task, answers, labels)
    rows = score_rows("type", types, right, given, actual, {}, "entities")
    note = "An entity is right only if its first word, its last word and its type all are."
    yield Table("types", TextTable(f"Every type on {data.split}, from the lowest F1", rows), note)

    if not (stretches := _wrong_stretches(labels, answers, len(types))):
        return
    counts = Counter(_fault(_entities(labels, *each, types), _entities(answers, *each, types)) for each in stretches)
    rows = [{"mistake": fault, "count": str(counts[fault])} for fault in _FAULTS]
    yield Table("kinds-of-mistake", TextTable(f"The mistakes on {data.split}, by kind", rows))
    label_probabilities = data.answered.probabilities[np.arange(len(labels)), labels]
    surest = sorted(stretches, key=lambda each: label_probabilities[slice(*each)].min())[:MISTAKES]
    note = "Each mistake stands in its text as [words | TYPE]."
    yield Table(
        "mistakes", TextTable("The most confident of them", [_row(data, *each, types) for each in surest]), note
    )


def _wrong_stretches(labels: Array, answers: Array, types: int) -> list[tuple[int, int]]:
    """Each is the words of entities, true or given, that overlap and do not match."""
    starts = np.flatnonzero(~goes_on(labels, types) & ~goes_on(answers, types))
    stops, is_wrong = np.append(starts[1:], len(labels)), np.logical_or.reduceat(labels != answers, starts)
    return list(zip(starts[is_wrong].tolist(), stops[is_wrong].tolist(), strict=True))


def _entities(tags: Array, start: int, stop: int, types: tuple[str, ...]) -> list[Span]:
    found = zip(*entities_of(tags[start:stop], len(types)), strict=True)
    return [Span(start + first, start + last, types[label]) for first, last, label in found]


def _fault(true: list[Span], given: list[Span]) -> str:
    if not true or not given:
        return "missed" if true else "not an entity"
    return "wrong type" if [each[:2] for each in true] == [each[:2] for each in given] else "wrong bounds"


def _row(data: AnswersShown, start: int, stop: int, types: tuple[str, ...]) -> dict[str, str]:
    row_id, _, place = data.answered.ids[start].rpartition("#")
    true, given = (_entities(tags, start, stop, types) for tags in (data.labels, data.predictions))
    cells = {"id": row_id, "mistake": _fault(true, given)}
    if data.texts is None or row_id not in data.texts.ids:
        return cells
    (text,), first = data.texts.texts[data.texts.ids.index(row_id)], start - int(place)
    words = word_spans(text, data.texts.is_tokenized, data.texts.word_cuts)
    left = words[max(0, start - first - _WORDS_AROUND), 0]
    right = words[min(len(words), stop - first + _WORDS_AROUND) - 1, 1]
    before = "…" if text[:left].strip() else ""
    after = "…" if text[right:].strip() else ""

    def marked(entities: list[Span]) -> str:
        parts, done = [before], left
        for each in entities:
            begin, end = words[each.start - first, 0], words[min(each.stop - first, len(words)) - 1, 1]
            parts += [text[done:begin], f"[{text[begin:end]} | {each.label}]"]
            done = end
        return "".join([*parts, text[done:right], after])

    return cells | {"true": marked(true), "predicted": marked(given)}
