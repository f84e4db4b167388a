"""Reading a column of labels. Each kind of task has its own scheme for them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from almen_runtime.errors import InputError
from almen_runtime.rows.split import Split
from almen_runtime.tables import Table, label_key, listed, quoted

WITHHELD = ("", "-1", "?")
"""What stands in every row of a test file whose labels are secret."""


@dataclass(frozen=True)
class Labelled:
    """A table's label column, beside its rows' options, if they have any."""

    table: Table
    column: str
    options: Sequence[tuple[str, ...]] = ()
    rows: Split | None = None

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
        return label_indexes(labelled.cells, self.names)

    def fault(self, labelled: Labelled, row: int) -> str:
        """What follows the row's place in the refusal of its label."""
        return (
            f": the label {quoted(labelled.cells[row])} is not in train, whose classes are {listed(self.names)}. "
            "Correct it, add such rows to train, or leave them out with --drop-labels"
        )

    def read(self, labelled: Labelled) -> np.ndarray:
        check_filled(labelled)
        indexes = self.indexes(labelled)
        if len(wrong := np.flatnonzero(indexes < 0)):
            row = int(wrong[0])
            raise InputError(f"{labelled.table.where(row)}{self.fault(labelled, row)}.{_count_note(len(wrong))}")
        return indexes

    def unknown(self, labelled: Labelled) -> Counter[str]:
        """The labels that `read` would refuse since train lacks them."""
        return self._not_among(labelled.cells, self.names)

    def names_with(self, unknown: Sequence[str]) -> tuple[str, ...]:
        """Those of a scheme that reads these labels too."""
        return (*self.names, *unknown)

    @staticmethod
    def _not_among(found: Iterable[str], names: Sequence[str]) -> Counter[str]:
        known, spellings, counts = set(map(label_key, names)), dict[str, str](), Counter[str]()
        for label, count in Counter(found).items():
            if (key := label_key(label)) not in known:
                counts[spellings.setdefault(key, label.strip())] += count
        return counts

    def is_withheld(self, labelled: Labelled) -> bool:
        keys = {label_key(cell) for cell in set(labelled.cells)}
        return keys <= set(WITHHELD) and bool((self.indexes(labelled) < 0).all())


def label_indexes(cells: Sequence[str], names: Sequence[str], key: Callable[[str], str] = label_key) -> np.ndarray:
    """Each cell's index in `names`, or -1."""
    by_key = {key(name): index for index, name in enumerate(names)}
    by_cell = {cell: by_key.get(key(cell), -1) for cell in set(cells)}
    return np.array([by_cell[cell] for cell in cells], np.int64)


def rarest_label(has_label: np.ndarray) -> np.ndarray:
    """Strata for rows with several labels. Splitting by each row's rarest keeps the shares that are most at risk."""
    order = np.argsort(has_label.sum(axis=0), kind="stable")
    rarest = np.where(has_label.any(axis=1), has_label[:, order].argmax(axis=1), len(order))
    return np.unique(rarest, return_inverse=True)[1]


def check_filled(labelled: Labelled) -> None:
    empty = {cell for cell in set(labelled.cells) if not label_key(cell)}
    if empty:
        rows = [row for row, cell in enumerate(labelled.cells) if cell in empty]
        raise InputError(
            f"{labelled.table.where(rows[0])} has no label in the column {labelled.column!r}. "
            f"Fill it in, or remove the row, or leave such rows out with --drop-labels ''.{_count_note(len(rows))}"
        )


def _count_note(count: int) -> str:
    return f" {count:,} rows have this fault." if count > 1 else ""
