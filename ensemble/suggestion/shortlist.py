"""The best rows of a pool so far. They are sifted as it is read, so that the memory does not grow with the pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from almen_runtime.answers.forms import Columns
from almen_runtime.arrays import Array
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import text_key
from almen_runtime.tables.blocks import BLOCK_CHARACTERS, BLOCK_ROWS
from ensemble.suggestion.selection import CANDIDATES_A_ROW, most_useful, unlike_each_other
from tune_almen.leaks.repeats import repeats_in, with_same_features
from tune_almen.leaks.resent_rows import as_compared
from tune_almen.leaks.seen_rows import SeenRows
from tune_almen.leaks.word_hashes import row_keys, texts_of

_LEAST_HELD = 1000
"""Near-duplicates are taken out only at the end, and enough rows must be left."""
_TIE_BREAK = 1e-4
"""Up to so much is added to a doubt, by the row's hash. Otherwise the pool's first rows would win every tie."""


@dataclass(frozen=True, eq=False)
class Candidates:
    rows: Split
    doubts: Array
    places: Array
    """In the pool, from 0."""
    columns: Columns
    """As the file of suggestions will have them."""

    def take(self, rows: Array) -> "Candidates":
        picked = rows.tolist()
        columns: Columns = {name: [cells[row] for row in picked] for name, cells in self.columns.items()}
        return Candidates(self.rows.take(rows), self.doubts[rows], self.places[rows], columns)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        doubts, places = (np.concatenate([getattr(part, name) for part in parts]) for name in ("doubts", "places"))
        columns: Columns = {name: list(chain(*(part.columns[name] for part in parts))) for name in parts[0].columns}
        return cls(Split.joined([part.rows for part in parts]), doubts, places, columns)


class Shortlist:
    """`known` are the rows that must not be repeated."""

    def __init__(self, task: TaskInfo, count: int, known: SeenRows | None) -> None:
        self._task, self._count, self._known = task, count, known
        self._room = max(_LEAST_HELD, CANDIDATES_A_ROW * count)
        self._parts: list[Candidates] = []
        self._new_rows = self._new_characters = 0
        self._least_worth = -np.inf
        """Of the rows that were kept. A row with less doubt than that has no chance."""

    def add(self, block: Candidates) -> None:
        block = block.take(np.flatnonzero(block.doubts + _TIE_BREAK > self._least_worth))
        keys = row_keys(as_compared(block.rows, self._task))
        block = Candidates(block.rows, block.doubts + _TIE_BREAK * (keys / 2**64), block.places, block.columns)
        cells = zip(texts_of(block.rows), block.rows.features, strict=True)
        is_open = np.array([any(map(text_key, chain(*own))) for own in cells], bool)
        is_open &= block.doubts > self._least_worth
        if self._known is not None:
            is_open &= ~np.isin(keys, self._known.keys)
        if is_open.any():
            self._parts.append(block := block.take(np.flatnonzero(is_open)))
            self._new_rows += len(block.rows)
            self._new_characters += sum(len(each) for own in block.columns.values() for each in map(str, own))
        if self._new_rows > max(2 * BLOCK_ROWS, self._room) or self._new_characters > BLOCK_CHARACTERS:
            self._sift()

    def _sift(self) -> None:
        held = Candidates.joined(self._parts)
        held = held.take(_one_of_each(row_keys(as_compared(held.rows, self._task)), held.doubts))
        if len(held.rows) > self._room:
            kept, self._least_worth = unlike_each_other(held.rows, held.doubts, self._room)
            held = held.take(kept)
        self._parts, self._new_rows, self._new_characters = [held], 0, 0

    def best(self) -> Candidates | None:
        """None if the pool has no new row."""
        if not self._parts:
            return None
        self._sift()
        (held,) = self._parts
        rows = as_compared(held.rows, self._task)
        repeats = repeats_in(rows, np.zeros(len(rows), int), by_labels=False)
        kept = _one_of_each(with_same_features(repeats, [held.rows], self._task), held.doubts)
        if self._known is not None:
            kept = kept[~self._known.repeated_by(rows.take(kept))]
        if not len(kept):
            return None
        return held.take(kept[most_useful(rows.take(kept), held.doubts[kept], self._count)])


def _one_of_each(keys: Array, doubts: Array) -> Array:
    """The most doubtful of the rows that share a key."""
    order = np.argsort(-doubts, kind="stable")
    return order[np.sort(np.unique(keys[order], return_index=True)[1])]
