"""TF-IDF vectors of words, pairs of words, and runs of letters. Letters serve languages that have no spaces.

An n-gram is known by a 40-bit hash, so that NumPy can count millions in a second. Stored models depend on the hash.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.sparse import csr_array, hstack, vstack

from tune_almen.data.task import Split, TaskInfo
from tune_almen.kinds import kind_of
from tune_almen.training.checkpoints import os_errors
from tune_almen.training.linear import Features

LONGEST_TEXT = 2000
"""Only so many characters of a text are read."""
MOST_WEIGHTS = 5_000_000
"""The commonest n-grams are kept, as many as give the model this many weights."""

_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\S")  # Each sign, and each Chinese or Japanese character, counts as a word.
_HASH_BITS = np.uint64(40)
_TEXTS_AT_ONCE = 2000


@dataclass(frozen=True, eq=False)
class Vocabulary:
    hashes: np.ndarray
    """Ascending. The lowest bit is 1 for letters, and 0 for words."""
    idf: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str], size: int) -> Self:
        """The n-grams that stand in two texts or more."""
        hashes, counts = np.unique(np.concatenate([each[1] for each in _counted(texts)]), return_counts=True)
        kept = np.sort(np.argsort(-counts, kind="stable")[: max(1, min(size, (counts > 1).sum()))])
        return cls(hashes[kept], (1 + np.log((1 + len(texts)) / (1 + counts[kept]))).astype(np.float32))

    def save(self, path: Path) -> None:
        with os_errors(path):
            save_file(vars(self), path)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**load_file(path))

    def features(self, split: Split, info: TaskInfo) -> Features:
        rows, per_word = list(kind_of(info).ngram_sequences(split)), kind_of(info).head(info).per_word
        return Features(self.vectors(list(chain(*rows))), np.array([len(row) for row in rows]), per_word)

    def vectors(self, sequences: Sequence[tuple[str, ...]]) -> csr_array:
        """A pair becomes what only its first text has, what only its second has, and what they share."""
        first, *second = (vstack(list(self._tf_idf(texts)), format="csr") for texts in zip(*sequences, strict=True))
        if not second:
            return first
        shared = first.minimum(second[0])
        return hstack([first - first * (shared > 0), second[0] - second[0] * (shared > 0), shared], format="csr")

    def _tf_idf(self, texts: Sequence[str]) -> Iterator[csr_array]:
        for rows, hashes, counts, size in _counted(texts):
            columns = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
            known = self.hashes[columns] == hashes
            rows, columns = rows[known], columns[known]
            values = (1 + np.log(counts[known])) * self.idf[columns]
            part = 2 * rows + (hashes[known] & 1).astype(int)  # Words and letters each get a length of 1.
            values /= np.sqrt(np.bincount(part, values**2))[part]
            yield csr_array((values.astype(np.float32), (rows, columns)), shape=(size, len(self.hashes)))


def _counted(texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, int]]:
    """For each chunk of texts: the text, hash and count of each n-gram in it, and how many texts it has."""
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        words = [_WORD.findall(text[:LONGEST_TEXT].lower()) for text in texts[start : start + _TEXTS_AT_ONCE]]
        spaced = [f" {' '.join(each)} " for each in words]
        word_codes = np.array([zlib.crc32(word.encode(errors="replace")) for word in chain(*words)], np.uint64)
        letters = np.frombuffer("".join(spaced).encode("utf-32-le", errors="replace"), "<u4").astype(np.uint64)
        found = [*_keys(word_codes, words, range(1, 3), 0), *_keys(letters, spaced, range(2, 6), 1)]
        keys, counts = np.unique(np.concatenate(found), return_counts=True)
        yield (keys >> _HASH_BITS).astype(int), keys & (2**_HASH_BITS - 1), counts, len(words)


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
