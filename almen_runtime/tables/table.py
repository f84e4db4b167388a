"""A table of text cells that remembers where each row came from, and the forms in which names and labels compare."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TypeVar

from .. import limits
from ..errors import InputError

T = TypeVar("T")

_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f]")
_FULL_WIDTH = re.compile("[\uff01-\uff5e]")
_NUMBER = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,17})(?:,0|\.[0-9]*)?(?:[eE][+-][0-9]{2})?")


def tidy(text: str) -> str:
    """Text without stray spaces and invisible marks, in one Unicode form."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def text_key(text: str) -> str:
    """The form in which column names and texts are compared."""
    return tidy(text).casefold()


def label_name(text: str) -> str:
    """A label as it is shown. `1.0` is `1`, but `007` is a code and `1.10` may be a section, so they stay."""
    text = tidy(text)
    if _NUMBER.fullmatch(plain := _narrow(text)):
        number = Decimal(plain.replace(",", "."))
        if number == int(number):
            return str(int(number))
    return text


def label_key(text: str) -> str:
    """The form in which labels are compared: case and stray spaces don't count, and `1.0` is `1`."""
    return _narrow(label_name(text)).casefold()


def _narrow(text: str) -> str:
    """With ASCII for full-width characters and the minus sign. `str.translate` would be far slower."""
    if text.isascii():
        return text
    return _FULL_WIDTH.sub(lambda wide: chr(ord(wide[0]) - 0xFEE0), text).replace("\u2212", "-")


def quoted(text: str) -> str:
    """A cell, short enough for a message."""
    return repr(text if len(text) <= 50 else text[:47] + "...")


def listed(names: Sequence[str], most: int = 20) -> str:
    shown = ", ".join(quoted(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def check_size(name: str, rows: int, columns: int = 0) -> None:
    if rows > limits.ROWS:
        raise InputError(f"{name} has more than {limits.ROWS:,} rows, which is the limit. Use a sample of it.")
    if columns > limits.COLUMNS:
        raise InputError(f"{name} has more than {limits.COLUMNS:,} columns, which is the limit. Remove unused ones.")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    name: str
    """What messages call the table."""
    columns: list[str]
    """Without a header, the positions: "0", "1" and so on."""
    cells: list[list[str]]
    """One list a column."""
    places: Sequence[int | str]
    """For each row, its line or row number in the source, from 1, or else its file."""
    unit: str = "row"
    has_header: bool = True
    notes: tuple[str, ...] = ()
    """What the reader assumed or passed over, as lines for the user."""
    is_of_lines: bool = False
    """Whether each text was a whole line or a whole file."""
    marks_unlabelled: frozenset[str] = frozenset()
    """The columns in which an empty cell is the source's own mark for "no label", and no oversight."""
    annotated_by: str | None = None
    """Where a text has a row for each annotation, the column that those rows share."""
    positions: Sequence[int] | None = None
    """Where rows were left out, the position that each remaining one had."""
    empty_rows: Sequence[int] = ()
    """The places of rows that were passed over, since all their cells are empty."""
    suggested: frozenset[int | str] = frozenset()
    """The places of rows that `suggest` chose."""

    def __post_init__(self) -> None:
        check_size(self.name, len(self), len(self.columns))
        if not len(self) or not self.columns:
            raise InputError(f"{self.name} has no rows of data. Check that it is the right file.")
        for cells in self.cells:
            if len(longest := max(cells, key=len)) > limits.CELL_CHARACTERS:
                raise InputError(
                    f"{self.where(cells.index(longest))}: a cell has more than {limits.CELL_CHARACTERS:,} characters, "
                    "which is the limit. Shorten it, or close its quotation mark."
                )

    def __len__(self) -> int:
        return len(self.places)

    def find(self, name: str) -> str | None:
        """The column that `name` means, ignoring case and stray spaces."""
        if name in self.columns:
            return name
        key = text_key(name)
        return next((column for column in self.columns if text_key(column) == key), None)

    def require(self, name: str, advice: str = "") -> str:
        """Like `find`, for a column that must be there."""
        found = self.find(name)
        if found is None:
            raise InputError(
                f"{self.name} has no column {name!r}. Its columns are {listed(self.columns)}. {advice}".strip()
            )
        return found

    def column(self, name: str) -> list[str]:
        return self.cells[self.columns.index(self.require(name))]

    def with_column(self, name: str, cells: list[str], *, marks_unlabelled: bool = False) -> "Table":
        """In place of the one of that name, or else last."""
        columns = dict(zip(self.columns, self.cells, strict=True)) | {name: cells}
        marking = self.marks_unlabelled | ({name} if marks_unlabelled else set())
        return replace(self, columns=list(columns), cells=list(columns.values()), marks_unlabelled=marking)

    def without(self, columns: Iterable[str]) -> "Table":
        gone = set(columns)
        kept = [index for index, name in enumerate(self.columns) if name not in gone]
        return replace(self, columns=[self.columns[n] for n in kept], cells=[self.cells[n] for n in kept])

    def take(self, rows: list[int]) -> "Table":
        positions = self.positions or range(len(self))
        return replace(
            self,
            cells=[[cells[row] for row in rows] for cells in self.cells],
            places=[self.places[row] for row in rows],
            positions=[positions[row] for row in rows],
        )

    def with_empty_rows(self) -> "Table":
        """For answers that line up with the rows of the source."""
        if not self.empty_rows:
            return self
        rows = {place: row for row, place in enumerate(self.places)}
        places = sorted([*map(int, rows), *self.empty_rows])
        cells = [[own[rows[place]] if place in rows else "" for place in places] for own in self.cells]
        return replace(self, cells=cells, places=places, empty_rows=())

    def noting(self, *notes: str) -> "Table":
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"

    def where(self, row: int) -> str:
        return f"{self.name}, {self.place(row)}"


class SeveralSplitsError(InputError):
    """A source holds splits, and none was picked."""

    def __init__(self, name: str, splits: Sequence[str]) -> None:
        self._parts, self.splits = (name, splits), list(splits)
        super().__init__(
            f"{name} has the splits {listed(self.splits)}. Name one, as FILE/SPLIT, FOLDER/SPLIT or NAME:CONFIG:SPLIT "
            "(CONFIG may be empty)."
        )

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._parts


def pick_split(name: str, parts: Mapping[str, T], split: str | None) -> T:
    if split is None and len(parts) == 1:
        return next(iter(parts.values()))
    if split is None:
        raise SeveralSplitsError(name, list(parts))
    if split not in parts:
        raise InputError(f"{name} has no split {split!r}, only {listed(list(parts))}. Name one of those.")
    return parts[split]
