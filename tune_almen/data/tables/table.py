"""A table of text cells that remembers where each row came from, and the forms in which names and labels compare."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from search_spaces import InputError
from tune_almen.data import limits

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: ord("-")}
_NUMBER = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,17})(?:,0|\.[0-9]*)?(?:[eE][+-][0-9]{2})?")


def tidy(text: str) -> str:
    """Text without stray spaces and invisible marks, in one Unicode form."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def text_key(text: str) -> str:
    """The form in which column names and texts are compared."""
    return tidy(text).casefold()


def label_name(text: str) -> str:
    """A label as it is shown. `1.0` is `1`, but `007` is a code and `1.10` may be a section, so they stay."""
    text = tidy(text)
    if _NUMBER.fullmatch(plain := text.translate(_FULL_WIDTH)):
        number = Decimal(plain.replace(",", "."))
        if number == int(number):
            return str(int(number))
    return text


def label_key(text: str) -> str:
    """The form in which labels are compared: case and stray spaces don't count, and `1.0` is `1`."""
    return label_name(text).translate(_FULL_WIDTH).casefold()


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
    places: Sequence[int]
    """For each row, its line or row number in the source, from 1."""
    unit: str = "row"
    has_header: bool = True
    notes: tuple[str, ...] = ()
    """What the reader assumed or passed over, as lines for the user."""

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

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"

    def where(self, row: int) -> str:
        return f"{self.name}, {self.place(row)}"
