"""From a column of tags or of spans as a file has it, to one form of each. Whatever changes is counted aloud."""

import re
from collections.abc import Callable, Sequence

from almen_runtime.errors import InputError
from almen_runtime.readout.words import words_of
from almen_runtime.rows.cells import holds_tokens
from almen_runtime.tables import Table
from almen_runtime.tables.typed import cell_text
from almen_runtime.wording import counted
from tune_almen.labels.offsets import UNITS, at_its_quote, likeliest_unit, trimmed
from tune_almen.labels.scheme import Labelled
from tune_almen.labels.spans import spans_cell, without_overlaps
from tune_almen.labels.spellings import spelling_key
from tune_almen.labels.tags import marked_rows, naming_the_row, plain_tags, stated_spans, tags_in

_DROPPED = "took off the entities whose types --drop-labels names"


def _among(drop: Sequence[str]) -> Callable[[str], bool]:
    types = {spelling_key(re.sub("^[BI]-", "", each)) for each in drop} - {""}
    return lambda name: spelling_key(name) in types


def _named(table: Table, row: int, label: str, names: Sequence[str]) -> str:
    if not names or not label.isdecimal():
        return label
    if int(label) >= len(names):
        raise InputError(f"{table.where(row)} has the tag {label}, and --tag-names names only 0 to {len(names) - 1}.")
    return names[int(label)]


def with_plain_tags(table: Table, column: str, names: Sequence[str], drop: Sequence[str]) -> Table:
    """A row with a word whose tag is not known loses its label, since that word is no sure `O`."""
    is_dropped, cells = _among(drop), table.column(column)
    rows = [[_named(table, row, tag, names) for tag in tags_in(cell)] for row, cell in enumerate(cells)]
    dropped = {tag for tag in {tag for tags in rows for tag in tags} if is_dropped(tag)}
    plain = plain_tags(table, rows, dropped)
    dropped_types = {tag for tag in {tag for tags in plain for tag in tags or ()} if is_dropped(tag[2:])}
    if dropped or dropped_types:
        table = table.noting(f"{table.name}: {_DROPPED}.")
    written = []
    for cell, tags in zip(cells, plain, strict=True):
        if tags is None or not cell.strip():
            written.append("")
        else:
            written.append(cell_text(["O" if tag in dropped_types else tag for tag in tags]))
    if unknown := plain.count(None):
        table = table.noting(f"{table.name}: a word's tag is marked as not known in {counted(unknown, 'row')}.")
    return table.with_column(column, written, marks_unlabelled=bool(unknown))


def with_plain_spans(
    table: Table, column: str, text_column: str, unit: str | None, names: Sequence[str], drop: Sequence[str]
) -> Table:
    """Each row's spans in characters and in order, with no two that overlap. Beside tokens they count as they did."""
    is_dropped, cells, texts = _among(drop), table.column(column), table.column(text_column)
    is_tokenized = holds_tokens(texts)
    stated = stated_spans(table, cells, texts)
    used = "characters" if is_tokenized else unit or likeliest_unit(table.name, stated)
    written, moved, overlapping, has_dropped = [], list[int](), list[int](), False
    for row, (text, spans) in enumerate(stated):
        spans = [span._replace(label=_named(table, row, span.label, names)) for span in spans]
        kept = [span for span in spans if not is_dropped(span.label)]
        has_dropped |= len(kept) < len(spans)
        if not is_tokenized:
            converted = UNITS[used](text, kept)
            placed = converted if unit else [at_its_quote(text, span) for span in converted]
            moved += [row for before, after in zip(converted, placed, strict=True) if before != after]
            with naming_the_row(table, row):
                kept = [trimmed(text, span) for span in placed]
        apart = without_overlaps(sorted(kept))
        overlapping += [row] * (len(kept) - len(apart))
        written.append(spans_cell(apart) if cells[row].strip() else "")
    notes = [_DROPPED] if has_dropped else []
    if unit is None and used != "characters":
        notes.append(f"the spans fit their texts as with --offsets {used}, and are read so")
    if moved:
        notes.append(
            f"moved {counted(len(moved), 'span')} to the words that are quoted (first: {table.place(moved[0])})"
        )
    if overlapping:
        count, first = counted(len(overlapping), "span"), table.place(overlapping[0])
        notes.append(f"where spans overlap the longer is kept, which leaves out {count} (first: {first})")
    return table.with_column(column, written).noting(*(f"{table.name}: {note}." for note in notes))


def with_tagged_tokens(labelled: Labelled, text_column: str) -> Table:
    """Each text as a list of its words, and each label as a list of their tags."""
    assert labelled.rows is not None
    tokens, tags = [], []
    for (text,), words, marked in zip(labelled.rows.texts, words_of(labelled.rows), marked_rows(labelled), strict=True):
        own = ["O"] * marked.words
        for start, stop, label, *_ in marked.entities:
            own[start:stop] = [f"B-{label}", *[f"I-{label}"] * (stop - start - 1)]
        tokens.append(cell_text([text[start:stop] for start, stop in words.tolist()]))
        tags.append(cell_text(own))
    return labelled.table.with_column(text_column, tokens).with_column(labelled.column, tags)
