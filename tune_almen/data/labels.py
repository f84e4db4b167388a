"""Reading labels: class names, and the ways to name the right option."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np

from search_spaces.errors import InputError
from tune_almen.data import limits
from tune_almen.data.tables import Table, label_key
from tune_almen.data.tables.grid import is_number
from tune_almen.data.tables.table import label_name, listed, quoted

Options = Sequence[tuple[str, ...]]

WITHHELD = ("", "-1", "?")
"""What stands in every row of a test file whose labels are secret."""


@dataclass(frozen=True)
class Labelled:
    """A table's label column, beside its rows' options (None in classification)."""

    table: Table
    column: str
    options: Options | None

    @property
    def cells(self) -> list[str]:
        return self.table.column(self.column)


@dataclass(frozen=True)
class LabelScheme:
    """How a label cell gives an index into `names`."""

    names: tuple[str, ...]
    description: str
    by_option_text: bool = False

    def indexes(self, labelled: Labelled) -> np.ndarray:
        """One index a row, and -1 where the cell fits nothing."""
        cells, options = labelled.cells, labelled.options
        if self.by_option_text and options is not None:
            return np.array([_option_index(cell, row) for cell, row in zip(cells, options, strict=True)], np.int64)
        key: Callable[[str], str] = label_key if options is None else _position_key
        by_key = {key(name): index for index, name in enumerate(self.names)}
        by_cell = {cell: by_key.get(key(cell), -1) for cell in set(cells)}
        indexes = np.array([by_cell[cell] for cell in cells], np.int64)
        return indexes if options is None else np.where(indexes < [len(row) for row in options], indexes, -1)

    def read(self, labelled: Labelled) -> np.ndarray:
        check_filled(labelled)
        indexes = self.indexes(labelled)
        if len(wrong := np.flatnonzero(indexes < 0)):
            row = int(wrong[0])
            start = f"{labelled.table.where(row)}: the label {quoted(labelled.cells[row])}"
            if labelled.options is None:
                fault = (
                    f"is not in train, whose classes are {listed(self.names)}. Correct it, or add such rows to train"
                )
            else:
                fault = (
                    f"names none of the row's {len(labelled.options[row])} options by {self.description}. Correct it"
                )
            raise InputError(f"{start} {fault}.{_others(len(wrong))}")
        return indexes

    def is_withheld(self, labelled: Labelled) -> bool:
        keys = {label_key(cell) for cell in set(labelled.cells)}
        return keys <= set(WITHHELD) and bool((self.indexes(labelled) < 0).all())


def check_filled(labelled: Labelled) -> None:
    empty = {cell for cell in set(labelled.cells) if not label_key(cell)}
    if empty:
        rows = [row for row, cell in enumerate(labelled.cells) if cell in empty]
        raise InputError(
            f"{labelled.table.where(rows[0])} has no label in the column {labelled.column!r}. "
            f"Fill it in, or remove the row.{_others(len(rows))}"
        )


def _others(count: int) -> str:
    return f" {count:,} rows have this fault." if count > 1 else ""


def class_scheme(train: Labelled) -> LabelScheme:
    """The classes of train, each in its commonest spelling: numbers by size, other names by the alphabet."""
    check_filled(train)
    table, spellings = train.table, Counter(train.cells)
    by_key: dict[str, str] = {}
    for cell, _ in spellings.most_common():
        by_key.setdefault(label_key(cell), label_name(cell))
        if len(by_key) > limits.CLASSES:
            raise InputError(
                f"The column {train.column!r} of {table.name} has more than {limits.CLASSES:,} classes, which is the "
                "limit. Check --label, or merge classes."
            )
    if len(by_key) == 1:
        raise InputError(
            f"{table.name} has a single class: every row from {table.place(0)} to {table.place(len(table) - 1)} has "
            f"{listed(list(by_key.values()))} in the column {train.column!r}. Add rows of another class, "
            "or check --label."
        )
    if len(table) >= 20 and len(by_key) > 0.8 * len(table):
        raise InputError(
            f"The column {train.column!r} of {table.name} has {len(by_key):,} different values in {len(table):,} rows, "
            "so they are no classes. Check --label, or give --choices if the labels are the texts of options."
        )
    keys = sorted(by_key)
    words = [key for key in keys if not (is_number(key) and key[-1].isdigit())]
    if len(keys) - len(words) >= 2:
        _check_strays(train, words, spellings)
    if not words:
        keys.sort(key=lambda key: float(key.replace(",", ".")))
    return LabelScheme(tuple(by_key[key] for key in keys), "class")


def _check_strays(train: Labelled, words: Sequence[str], spellings: Counter[str]) -> None:
    """Among classes that are numbers, a word that stands once, NaN or a spreadsheet's error marks a missing label."""
    counts: Counter[str] = Counter()
    for cell, count in spellings.items():
        counts[label_key(cell)] += count
    strays = {word for word in words if counts[word] == 1 or word == "nan" or word.startswith("#")}
    if cell := next((cell for cell in spellings if label_key(cell) in strays), ""):
        raise InputError(
            f"{train.table.where(train.cells.index(cell))}: the label {quoted(cell)} is no number, as the other "
            "classes are. Correct it, or remove the row."
        )


def choice_scheme(known: Sequence[Labelled], width: int, columns: Sequence[str], base: int | None) -> LabelScheme:
    """How the labels of train and dev name an option. `width` is the most options that a row has."""
    for labelled in known:
        check_filled(labelled)
    numbered = [LabelScheme(tuple(str(n + first) for n in range(width)), f"position from {first}") for first in (0, 1)]
    if base is not None:
        return numbered[base]
    letters = tuple(_letters(n) for n in range(width))
    is_lower = 2 * sum(cell.islower() for cell in known[0].cells) > len(known[0].cells)
    schemes = [
        LabelScheme(tuple(name.lower() for name in letters) if is_lower else letters, "letter"),
        *numbered,
        LabelScheme(letters, "the option's text", by_option_text=True),
    ]
    if len(columns) > 1 and not any(name.isdigit() for name in columns):
        schemes.append(LabelScheme(tuple(columns[:width]), "the option's column"))
    readings = [np.concatenate([scheme.indexes(labelled) for labelled in known]) for scheme in schemes]
    fitting = [(scheme, reading) for scheme, reading in zip(schemes, readings, strict=True) if (reading >= 0).all()]
    if not fitting:
        # Reading by the nearest scheme names the rows at fault.
        return max(zip(schemes, readings, strict=True), key=lambda pair: (pair[1] >= 0).sum())[0]
    scheme, reading = fitting[0]
    for other, other_reading in fitting[1:]:
        if not np.array_equal(reading, other_reading):
            advice = "Add --label-base 0 or --label-base 1"
            if other.by_option_text:
                advice = f"{advice} if they are positions, or else write them as letters"
                advice = advice if scheme in numbered else "Write them as positions, and add --label-base 0 or 1"
            raise InputError(
                f"The labels in {known[0].table.name} could name an option by {scheme.description} or by "
                f"{other.description}. {advice}."
            )
    return scheme


def _letters(index: int) -> str:
    """A to Z, then AA, AB and so on."""
    return (_letters(index // 26 - 1) if index >= 26 else "") + ascii_uppercase[index % 26]


def _position_key(cell: str) -> str:
    """`(B)` and `b.` are `B`."""
    return label_key(label_key(cell).strip("().:"))


def _option_index(cell: str, options: tuple[str, ...]) -> int:
    # Options may differ only in case, so an exact match comes first.
    if cell.strip() in options:
        return options.index(cell.strip())
    key = label_key(cell)
    return next((index for index, option in enumerate(options) if label_key(option) == key), -1)
