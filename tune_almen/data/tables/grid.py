"""From rows of cells to a table: where the header is, what stands above it, and whether all rows are as wide."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice

from search_spaces.errors import InputError
from tune_almen.data import limits
from tune_almen.data.tables.names import is_known
from tune_almen.data.tables.table import Table, check_size, quoted, text_key, tidy

Row = tuple[int, list[str]]
"""A row's line or row number, and its cells."""

SAMPLE_ROWS = 200
TITLE_ROWS = 10


class RaggedError(InputError):
    """A row is wider or narrower than the others."""


def build_table(name: str, rows: Iterable[Row], header: bool | None, unit: str, notes: Sequence[str] = ()) -> Table:
    filled = (row for row in rows if not is_blank(row[1]))
    head = list(islice(filled, SAMPLE_ROWS))
    if not head:
        raise InputError(f"{name} is empty. Check that it is the right file.")
    sample = [cells for _, cells in head]
    start = 0 if header is False else _title_rows(sample)
    if header is None:
        header = _is_header(sample[start], sample[start + 1 :])
    if not header:
        places, columns = _gather(name, unit, chain(head, filled), usual_width(sample), None)
        return Table(name, [str(n) for n in range(len(columns))], columns, places, unit, False, tuple(notes))

    titles = [
        f"{name}, {unit} {at}: skipped {quoted(' '.join(cells).strip())} above the header."
        for at, cells in head[:start]
    ]
    first = sample[start]
    places, columns = _gather(name, unit, chain(head[start + 1 :], filled), len(first), first)
    kept = [n for n, cells in enumerate(columns) if tidy(first[n]) or not is_blank(cells)]
    names = [tidy(first[n]) or str(n) for n in kept]
    check_names(f"{name}, {unit} {head[start][0]}", names)
    return Table(name, names, [columns[n] for n in kept], places, unit, True, (*notes, *titles))


def check_names(where: str, names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{where}: {count} columns are named {quoted(name)}. Rename one, or add --no-header if this is data."
            )


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def usual_width(sample: list[list[str]]) -> int:
    return Counter(map(len, sample)).most_common(1)[0][0]


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _gather(
    name: str, unit: str, rows: Iterable[Row], width: int, header: list[str] | None
) -> tuple[Sequence[int], list[list[str]]]:
    check_size(name, 0, width)
    least = width if header is None else max(n for n, cell in enumerate(header, 1) if cell.strip())
    places = array("q")
    flat: list[str] = []
    for place, cells in rows:
        if len(cells) != width:
            if len(cells) < least or not is_blank(cells[width:]):
                others = "the other rows have" if header is None else "the header has"
                raise RaggedError(
                    f"{name}, {unit} {place} has {len(cells)} {'cell' if len(cells) == 1 else 'cells'}, but {others} "
                    f"{least}. Give each row all its cells, and put quotation marks around a cell that holds the "
                    "separator or a line break."
                )
            cells = (cells + [""] * width)[:width]
        if cells == header and width > 1:
            raise InputError(f"{name}, {unit} {place} repeats the header. Remove it.")
        places.append(place)
        flat += cells
        if len(places) > limits.ROWS:
            check_size(name, len(places))
    return places, [flat[n::width] for n in range(width)]


def _title_rows(sample: list[list[str]]) -> int:
    """How many rows stand above the header."""
    width = usual_width(sample)
    filled = [[cell for cell in cells if cell.strip()] for cells in sample]
    if max(map(len, filled)) < 2:
        return 0
    top = filled[: min(TITLE_ROWS + 1, len(sample) - 1)]
    for row, cells in enumerate(top):
        known = sum(map(is_known, cells))
        if known >= 2:
            return row
        if known and len(cells) >= 2 and len(sample[row]) >= width:
            break
    usual_filled = usual_width(filled)
    for row, cells in enumerate(top):
        unnamed_index = len(sample[row]) == width and len(cells) == width - 1 and not sample[row][0].strip()
        is_title = len(cells) == 1 or len(sample[row]) < width or 2 * len(cells) <= usual_filled
        if unnamed_index or not is_title or (len(cells) > 1 and any(map(is_known, cells))):
            # Without a row of names below it, a short first row is a faulty header and no title.
            return 0 if all(map(is_number, cells)) else row
    return 0


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    columns = [[cells[n] for cells in body if n < len(cells) and cells[n].strip()] for n in range(len(first))]
    for cell, below in zip(first, columns, strict=True):
        keys = Counter(map(text_key, below))
        if text_key(cell) in keys or not cell.strip() or is_number(cell):
            continue
        if is_known(cell) or (below and all(map(is_number, below))):
            return True
    # pandas names unnamed columns 0, 1, ..., after an empty cell if it writes the index.
    numbered = first[1:] if not first[0].strip() else first
    if body and numbered == [str(n) for n in range(len(numbered))]:
        return numbered is not first or not any(cell.strip().isdigit() for cell in body[0])
    # What is left is text throughout. Names hold no digits where all the cells below them do, as ids such as q17 do.
    return any(
        len(below) >= 2 and cell.strip() and not _has_digit(cell) and all(map(_has_digit, below))
        for cell, below in zip(first, columns, strict=True)
    )


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
