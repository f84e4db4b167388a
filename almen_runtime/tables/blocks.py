"""Reading a large file a block of rows at a time, so that the memory does not grow with the file."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from . import conll, folders
from .decoding import detect_encoding, invalid_text, nul_byte, opened, unknown_encoding
from .delimited import delimited_rows, quoting_evidence, separator_of, with_right_quoting
from .fasttext import read_fasttext
from .grid import build_tables, is_blank
from .reader import is_of_lines, lines_note, text_format
from .records import read_json_lines
from .table import Table
from .typed import parquet_blocks

T = TypeVar("T")
Blocks = Callable[[], Iterator[Table]]
"""Each call reads the file again."""

BLOCK_ROWS, BLOCK_CHARACTERS = 10_000, 20_000_000
LARGE_BYTES = 2**21
"""A file up to this size is read whole. In a larger one, so much decides its format."""


def read_blocks(
    path: Path, *, header: bool, encoding: str | None, separator: str | None, by_line: bool, expects_conll: bool
) -> Blocks | None:
    """The rows that `read_table` gives. None if the file is small, or of a format that has to be read whole."""
    with opened(path) as file:
        start = file.read(LARGE_BYTES + 1)
    if start.startswith(b"PAR1"):
        return parquet_blocks(path, BLOCK_ROWS)
    if (
        len(start) <= LARGE_BYTES
        or start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
        or folders.labels_beside(path)
    ):
        return None
    name = str(path)
    encoding, notes = (encoding, []) if encoding else _detected(path, start)
    lines = partial(_lines, path, encoding)
    head = "".join(next(_in_blocks(lines(), len)))
    is_conll = expects_conll and separator is None and conll.is_conll(path, lambda: head)
    if not is_conll and is_of_lines(path, separator, by_line):
        newline = "\n" if b"\n" in start else None
        read: Blocks | None = partial(_of_lines, name, partial(lines, newline))
        notes.append(lines_note(name))
    else:
        read = {
            "json": lambda: _of_json(name, lines, head),
            "conll": lambda: partial(_of_conll, name, lines),
            "fasttext": lambda: lambda: _of_texts(partial(read_fasttext, name), _in_blocks(lines(), len)),
            "delimited": lambda: _of_delimited(name, lines, head, header, separator),
        }[text_format(path, head, separator, is_conll)]()
    if read is None or conll.with_tokens_joined(first := next(read())) is not first:
        return None
    return lambda: (table.noting(*notes) for table in read())


def _detected(path: Path, start: bytes) -> tuple[str, list[str]]:
    """By the first stretch that is not ASCII."""
    if b"\0" in start:
        start = start[:LARGE_BYTES]
        while any(0xD8 <= byte <= 0xDB for byte in start[-2:]):  # It may be half of a character of UTF-16.
            start = start[:-4]
        return detect_encoding(str(path), start)
    with opened(path) as file:
        stretches = iter(lambda: file.read(LARGE_BYTES) + file.readline(LARGE_BYTES), b"")
        return detect_encoding(str(path), next((each for each in stretches if not each.isascii()), b""))


def _lines(path: Path, encoding: str, newline: str | None = None) -> Iterator[str]:
    with opened(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding, errors="surrogateescape", newline=newline)
        except (LookupError, ValueError):
            raise unknown_encoding(str(path), encoding) from None
        number = 0
        try:
            for number, line in enumerate(text, 1):
                if "\0" in line:
                    raise nul_byte(str(path), number)
                if not line.isascii():
                    line.encode()  # It fails on the escapes of bytes that are not valid.
                    line = line.lstrip("\ufeff") if number == 1 else line
                yield line.removesuffix("\x1a")
        except UnicodeError:
            raise invalid_text(str(path), max(1, number), encoding) from None


def _in_blocks(
    items: Iterable[T], characters: Callable[[T], int], may_end: Callable[[T], bool] = lambda _: True
) -> Iterator[list[T]]:
    """A short end joins the block before it, since a few last lines may hold no row."""
    full: list[T] = []
    block: list[T] = []
    size = 0
    for item in items:
        block.append(item)
        size += characters(item)
        if full and (10 * len(block) > BLOCK_ROWS or 10 * size > BLOCK_CHARACTERS) and may_end(item):
            yield full
            full = []
        if (len(block) >= BLOCK_ROWS or size >= BLOCK_CHARACTERS) and may_end(item):
            full, block, size = block, [], 0
    if full or block:
        yield full + block


def _of_texts(read: Callable[[str, int], Table], blocks: Iterable[list[str]]) -> Iterator[Table]:
    """`read` gets each block's text, and the number of its first line."""
    first = 1
    for block in blocks:
        if (text := "".join(block)).strip():
            yield read(text, first)
        first += len(block)


def _of_lines(name: str, lines: Callable[[], Iterator[str]]) -> Iterator[Table]:
    def cells() -> Iterator[str]:
        empty = 0  # Those at the end don't count.
        for line in lines():
            if cell := line.removesuffix("\r\n").removesuffix("\n"):
                yield from [""] * empty + [cell]
            empty = 0 if cell else empty + 1

    first = 1
    for block in _in_blocks(cells(), len):
        yield Table(name, ["text"], [block], range(first, first + len(block)), "line", is_of_lines=True)
        first += len(block)


def _of_conll(name: str, lines: Callable[[], Iterator[str]]) -> Iterator[Table]:
    columns: list[str] = []
    for table in _of_texts(partial(conll.read_conll, name), _in_blocks(lines(), len, str.isspace)):
        columns = columns or table.columns
        yield replace(table, columns=columns) if len(columns) == len(table.columns) else table


def _of_json(name: str, lines: Callable[[], Iterator[str]], head: str) -> Blocks | None:
    """Only an object on each line can be read in blocks."""
    first, *others = head.strip().split("\n")
    try:
        is_one_a_line = bool(others) and isinstance(json.loads(first, strict=False), dict)
    except (ValueError, RecursionError):
        return None
    return (lambda: _of_texts(partial(read_json_lines, name), _in_blocks(lines(), len))) if is_one_a_line else None


def _of_delimited(name: str, lines: Callable[[], Iterator[str]], head: str, header: bool, given: str | None) -> Blocks:
    separator, rest = separator_of(name, head, header, given)

    def read(quoting: bool) -> Iterator[Table]:
        own: Any = lines()
        if len(rest) < len(head):  # Its first line names the separator.
            own = chain([next(own)[len(head) - len(rest) :]], own)
        rows = delimited_rows(name, own, separator, quoting)
        blocks = _in_blocks(rows, lambda row: sum(map(len, row[1])), lambda row: not is_blank(row[1]))
        return build_tables(name, blocks, header, "line")

    def most_telling(quoting: bool) -> Table:
        return max(read(quoting), key=quoting_evidence)

    has_quotes = any('"' in line for line in lines())
    return partial(read, has_quotes and with_right_quoting(most_telling, separator, has_quotes)[1])
