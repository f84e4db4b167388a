"""From rows of cells to a table: where the header is, what stands above it, and whether all rows are as wide."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from .. import limits
from ..errors import InputError
from .names import is_known
from .table import Table, check_size, quoted, text_key, tidy

Row = tuple[int, list[str]]
"""A row's line or row number, and its cells."""

SAMPLE_ROWS = 200
TITLE_ROWS = 10


class RaggedError(InputError):
    """A row is wider or narrower than the others."""


def build_table(name: str, rows: Iterable[Row], header: bool | None, unit: str, notes: Sequence[str] = ()) -> Table:
    return next(build_tables(name, [rows], header, unit, notes))


def build_tables(
    name: str, blocks: Iterable[Iterable[Row]], header: bool | None, unit: str, notes: Sequence[str] = ()
) -> Iterator[Table]:
    """A table for each block of rows. The first block says where the header is, and how wide a row is."""
    blocks = iter(blocks)
    blank: list[Row] = []
    filled = _filled(next(blocks, ()), blank)
    head = list(islice(filled, SAMPLE_ROWS))
    if not head:
        raise InputError(f"{name} is empty. Check that it is the right file.")
    sample = [cells for _, cells in head]
    start = 0 if header is False else _title_rows(sample)
    if header is None:
        start = start or _set_off_title_rows(head)
    has_header = _is_header(sample[start], sample[start + 1 :]) if header is None else header
    start = start if has_header else _set_off_title_rows(head)
    titles = [f"{name}, {unit} {at}: skipped the title {quoted(' '.join(row).strip())}." for at, row in head[:start]]
    first_row = start + 1 if has_header else start
    for rows in chain([chain(head[first_row:], filled)], (_filled(block, blank) for block in blocks)):
        if has_header:
            first = sample[start]
            places, columns = _to_columns(name, unit, rows, len(first), first)
            kept = {n: title for n, title in enumerate(first) if tidy(title) or not is_blank(columns[n])}
            names, columns = column_names(f"{name}, {unit} {head[start][0]}", kept.items()), [columns[n] for n in kept]
        else:
            places, columns = _to_columns(name, unit, rows, usual_width(sample), None)
            columns = columns[: filled_width(columns)] if header is None else columns
            names = [str(n) for n in range(len(columns))]
        above = head[first_row - 1][0] if first_row else 0
        empty = _empty_rows([row for row in blank if row[0] > above], places, len(columns))
        blank.clear()
        yield Table(name, names, columns, places, unit, has_header, (*notes, *titles), empty_rows=empty)


def _filled(rows: Iterable[Row], blank: list[Row]) -> Iterator[Row]:
    """The others are added to `blank`, each with at most two cells."""
    for place, cells in rows:
        if not is_blank(cells):
            yield place, cells
        elif len(blank) < limits.ROWS:
            blank.append((place, cells[:2]))


def _empty_rows(blank: list[Row], places: Sequence[int], width: int) -> list[int]:
    """Which blank lines are rows of data. Those at the end are not, unless a single column has `""` there."""
    last = places[-1] if places else 0
    if width > 1:
        return [place for place, cells in blank if len(cells) > 1 and place < last]
    last = max([last, *(place for place, cells in blank if cells == [""])])
    return [place for place, _ in blank if place <= last]


def column_names(where: str, titles: Iterable[tuple[int, str]]) -> list[str]:
    """Distinct names from a header's cells and their positions. An empty cell is named as pandas has it."""
    names = [tidy(title) or f"Unnamed: {position}" for position, title in titles]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{where}: {count} columns are named {quoted(name)}. Rename one, or add --no-header if this is data."
            )
    return names


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def usual_width(sample: list[list[str]]) -> int:
    return Counter(map(len, sample)).most_common(1)[0][0]


def filled_width(columns: list[list[str]]) -> int:
    """The number of columns, less the empty ones at the end."""
    return next((n for n in range(len(columns), 0, -1) if not is_blank(columns[n - 1])), 0)


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _to_columns(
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
                    f"{least}. Give each row all its cells. In a CSV file, put quotation marks around a cell that "
                    "holds the separator or a line break, or name the right separator with --separator."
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
        if known >= 2 or (known and len(cells) >= 2 and _names_numbers(sample[row], sample[row + 1 :])):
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


def _set_off_title_rows(head: list[Row]) -> int:
    """Without a header, only an empty row below it tells a title from a row that lacks cells."""
    filled = [[cell for cell in cells if cell.strip()] for _, cells in head]
    for row in range(min(TITLE_ROWS, len(head) - 1)):
        if len(filled[row]) > 1 or usual_width(filled) < 2:
            break
        if head[row + 1][0] > head[row][0] + 1:
            return row + 1
    return 0


def _below(first: list[str], body: list[list[str]]) -> list[tuple[str, list[str]]]:
    """Each filled cell of a row, with the filled cells under it."""
    return [
        (cell, [cells[n] for cells in body if n < len(cells) and cells[n].strip()])
        for n, cell in enumerate(first)
        if cell.strip()
    ]


def _names_numbers(first: list[str], body: list[list[str]]) -> bool:
    return any(below and not is_number(cell) and all(map(is_number, below)) for cell, below in _below(first, body))


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    columns = _below(first, body)
    if any(is_known(cell) and text_key(cell) not in map(text_key, below) for cell, below in columns):
        return True
    # pandas names unnamed columns 0, 1, ..., after an empty cell if it writes the index.
    numbered = first if first[0].strip() else first[1:]
    if body and numbered == [str(n) for n in range(len(numbered))]:
        if numbered is first:
            return all(is_number(cell) and not cell.strip().isdigit() for cell in body[0])
        return body[0][0].strip() == "0"
    if any(is_number(cell) or text_key(cell) in map(text_key, below) for cell, below in columns):
        return False
    # A name holds no digit where all the cells below it do, as ids such as q17 do.
    return _names_numbers(first, body) or any(
        len(below) >= 2 and not has_digit(cell) and all(map(has_digit, below)) for cell, below in columns
    )


def has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
