"""CoNLL: a line for each token, with its tags, and an empty line after each sentence."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

from ..errors import InputError
from .names import bare
from .table import Table, check_size, quoted
from .typed import cell_text

SUFFIXES = (".conll", ".conllu", ".conllup", ".conllx", ".iob", ".iob2", ".bio", ".bioes", ".bmes")
_TAG = re.compile(r"[OBI]|[BIMESLUW][-_]\S.*|\S+[-_][BIMESLU]", re.IGNORECASE)
"""Enough to tell a column of tags. `tune_almen.labels.tag_schemes` reads them."""
_OUTSIDE = ("O", "o")
_WORDS, _SENTENCES = ("word", "words", "token", "tokens"), ("sentenceid", "sentence", "sentid", "sentenceidx")
_SAMPLE_CHARACTERS, _SAMPLE_LINES = 20_000, 20_000
_NEARLY_ALL = 0.9
_METADATA = re.compile(r"# ?(?:[\w.:-]+(?: id)? ?=|newpar|newdoc)")
_NO_WORD = re.compile(r"[0-9]+[-.][0-9]+")
"""In CoNLL-U, the number of a contraction whose words follow, or of a word that is only implied."""
_TREEBANK_WIDTH, _UPOS, _XPOS, _HEAD = 10, 3, 4, 6


def _fields(line: str) -> list[str]:
    """A comment has none."""
    if line.startswith("-DOCSTART-") or _METADATA.match(line):
        return []
    fields = [each.strip() for each in line.split("\t") if each.strip()] if "\t" in line.strip() else line.split()
    may_be_comment = fields[:1] == ["#"] or line.startswith("# ")
    if may_be_comment and len(line.split()) != 2 and not any(map(_is_sure_tag, fields[-2:])):
        return []
    return fields


def _is_sure_tag(field: str) -> bool:
    """`e-mail` may be a word."""
    return _TAG.fullmatch(field) is not None and (not field.islower() or field.startswith(("b-", "i-")) or field == "o")


def _outside(cells: Sequence[str]) -> int:
    return sum(map(cells.count, _OUTSIDE))


def are_tags(cells: Sequence[str]) -> bool:
    """spaCy writes `-` for a tag that is not known."""
    tags = sum(cell == "-" or _TAG.fullmatch(cell) is not None for cell in cells)
    return _outside(cells) > 0 and tags > _NEARLY_ALL * len(cells)


def _is_treebank(lines: Sequence[list[str]]) -> bool:
    """CoNLL-U and CoNLL-X: ten fields, with the numbers of the word and of its head."""
    words = [fields for fields in lines if not _NO_WORD.fullmatch(fields[0])]
    fitting = sum(
        len(fields) == _TREEBANK_WIDTH and fields[0].isdecimal() and (fields[_HEAD].isdecimal() or fields[_HEAD] == "_")
        for fields in words
    )
    return fitting > _NEARLY_ALL * len(words)


def looks_like_conll(text: str, *, is_expected: bool = False) -> bool:
    """Where it `is_expected`, any tags will do, or none."""
    sample = text[:_SAMPLE_CHARACTERS].strip().split("\n")
    lines = list(filter(None, map(_fields, sample)))
    width = Counter(map(len, lines)).most_common(1)[0][0] if lines else 0
    columns = list(zip(*(fields for fields in lines if len(fields) == width), strict=True))
    if not columns or sum(" " not in cell for cell in columns[0]) < _NEARLY_ALL * len(lines):
        return False
    has_sentences = 0 < sum(not line.strip() for line in sample) < len(lines) / 2
    is_tagged = any(are_tags(cells) and _outside(cells) > len(cells) / 4 for cells in columns[1:])
    if has_sentences:
        return is_tagged or _is_treebank(lines) or (is_expected and not text.startswith("{"))
    return is_tagged and width == 2


def is_conll(path: Path, text: Callable[[], str]) -> bool:
    """For a task that is known to be tagging."""
    if path.suffix.lower() in (".csv", ".json", ".jsonl", ".parquet", ".xlsx"):
        return False
    return path.suffix.lower() in SUFFIXES or looks_like_conll(text(), is_expected=True)


def read_conll(name: str, text: str, first_line: int = 1) -> Table:
    """The columns are `tokens`, `tags`, and by their positions `column_1` and so on. Each cell is a list."""
    lines = [(at, _fields(line)) for at, line in enumerate(text.split("\n"), first_line)]
    if _are_numbered([fields for _, fields in lines if fields][:_SAMPLE_LINES]):
        lines = [(at, fields) for at, fields in lines if not (fields and _is_no_word(fields[0]))]
    filled = [fields for _, fields in lines if fields]
    width = Counter(map(len, filled)).most_common(1)[0][0] if filled else 1
    if (
        first_line == 1
        and filled
        and any(each.lower() in _WORDS for each in filled[0][:2])
        and not any(map(_TAG.fullmatch, filled[0]))
    ):
        filled.pop(0).clear()  # A header.
    for at, fields in lines:
        if fields and len(fields) != width:
            raise InputError(
                f"{name}, line {at} has {len(fields)} fields ({quoted(' '.join(fields))}), and the others have "
                f"{width}. Give each token its tag, and leave an empty line between sentences."
            )
    sentences = [list(group) for is_filled, group in groupby(lines, key=lambda line: bool(line[1])) if is_filled]
    check_size(name, len(sentences), width)
    cells = [[cell_text([fields[n] for _, fields in each]) for each in sentences] for n in range(width)]
    places = [each[0][0] for each in sentences]
    names = _column_names(filled[:_SAMPLE_LINES], width)
    if "tags" not in names and width == _TREEBANK_WIDTH:  # Each field keeps the name that --label knows it by.
        has_upos = any(fields[_UPOS] != "_" for fields in filled)
        names, cells = [*names, "tags"], [*cells, cells[_UPOS if has_upos else _XPOS]]
    return Table(name, names, cells, places, "the sentence at line", is_of_lines=True)


def _are_numbered(lines: list[list[str]]) -> bool:
    numbers = [fields[0] for fields in lines if len(fields) > 2 and not fields[0].startswith("#")]
    return "1" in numbers and all(each.isdecimal() or _NO_WORD.fullmatch(each) for each in numbers)


def _is_no_word(number: str) -> bool:
    return number.startswith("#") or _NO_WORD.fullmatch(number) is not None


def _column_names(lines: list[list[str]], width: int) -> list[str]:
    """Some sets number their tokens first, and some have chunks or nested entities beside the entities."""
    columns, names = list(zip(*lines, strict=True)), [f"column_{n}" for n in range(width)]
    tokens = int(width > 1 and bool(lines) and all(cell.isdecimal() for cell in columns[0]))
    names[tokens] = "tokens"
    if others := list(range(tokens + 1, len(columns))):
        tagged = [n for n in others if are_tags(columns[n])]
        if sparse := [n for n in tagged if len(lines) / 2 < _outside(columns[n]) < len(lines)]:
            names[min(sparse, key=lambda n: _outside(columns[n]))] = "tags"
        elif tagged or not _is_treebank(lines):
            names[(tagged or others)[-1]] = "tags"
    return names


def with_tokens_joined(table: Table) -> Table:
    """A table with a row for each token becomes one with a row for each sentence. Any other is returned as it is."""
    by_name = {bare(name): name for name in table.columns}
    sentence, word = (
        next((by_name[name] for name in names if name in by_name), None) for names in (_SENTENCES, _WORDS)
    )
    if sentence is None or word is None:
        return table
    if not (tagged := [name for name in table.columns if name != word and are_tags(table.column(name)[:2000])]):
        return table
    ids, starts, last = table.column(sentence), list[int](), None
    for row, each in enumerate(ids):  # Some name a sentence only in its first row.
        if row == 0 or each not in ("", last):
            starts.append(row)
            last = each
    bounds = list(zip(starts, [*starts[1:], len(table)], strict=True))
    cells = [[cell_text(own[start:stop]) for start, stop in bounds] for own in map(table.column, (word, tagged[-1]))]
    places = [table.places[row] for row in starts]
    return Table(table.name, ["tokens", "tags"], cells, places, f"the sentence at {table.unit}", notes=table.notes)
