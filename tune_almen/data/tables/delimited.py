"""CSV and its relatives: finding the separator, and whether quotation marks are syntax or text."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from search_spaces.errors import InputError
from tune_almen.data import limits
from tune_almen.data.tables.grid import SAMPLE_ROWS, RaggedError, Row, build_table, is_blank, usual_width
from tune_almen.data.tables.names import is_known
from tune_almen.data.tables.table import Table, cell_too_long, check_size

SEPARATORS = "\t;|,"
"""In a tie the earlier wins, since prose and decimal numbers are full of commas."""
NO_SEPARATOR = "\0"

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


class QuotingError(InputError):
    """A quotation mark opens a cell and does not close it."""


def read_delimited(name: str, text: str, header: bool | None, notes: Sequence[str]) -> Table:
    """`text` has only `\\n` for line ends."""
    previous = csv.field_size_limit(limits.CELL_CHARACTERS)
    try:
        if hint := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text):  # Excel's way to name the separator.
            separator, text = hint[1], text[hint.end() :]
        else:
            separator = _separator(name, text, header)
        if text.count("\n") > limits.ROWS:
            # Counting is quicker than storing, and needs no memory.
            with suppress(QuotingError):
                rows = (cells for _, cells in _rows(name, text, separator, True) if any(cells))
                check_size(name, sum(1 for _ in islice(rows, limits.ROWS + SAMPLE_ROWS)) - SAMPLE_ROWS + 1)
        return _read(name, text, separator, header, notes)
    finally:
        csv.field_size_limit(previous)


def _read(name: str, text: str, separator: str, header: bool | None, notes: Sequence[str]) -> Table:
    def read(quoting: bool) -> Table:
        return build_table(name, _rows(name, text, separator, quoting), header, "line", notes)

    # A TSV often has no quoting at all. Read as CSV, a bare quotation mark could swallow the rows up to the next one.
    if separator == "\t" and '"' in text:
        with suppress(RaggedError):
            table = read(quoting=False)
            if _quotes_are_text(table):
                return table
            del table
    try:
        return read(quoting=True)
    except QuotingError as error:
        try:
            table = read(quoting=False)
        except RaggedError:
            if separator == "\t":
                raise
            raise error from None
        if not _quotes_are_text(table) or (separator != "\t" and _mostly_quoted(table)):
            raise
        return table


def _rows(name: str, text: str, separator: str, quoting: bool) -> Iterator[Row]:
    reader = csv.reader(
        (line[0] for line in _LINE.finditer(text)),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=separator != "\t",
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise cell_too_long(f"{name}, line {line}") from None
        raise QuotingError(
            f"{name}, line {line}: a cell opens with a quotation mark and does not end with one. "
            'Close it, and double any quotation mark inside it ("").'
        ) from None


def _quotes_are_text(table: Table) -> bool:
    """Judge a table that was read without quoting: could a CSV writer have put its quotation marks there?"""
    marked = [cell for cells in (table.columns, *table.cells) for cell in cells if '"' in cell]
    if not all(_QUOTED.fullmatch(cell) for cell in marked):
        return True
    # Writers quote whole columns, or the cells that need it. Excel counts a comma as a need.
    needed = any('"' in cell[1:-1] for cell in marked) or all("," in cell for cell in marked)
    return not (needed or _mostly_quoted(table))


def _mostly_quoted(table: Table) -> bool:
    return any(
        2 * sum(bool(_QUOTED.fullmatch(cell)) for cell in cells) > len(cells) for cells in (table.columns, *table.cells)
    )


def _sample(name: str, text: str, separator: str, quoting: bool) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        rows.extend(
            islice((cells for _, cells in _rows(name, text, separator, quoting) if not is_blank(cells)), SAMPLE_ROWS)
        )
    except InputError:
        return []
    return rows


def _separator(name: str, text: str, header: bool | None) -> str:
    """The separator that gives the most rows one and the same width."""
    best, best_score = NO_SEPARATOR, (False, 0.0)
    for separator in SEPARATORS:
        if separator not in text:
            continue
        # Quotation marks that enclose a separator are syntax, unless that reading fails or the file is a TSV.
        samples = [_sample(name, text, separator, True)]
        if not samples[0] or separator == "\t":
            samples.append(_sample(name, text, separator, False))
        for sample in filter(None, samples):
            wide = [cells for cells in sample if len(cells) > 1]
            if not wide:
                continue
            named = header is not False and any(map(is_known, wide[0]))
            if header is not False and len(sample[0]) == 1 and is_known(sample[0][0]) and not named:
                continue  # One column, whose texts hold commas.
            width = usual_width(wide)
            share = sum(len(cells) == width for cells in wide) / len(sample)
            heads = header is True and len(sample[0]) > 1
            plausible = named or heads or share >= 0.6 or (separator == "\t" and len(wide) > len(sample) / 2)
            score = (named and sum(map(is_known, wide[0])) > 1, share + 0.5 * (len(wide[0]) == width) * heads)
            if plausible and score > best_score:
                best, best_score = separator, score
    return best
