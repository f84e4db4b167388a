"""Texts as hashes of their words, which is enough to find their near-duplicates later.

A hash confirms a guess and no more. A word that the later texts have too, or nearly, can be compared as before. Any
other, such as a name, is only known to be different. Links, addresses and long numbers are not kept at all.
"""

import hashlib
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.rows.split import Split
from tune_almen.leaks.clauses import clauses_of

_CLAUSE_END, _TEXT_END = 0, 1
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
_PUNCTUATION = re.compile(r"""[\s.,;:!?'"()\u2018\u2019\u201c\u201d\u2026\u3001\u3002]+""")
_LONGEST_SPELT = 20


def digests(texts: Iterable[str]) -> Array:
    """Of 64 bits. An empty text gets 0."""
    parts = (
        hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() if text else bytes(8) for text in texts
    )
    return np.frombuffer(b"".join(parts), "<u8")


def row_keys(rows: Split) -> Array:
    """Equal for rows that differ only in case, spaces, punctuation or the order of their texts. Exports rely on it."""
    parts = zip(texts_of(rows), rows.feature_keys, strict=True)
    return digests("\n".join([f"row{features}", *sorted(map(_bare, texts))]) for texts, features in parts)


def _bare(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold()
    return _PUNCTUATION.sub("", text) or text


def texts_of(rows: Split) -> list[tuple[str, ...]]:
    """With the options."""
    if rows.choices is None:
        return rows.texts
    return [(*texts, *options) for texts, options in zip(rows.texts, rows.choices, strict=True)]


def hashed_words(rows: Split) -> tuple[Array, Array]:
    """The hashes of all the rows, end to end, and how many each row has."""
    hash_of, hashed = cache(_hash), []
    for texts in texts_of(rows):
        own: list[int] = []
        for text in texts:
            for clause in clauses_of(text):
                own += [*map(hash_of, clause), _CLAUSE_END]
            own.append(_TEXT_END)
        hashed.append(np.array(own, np.uint32))
    return np.concatenate(hashed), np.array([len(own) for own in hashed])


def placeholder_texts(hashes: Array, counts: Array, later: Split) -> list[tuple[str, ...]]:
    """For each hashed row, texts that are as like the `later` ones as its own were."""
    words = {word for text in chain(*texts_of(later)) for word in chain(*clauses_of(text))}
    slips = {_hash(slip): slip for word in sorted(words) for slip in _slips(word)}
    known = slips | {_hash(word): word for word in sorted(words)} | {_CLAUSE_END: ".", _TEXT_END: "\0"}
    distinct, places = np.unique(hashes, return_inverse=True)
    spelt = np.array(
        [known.get(each) or f"{each:06x}"[-6:].translate(_AS_LETTERS) for each in distinct.tolist()], object
    )
    rows = np.split(spelt[places], np.cumsum(counts)[:-1])
    return [tuple(" ".join(row).split(" . \0")[:-1]) for row in rows]


def _slips(word: str) -> Iterator[str]:
    """With one letter lost, doubled, or swapped with the next."""
    for at in range(len(word)) if 2 < len(word) <= _LONGEST_SPELT else ():
        yield word[:at] + word[at + 1 :]
        yield word[: at + 1] + word[at:]
        yield word[:at] + word[at : at + 2][::-1] + word[at + 2 :]


def _hash(word: str) -> int:
    return max(zlib.crc32(word.encode(errors="replace")), _TEXT_END + 1)
