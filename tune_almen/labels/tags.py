"""Reading what is tagged: a row's tokens or its text, and its tags or its spans."""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from almen_runtime.errors import InputError
from almen_runtime.rows.cells import string_list
from almen_runtime.rows.split import Split
from almen_runtime.tables import label_key, listed, quoted
from almen_runtime.tables.conll import are_tags
from almen_runtime.tables.nested import parsed
from almen_runtime.tables.typed import cell_text
from almen_runtime.text.words import type_names, word_spans
from tune_almen.labels.scheme import Labelled, LabelScheme
from tune_almen.labels.spans import Entity, entities_in_tags, stated_span

_SAMPLE_ROWS = 200


def holds_tags(cells: list[str]) -> bool:
    """Lists, or strings with spaces, of tags such as O and B-PLACE."""
    rows = [tags_in(cell) for cell in cells[:_SAMPLE_ROWS]]
    tags = [tag for row in rows for tag in row]
    return len(tags) > 2 * len(rows) and are_tags(tags)


def holds_spans(cells: list[str]) -> bool:
    first = next((cell for cell in cells if cell.strip() not in ("", "[]")), "")
    return isinstance(value := parsed(first), list) and bool(value) and stated_span(value[0]) is not None


def tags_in(cell: str) -> list[str]:
    found = string_list(cell)
    return cell.split() if found is None else [tag.strip() for tag in found]


@dataclass(frozen=True)
class Marked:
    """What a row's label says of its words."""

    words: int
    entities: list[Entity]
    widened: int = 0
    """The spans that began or ended inside a word."""


def marked_rows(labelled: Labelled) -> Iterator[Marked]:
    assert labelled.rows is not None
    are_spans = holds_spans(labelled.cells) or not labelled.rows.is_tokenized
    # Where no word is outside, the tags are classes of words, such as parts of speech.
    each_alone = not are_spans and not any("O" in tags_in(cell) for cell in labelled.cells)
    count_tokens = are_spans and labelled.rows.is_tokenized and _count_tokens(labelled.cells, labelled.rows)
    for row, (cell, (text,)) in enumerate(zip(labelled.cells, labelled.rows.texts, strict=True)):
        words = word_spans(text, labelled.rows.is_tokenized)
        if count_tokens:  # As if each token were one character.
            text, words = "w" * len(words), np.arange(len(words))[:, None] + np.array([0, 1])
        try:
            yield (
                _from_spans(cell, text, words) if are_spans else _from_tags(cell, len(words) if text else 0, each_alone)
            )
        except ValueError as error:
            raise InputError(f"{labelled.table.where(row)} {error}") from None


def _count_tokens(cells: list[str], rows: Split) -> bool:
    """Whether spans beside tokens count those. If they counted characters, they would begin where words do."""
    spans = [
        (span, text)
        for cell, (text,) in zip(cells, rows.texts, strict=True)
        for span in filter(None, map(stated_span, parsed(cell) or ()))
    ]
    on_bounds = sum(
        f" {text} "[span.start : span.start + 1] == f"{text} "[span.stop : span.stop + 1] == " " for span, text in spans
    )
    return 2 * on_bounds < len(spans)


def without_types(cell: str, types: Container[str]) -> str:
    """A row's tags or spans, less the entities of some types, which are given as `label_key` has them."""
    if holds_spans([cell]):
        items = parsed(cell) or ()
        return cell_text(
            [each for each in items if not (span := stated_span(each)) or label_key(span.label) not in types]
        )
    tags = tags_in(cell)
    return (
        cell_text(["O" if label_key(tag) in types or label_key(tag[2:]) in types else tag for tag in tags])
        if tags
        else cell
    )


def _from_tags(cell: str, words: int, each_alone: bool) -> Marked:
    tags = tags_in(cell)
    if len(tags) != words:
        raise ValueError(f"has {words:,} tokens and {len(tags):,} tags. Give each token one tag.")
    if wrong := [tag for tag in tags if not tag or tag.lstrip("-").isdecimal()]:
        raise ValueError(
            f"has the tag {quoted(wrong[0])}. Write tags by name, such as O and B-PLACE, or use a ClassLabel."
        )
    return Marked(max(1, words), entities_in_tags(tags, each_alone))


def _from_spans(cell: str, text: str, words: np.ndarray) -> Marked:
    items = parsed(cell) if cell.strip() else []
    spans = [stated_span(item) for item in items] if isinstance(items, list) else [None]
    stated = sorted({span for span in spans if span is not None})
    if None in spans or not all(span.label for span in stated):
        raise ValueError(f'has {quoted(cell)}, which is no list of spans. Write each as [start, end, "LABEL"].')
    entities, widened = [], 0
    for span in stated:
        if not 0 <= span.start < span.stop <= len(text) or not text[span.start : span.stop].strip():
            raise ValueError(
                f"has the span {span.start} to {span.stop}, which holds nothing of its text, whose length is "
                f"{len(text):,}. Count from 0, and leave out the end."
            )
        first, stop = np.searchsorted(words[:, 1], span.start, "right"), np.searchsorted(words[:, 0], span.stop)
        widened += bool(words[first, 0] < span.start or words[stop - 1, 1] > span.stop)
        entities.append(Entity(int(first), int(stop), span.label))
    for (one, other), (before, after) in zip(pairwise(stated), pairwise(entities), strict=True):
        if before.stop > after.start:
            fault = "overlap" if one.stop > other.start else "share a word"
            raise ValueError(
                f"has the spans {one.start} to {one.stop} and {other.start} to {other.stop}, which {fault}. A word can "
                "have one tag, so keep one of them."
            )
    return Marked(len(words), entities, widened)


@dataclass(frozen=True)
class Tags(LabelScheme):
    """Its `names` are `tag_names`. A row's label is an array of indexes into them, one for each word."""

    def read(self, labelled: Labelled) -> np.ndarray:
        types = type_names(self.names)
        numbers = {label_key(name): number for number, name in enumerate(types, 1)}
        labels = np.empty(len(labelled.cells), object)
        for row, marked in enumerate(marked_rows(labelled)):
            labels[row] = tags = np.zeros(marked.words, np.int16)
            for start, stop, label in marked.entities:
                if (number := numbers.get(label_key(label))) is None:
                    raise InputError(
                        f"{labelled.table.where(row)}: the type {quoted(label)} is not in train, whose types are "
                        f"{listed(types)}. Correct it, or add such rows to train."
                    )
                tags[start], tags[start + 1 : stop] = number, number + len(types)
        return labels

    def unknown(self, labelled: Labelled) -> Counter[str]:
        return self._not_among(
            (each.label for row in marked_rows(labelled) for each in row.entities), type_names(self.names)
        )

    def is_withheld(self, labelled: Labelled) -> bool:
        return all(set(tags_in(cell)) <= {"O", "", "-1", "?", "_", "[]"} for cell in labelled.cells)
