"""CSV and its relatives: finding the separator, and whether quotation marks are syntax or text.

The sniffers of `csv`, CleverCSV and DuckDB split a single column of prose at its commas, and drop a TSV's bare quotes.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from ..errors import InputError
from .grid import SAMPLE_ROWS, RaggedError, Row, build_table, is_blank, usual_width
from .names import is_known
from .table import Table

SEPARATORS = "\t;|,"
"""In a tie the earlier wins, since prose and decimal numbers are full of commas."""
NO_SEPARATOR = "\0"
_REGULAR_SHARE = 0.6
"""If a character gives so many rows the same width, it may be the separator."""
_FITTING_HEADER = 0.5
"""A header of the rows' width counts as much as this share of the rows."""

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


class QuotingError(InputError):
    """A quotation mark opens a cell and does not close it."""


def read_delimited(name: str, text: str, header: bool | None, separator: str | None) -> Table:
    """`text` has only `\\n` for line ends."""
    separator, text = separator_of(name, text, header, separator)

    def read(quoting: bool) -> Table:
        return build_table(name, _rows(name, text, separator, quoting), header, "line")

    return with_right_quoting(read, separator, '"' in text)[0]


def separator_of(name: str, text: str, header: bool | None, separator: str | None) -> tuple[str, str]:
    """The one that is given, or else the likeliest. The text comes back without a line that names it."""
    csv.field_size_limit(2**31 - 1)  # Table has the limit on a cell, for every format.
    separator = "\t" if separator in ("tab", r"\t") else separator
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(
            f"{name} can't be split at {separator!r}. Give --separator the word tab, or one character that is neither "
            "a quotation mark nor a line break."
        )
    if hint := re.match(r'"?sep=([^"\n])"?[,;\t]*(?=\n)', text):  # Excel's way to name the separator.
        separator, text = separator or hint[1], text[hint.end() :]
    by_score = partial(_separator_score, name, text, header=header)
    return separator or max(NO_SEPARATOR + SEPARATORS, key=by_score), text


def with_right_quoting(read: Callable[[bool], Table], separator: str, has_quotes: bool) -> tuple[Table, bool]:
    """What `read` gives with quoting or without, whichever suits the file, and which that was."""
    # A TSV often has no quoting at all. Read as CSV, a bare quotation mark could swallow the rows up to the next one.
    if separator == "\t" and has_quotes:
        with suppress(RaggedError):
            if _quotes_are_text(table := read(False)):
                return table, False
            del table
    try:
        return read(True), True
    except QuotingError:
        if separator == "\t":
            return read(False), False
        with suppress(RaggedError):
            if not _mostly_quoted(table := read(False)):
                return table, False
        raise


def _rows(name: str, text: str, separator: str, quoting: bool) -> Iterator[Row]:
    # StringIO would copy the text, at 4 bytes a character.
    return delimited_rows(name, (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", text)), separator, quoting)


def delimited_rows(name: str, lines: Iterable[str], separator: str, quoting: bool) -> Iterator[Row]:
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=not separator.isspace(),
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise QuotingError(
            f"{name}, line {line}: a cell opens with a quotation mark and does not end with one. "
            'Close it, and double any quotation mark inside it ("").'
        ) from None


def _quotes_are_text(table: Table) -> bool:
    """Judge a table that was read without quoting: could a CSV writer have put its quotation marks there?"""
    marked = [cell for cells in (table.columns, *table.cells) for cell in cells if '"' in cell]
    # Writers quote whole columns, or the cells that need it. Excel counts a comma as a need.
    needed = any('"' in cell[1:-1] for cell in marked) or all("," in cell for cell in marked)
    return not (all(map(_QUOTED.fullmatch, marked)) and (needed or _mostly_quoted(table)))


def quoting_evidence(table: Table) -> tuple[bool, bool, int]:
    """Of several parts of a file, the one with the most of this is judged as the whole would be."""
    marked = [cell for cells in table.cells for cell in cells if '"' in cell]
    return not all(map(_QUOTED.fullmatch, marked)), any('"' in cell[1:-1] for cell in marked), len(marked)


def _mostly_quoted(table: Table) -> bool:
    return any(
        2 * sum(bool(_QUOTED.fullmatch(cell)) for cell in cells) > len(cells) for cells in (table.columns, *table.cells)
    )


def _sample(name: str, text: str, separator: str, quoting: bool) -> list[list[str]]:
    filled = (cells for _, cells in _rows(name, text, separator, quoting) if not is_blank(cells))
    return list(islice(filled, SAMPLE_ROWS))


def _separator_score(name: str, text: str, separator: str, header: bool | None) -> tuple[bool, float]:
    """Whether a separator gives known column names, and then what share of the rows it gives one and the same width."""
    try:
        sample = _sample(name, text, separator, quoting=True)
    except QuotingError:
        sample = _sample(name, text, separator, quoting=False)
    wide = [cells for cells in sample if len(cells) > 1]
    if not wide:
        return False, 0
    width = usual_width(wide)
    share = sum(len(cells) == width for cells in wide) / len(sample)
    known = 0 if header is False else sum(map(is_known, wide[0]))
    splits_header = header is True and len(sample[0]) > 1
    one_column = header is not False and len(sample[0]) == 1 and is_known(sample[0][0])
    regular = share >= _REGULAR_SHARE or (separator == "\t" and len(wide) > len(sample) / 2)
    plausible = known or splits_header or (regular and not one_column)
    if not plausible:
        return False, 0
    if splits_header and len(wide[0]) == width:
        share += _FITTING_HEADER
    return known > 1, share
