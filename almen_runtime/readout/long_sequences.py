"""Reading a sequence that is over the max length in windows, whose outputs are then pooled."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from ..arrays import Array, starts_of
from ..errors import InputError
from .encoded import Encoded
from .pools import PassagePool, Pooling

OVERLAP = 0.125
"""Of a window, where there are enough of them to cover the text. So few sentences are seen only in two halves."""


@dataclass(frozen=True)
class Windowing:
    """The settings that say which tokens of a long text an encoder reads. With one window, the text is cut."""

    max_length: int
    windows: int = 1
    pooling: str = "peak"

    @classmethod
    def of(cls, setting: Mapping[str, Any]) -> Self:
        return cls(**{key: setting[key] for key in ("max_length", "windows", "pooling") if key in setting})

    @property
    def setting(self) -> dict[str, Any]:
        return asdict(self) if self.windows > 1 else {"max_length": self.max_length}


def windows_to_cover(size: int, room: int) -> int:
    return 1 + max(0, math.ceil((size - room) / max(1, int(room * (1 - OVERLAP)))))


def window_places(full: Encoded, needs: Array, windowing: Windowing) -> Iterator[list[Array]]:
    """For each sequence, the places in `full.token_ids` of each of its windows. `needs` is as in `Tokenized`."""
    for first, end in pairwise(full.row_starts.tolist()):
        sequences = [np.arange(start, stop) for start, stop in pairwise(full.sequence_starts[first : end + 1].tolist())]
        shared = _shared_start([full.token_ids[places] for places in sequences])
        for places in sequences:
            if len(places) <= windowing.max_length:
                yield [places]
            else:
                yield [places[window] for window in _windows(needs[places], shared, windowing)]


def in_pooled_windows(full: Encoded, needs: Array, windowing: Windowing, pooling: Pooling) -> Encoded:
    by_sequence = list(window_places(full, needs, windowing))
    counts, windows = np.array(list(map(len, by_sequence))), list(chain.from_iterable(by_sequence))
    places = np.concatenate(windows)
    return replace(
        full,
        token_ids=full.token_ids[places],
        type_ids=None if full.type_ids is None else full.type_ids[places],
        sequence_starts=starts_of(np.array(list(map(len, windows)))),
        row_starts=starts_of(counts)[full.row_starts],
        pool=PassagePool.of(counts, pooling),
    )


def _shared_start(sequences: list[Array]) -> int:
    """Where a row's options part. Under a template, nothing else shows where their context ends."""
    shortest = min(map(len, sequences))
    differs = np.any([tokens[:shortest] != sequences[0][:shortest] for tokens in sequences], axis=0)
    return int(differs.argmax())


def _long_side(is_special: Array, shared: int) -> tuple[int, int]:
    """The longest stretch between special tokens."""
    edges = np.flatnonzero(np.diff(is_special)) + 1
    stretches = pairwise(sorted({0, shared, *edges.tolist(), len(is_special)}))
    return max((each for each in stretches if not is_special[each[0]]), key=lambda each: each[1] - each[0])


def _windows(needs: Array, shared: int, windowing: Windowing) -> list[Array]:
    """They are spread evenly over the long side, from its start to its end.

    Each also has the special tokens, and as much of the other side as fills half of the remaining room.
    """
    specials = int((needs == 0).sum())
    if windowing.max_length <= specials:
        raise InputError(f"A max length of {windowing.max_length} holds only special tokens. Raise --max-lengths.")
    start, stop = _long_side(needs == 0, shared)
    outside = np.r_[:start, stop : len(needs)]
    kept = np.sort(outside[np.argsort(needs[outside], kind="stable")[: (windowing.max_length + specials) // 2]])
    room = min(stop - start, windowing.max_length - len(kept))
    count = min(windowing.windows, windows_to_cover(stop - start, room))
    before, after = kept[kept < start], kept[kept >= stop]
    firsts = np.linspace(start, stop - room, count).round().astype(int)
    return [np.concatenate([before, np.arange(first, first + room), after]) for first in firsts]
