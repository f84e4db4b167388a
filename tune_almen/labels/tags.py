"""From a row's tags or spans to a tag for each of its words."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from almen_runtime.errors import InputError
from almen_runtime.rows.cells import holds_tokens, string_list
from almen_runtime.tables import Table, label_key, listed, quoted
from almen_runtime.tables.conll import are_tags
from almen_runtime.text.words import tag_names, type_names, word_spans
from tune_almen.labels.offsets import trimmed
from tune_almen.labels.scheme import Labelled, LabelScheme
from tune_almen.labels.spans import Span, holds_spans, spans_in, without_overlaps
from tune_almen.labels.spellings import spelling_key
from tune_almen.labels.tag_schemes import TagScheme, entities_in_tags

_SAMPLE_ROWS = 200
_NUMPY_INTEGERS = re.compile(r"\s*\[[-\d\s]+\]\s*")


def holds_tags(cells: list[str]) -> bool:
    """Lists, or strings with spaces, of tags such as O and B-PLACE."""
    rows = [tags_in(cell) for cell in cells[:_SAMPLE_ROWS]]
    tags = [tag for row in rows for tag in row]
    return len(tags) > 2 * len(rows) and are_tags(tags)


def holds_lists(cells: list[str]) -> bool:
    return holds_tokens(cells) or all(map(_NUMPY_INTEGERS.fullmatch, cells[:_SAMPLE_ROWS]))


def tags_in(cell: str) -> list[str]:
    if _NUMPY_INTEGERS.fullmatch(cell):
        return cell.strip()[1:-1].split()
    found = string_list(cell)
    return cell.split() if found is None else [tag.strip() for tag in found]


@contextmanager
def naming_the_row(table: Table, row: int) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{table.where(row)} {error}") from None


def plain_tags(table: Table, rows: list[list[str]], dropped: Iterable[str] = ()) -> list[list[str] | None]:
    """Each row's tags as `TagScheme.plain` has them, or None if one of them is not known."""
    scheme = TagScheme(Counter(tag for tags in rows for tag in tags))
    by_tag: dict[str, str | None] = dict.fromkeys(dropped, "O")
    plain: list[list[str] | None] = []
    for row, tags in enumerate(rows):
        for tag in (tag for tag in tags if tag not in by_tag):
            with naming_the_row(table, row):
                by_tag[tag] = scheme.plain(tag)
        known = [each for tag in tags if (each := by_tag[tag])]
        plain.append(known if len(known) == len(tags) else None)
    return plain


@dataclass(frozen=True)
class Marked:
    """What a row's label says of its words."""

    words: int
    entities: list[Span]
    """In words."""
    inexact: set[Span] = field(default_factory=set)
    """Those of them whose span begins or ends inside a word."""


def marked_rows(labelled: Labelled) -> Iterator[Marked]:
    assert labelled.rows is not None
    are_spans = holds_spans(labelled.cells) or not labelled.rows.is_tokenized
    return _by_spans(labelled) if are_spans else _by_tags(labelled)


def _by_tags(labelled: Labelled) -> Iterator[Marked]:
    assert labelled.rows is not None
    table, stated = labelled.table, list(map(tags_in, labelled.cells))
    for row, (tags, (text,)) in enumerate(zip(plain_tags(table, stated), labelled.rows.texts, strict=True)):
        tokens = len(word_spans(text, True)) if text else 0
        if len(stated[row]) != tokens:
            raise InputError(
                f"{table.where(row)} has {tokens:,} tokens and {len(stated[row]):,} tags. Give each token one tag."
            )
        if tags is None:
            raise InputError(f"{table.where(row)} has a word whose tag is not known. Give each token one tag.")
        yield Marked(max(1, tokens), entities_in_tags(tags))


def stated_spans(table: Table, cells: list[str], texts: list[str]) -> list[tuple[str, list[Span]]]:
    """Each row's text and spans."""
    rows = []
    for row, (cell, text) in enumerate(zip(cells, texts, strict=True)):
        with naming_the_row(table, row):
            rows.append((text, spans_in(cell, text)))
    return rows


def _by_spans(labelled: Labelled) -> Iterator[Marked]:
    split = labelled.rows
    assert split is not None
    rows = stated_spans(labelled.table, labelled.cells, [text for (text,) in split.texts])
    count_tokens = split.is_tokenized and _count_tokens(rows)
    for row, (text, spans) in enumerate(rows):
        words = word_spans(text, split.is_tokenized, split.word_cuts)
        if count_tokens:  # As if each token were one character.
            text, words = "w" * len(words), np.arange(len(words))[:, None] + np.array([0, 1])
        with naming_the_row(labelled.table, row):
            marked = _in_words([trimmed(text, span) for span in spans], words)
        yield marked


def _count_tokens(rows: list[tuple[str, list[Span]]]) -> bool:
    """Whether spans beside tokens count those. If they counted characters, they would begin where words do."""
    on_bounds = [
        f" {text} "[span.start : span.start + 1] == f"{text} "[span.stop : span.stop + 1] == " "
        for text, spans in rows
        for span in spans
    ]
    return 2 * sum(on_bounds) < len(on_bounds)


def _in_words(spans: list[Span], words: np.ndarray) -> Marked:
    entities, inexact = [], set()
    for span in spans:
        first, stop = np.searchsorted(words[:, 1], span.start, "right"), np.searchsorted(words[:, 0], span.stop)
        entities.append(Span(int(first), int(stop), span.label))
        if words[first, 0] < span.start or words[stop - 1, 1] > span.stop:
            inexact.add(entities[-1])
    return Marked(len(words), without_overlaps(sorted(entities)), inexact)


@dataclass(frozen=True)
class Tags(LabelScheme):
    """Its `names` are `tag_names`. A row's label is an array of indexes into them, one for each word."""

    is_truth: bool = False
    """Whether these are the right answers, so that a span which no words can match has to count as missed."""

    def read(self, labelled: Labelled) -> np.ndarray:
        types = type_names(self.names)
        numbers = {key(name): number for key in (spelling_key, label_key) for number, name in enumerate(types, 1)}
        is_strict = self.is_truth and keeps_spans(labelled)
        labels = np.empty(len(labelled.cells), object)
        for row, marked in enumerate(marked_rows(labelled)):
            labels[row] = tags = np.zeros(marked.words, np.int16)
            for entity in marked.entities:
                number = numbers.get(label_key(entity.label)) or numbers.get(spelling_key(entity.label))
                if number is None:
                    raise InputError(
                        f"{labelled.table.where(row)}: the type {quoted(entity.label)} is not in train, whose types "
                        f"are {listed(types)}. Correct it, or add such rows to train."
                    )
                tags[entity.start : entity.stop] = number + len(types)
                if not (is_strict and entity in marked.inexact):
                    tags[entity.start] = number
        return labels

    def unknown(self, labelled: Labelled) -> Counter[str]:
        known = set(map(spelling_key, type_names(self.names)))
        found = (each.label for row in marked_rows(labelled) for each in row.entities)
        return self._not_among((label for label in found if spelling_key(label) not in known), ())

    def names_with(self, unknown: Sequence[str]) -> tuple[str, ...]:
        """The last tag stays the last, since its logit marks where a row begins."""
        return tag_names([*unknown, *type_names(self.names)])

    def is_withheld(self, labelled: Labelled) -> bool:
        return are_withheld(labelled.cells)


def are_withheld(cells: list[str]) -> bool:
    return all(set(tags_in(cell)) <= {"O", "", "-1", "?", "_", "[]"} for cell in cells)


def keeps_spans(labelled: Labelled) -> bool:
    """Otherwise a span grows to whole words: where they are the user's tokens, or where a run has no word cuts."""
    return labelled.rows is not None and labelled.rows.word_cuts is not None and not labelled.rows.is_tokenized
