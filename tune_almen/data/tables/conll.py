"""CoNLL: a line for each token, with its tag last, and an empty line after each sentence."""

import re
from itertools import groupby
from pathlib import Path

from search_spaces import InputError
from tune_almen.data.tables.decoding import decode, read_bytes
from tune_almen.data.tables.table import Table, check_size, quoted
from tune_almen.data.tables.typed import cell_text

SUFFIXES = (".conll", ".iob", ".iob2", ".bio")
TAG = re.compile(r"O|[BIESLU][-_]\S.*")
_SAMPLE_CHARACTERS = 20_000


def _fields(line: str) -> list[str]:
    return [each.strip() for each in line.split("\t") if each.strip()] if "\t" in line.strip() else line.split()


def _is_remark(line: str) -> bool:
    return line.startswith("-DOCSTART-") or (line.startswith("# ") and not TAG.fullmatch(line.split()[-1]))


def looks_like_conll(text: str, *, may_lack_tags: bool = False) -> bool:
    sample = text[:_SAMPLE_CHARACTERS].strip().split("\n")
    lines = [_fields(line) for line in sample if line.strip() and not _is_remark(line)]
    if may_lack_tags and all(len(fields) == 1 for fields in lines):
        return 0 < sum(not line.strip() for line in sample) < len(lines) / 2
    tags = [fields[-1] for fields in lines if len(fields) > 1 and " " not in fields[0] and TAG.fullmatch(fields[-1])]
    return len(tags) > 0.9 * len(lines) and tags.count("O") > len(tags) / 4


def is_conll_file(path: Path, encoding: str | None) -> bool:
    """Where a plain file would otherwise be read as a text on each line."""
    text, _ = decode(str(path), read_bytes(path), encoding)
    return path.suffix.lower() in SUFFIXES or looks_like_conll(text, may_lack_tags=True)


def read_conll(name: str, text: str) -> Table:
    """The columns are `tokens`, `tags` and, between them, `column_1` and so on. Each cell is a list."""
    lines = [(at, [] if _is_remark(line) else _fields(line)) for at, line in enumerate(text.split("\n"), 1)]
    filled = [fields for _, fields in lines if fields]
    width = len(filled[len(filled) // 2]) if filled else 1
    if filled and filled[0][0].lower() in ("word", "words", "token", "tokens") and not TAG.fullmatch(filled[0][-1]):
        filled[0].clear()  # A header.
    places, sentences = [], []
    for is_sentence, group in groupby(lines, key=lambda line: bool(line[1])):
        if is_sentence:
            own = list(group)
            for at, fields in own:
                if len(fields) != width:
                    raise InputError(
                        f"{name}, line {at} has {len(fields)} fields ({quoted(' '.join(fields))}), and the others have "
                        f"{width}. Give each token its tag, and leave an empty line between sentences."
                    )
            places.append(own[0][0])
            sentences.append([cell_text(column) for column in zip(*(fields for _, fields in own), strict=True)])
    check_size(name, len(places), width)
    columns = ["tokens", *(f"column_{n}" for n in range(1, width - 1)), "tags"][:width]
    cells = [[sentence[n] for sentence in sentences] for n in range(width)]
    return Table(name, columns, cells, places, "the sentence at line", is_of_lines=True)
