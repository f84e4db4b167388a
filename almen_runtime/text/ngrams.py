"""TF-IDF vectors of words, pairs of words, and runs of letters. Letters serve languages that have no spaces.

An n-gram is known by a 40-bit hash, so that NumPy can count millions in a second. Stored models depend on the hash.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np

MOST_WEIGHTS = 5_000_000
"""The commonest n-grams are kept, as many as give the model this many weights."""

_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\S")  # Each sign, and each Chinese or Japanese character, counts as a word.
_HASH_BITS, _GROUP_BITS = np.uint64(40), np.uint64(24)
_TEXTS_AT_ONCE, _CHARACTERS_AT_ONCE = 2000, 200_000
"""Counting takes some 200 bytes a character, so it is done a chunk at a time."""


class Entries(NamedTuple):
    """The cells of some vectors that are not zero."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def where(self, kept: np.ndarray, shift: int) -> "Entries":
        return Entries(self.rows[kept], self.columns[kept] + shift, self.values[kept])


@dataclass(frozen=True, eq=False)
class Vocabulary:
    hashes: np.ndarray
    """Ascending. The lowest bit is 1 for letters, and 0 for words."""
    idf: np.ndarray

    @classmethod
    def of(
        cls, texts: Sequence[str], size: int, groups: np.ndarray | None = None, least: int = 2, *, letters: bool = True
    ) -> Self:
        """The commonest n-grams of those that stand in `least` groups or more. By default each text is a group."""
        groups = (np.arange(len(texts)) if groups is None else groups).astype(np.uint64) % 2**_GROUP_BITS
        keys = []
        for chunk in _chunks(list(map(len, texts))):
            rows, hashes, _ = _counted(texts[chunk], letters)
            keys.append(hashes << _GROUP_BITS | groups[chunk][rows])
        found, counts, spread = _tallied(np.concatenate(keys))
        common = np.flatnonzero(spread >= least)
        if not len(common):  # A model needs a column, so it gets one that stands for no n-gram.
            return cls(np.zeros(1, np.uint64), np.ones(1, np.float32))
        kept = np.sort(common[np.argsort(-counts[common], kind="stable")[: max(1, size)]])
        return cls(found[kept], (1 + np.log((1 + len(texts)) / (1 + counts[kept]))).astype(np.float32))

    def times(self, sequences: Sequence[tuple[str, ...]], weight: np.ndarray) -> np.ndarray:
        """The product of their vectors and `weight`."""
        products = []
        for (rows, columns, values), size in self.entries(sequences):
            order = np.argsort(rows, kind="stable")
            bounds, columns, values = np.searchsorted(rows[order], np.arange(size + 1)), columns[order], values[order]
            products += [values[start:stop] @ weight[columns[start:stop]] for start, stop in pairwise(bounds.tolist())]
        return np.array(products)

    def entries(self, sequences: Sequence[tuple[str, ...]]) -> Iterator[tuple[Entries, int]]:
        """For each chunk, with the number of its sequences."""
        letters = bool((self.hashes & 1).any())
        for chunk in _chunks([sum(map(len, parts)) for parts in sequences]):
            first, *second = (self._tf_idf(side, letters) for side in zip(*sequences[chunk], strict=True))
            yield self._paired(first, *second) if second else first, chunk.stop - chunk.start

    def _paired(self, first: Entries, second: Entries) -> Entries:
        """A pair becomes what only its first text has, what only its second has, and what they share."""
        width = len(self.hashes)
        one, other = (each.rows * width + each.columns for each in (first, second))
        in_second, in_first = np.isin(one, other, assume_unique=True), np.isin(other, one, assume_unique=True)
        shared = first.where(in_second, 2 * width)
        shared = shared._replace(values=np.minimum(shared.values, second.values[in_first]))  # Both are in one order.
        parts = (first.where(~in_second, 0), second.where(~in_first, width), shared)
        return Entries(*map(np.concatenate, zip(*parts, strict=True)))

    def _tf_idf(self, texts: Sequence[str], letters: bool) -> Entries:
        rows, hashes, counts = _counted(texts, letters)
        distinct, places = np.unique(hashes, return_inverse=True)  # In order, they are found several times as fast.
        columns = np.searchsorted(self.hashes, distinct).clip(max=len(self.hashes) - 1)[places]
        known = self.hashes[columns] == hashes
        rows, columns = rows[known], columns[known]
        values = (1 + np.log(counts[known])) * self.idf[columns]
        part = 2 * rows + (hashes[known] & 1).astype(int)  # Words and letters each get a length of 1.
        values /= np.sqrt(np.bincount(part, values**2))[part]
        return Entries(rows, columns, values.astype(np.float32))


def hashed_words(texts: Sequence[str], width: int) -> np.ndarray:
    """A vector for each text that needs no vocabulary: each word and pair of words adds to one place, or takes away."""
    vectors = np.zeros((len(texts), width), np.float32)
    for chunk in _chunks(list(map(len, texts))):
        rows, hashes, counts = _counted(texts[chunk], letters=False)
        places, signs = (hashes >> 2).astype(int) % width, 1 - (hashes & 2).astype(int)
        np.add.at(vectors[chunk].reshape(-1), rows * width + places, (signs * np.sqrt(counts)).astype(np.float32))
    return vectors


def _chunks(lengths: Sequence[int]) -> Iterator[slice]:
    start, characters = 0, 0
    for stop, length in enumerate(lengths, start=1):
        characters += length
        if stop in (start + _TEXTS_AT_ONCE, len(lengths)) or characters >= _CHARACTERS_AT_ONCE:
            yield slice(start, stop)
            start, characters = stop, 0


def _tallied(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From hashes above the bits of their groups: each hash, how often it stands, and in how many groups."""
    keys, times = np.unique(keys, return_counts=True)
    hashes, spread = np.unique(keys >> _GROUP_BITS, return_counts=True)
    return hashes, np.add.reduceat(times, np.cumsum(spread) - spread), spread


def _counted(texts: Sequence[str], letters: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The text, hash and count of each n-gram in a chunk of texts."""
    words = [_WORD.findall(text.lower()) for text in texts]
    word_codes = np.array([zlib.crc32(word.encode(errors="replace")) for word in chain(*words)], np.uint64)
    found = list(_keys(word_codes, words, range(1, 3), 0))
    if letters:
        spaced = [f" {' '.join(each)} " for each in words]
        codes = np.frombuffer("".join(spaced).encode("utf-32-le", errors="replace"), "<u4").astype(np.uint64)
        found += _keys(codes, spaced, range(2, 6), 1)
    keys, counts = np.unique(np.concatenate(found), return_counts=True)
    return (keys >> _HASH_BITS).astype(int), keys & (2**_HASH_BITS - 1), counts


def _keys(codes: np.ndarray, texts: Sequence[Sequence[str]], sizes: range, mark: int) -> Iterator[np.ndarray]:
    """For the n-grams of each size: the number of the text, above the bits of the hash."""
    rows = np.repeat(np.arange(len(texts), dtype=np.uint64), [len(text) for text in texts])
    state = np.zeros(len(codes) + 1, np.uint64)
    for size in range(1, sizes.stop):
        state = (state[:-1] + codes[size - 1 :] + 1) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> 32
        if size in sizes:
            within = rows[: len(state)] == rows[size - 1 :]
            yield (rows[: len(state)] << _HASH_BITS | (state >> 25) << 1 | np.uint64(mark))[within]
