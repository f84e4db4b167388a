"""The pairs of texts that have much in common, found in time that grows with the number of texts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from almen_runtime.arrays import Array, numbered, offsets
from tune_almen.leaks.clauses import Clauses

PROBES = 8
"""A text is compared with those that share one of its rarest n-grams: so many of them."""
COMMON_WORDS, COMMON_LETTERS = 0.01, 0.05
"""An n-gram in more than this share of the texts weighs less and less. So greetings and templates count little."""
MOST_SENDINGS = 10
"""An n-gram in no more texts than this is not common, however few the texts are."""
LEAST_CONTAINMENT = 0.2
"""Below this, even several typing errors cannot be the cause."""
LONGEST_SPELT = 300
"""Runs of letters are compared too in texts up to this length, where one typing error spoils many word n-grams."""
_RUN, _BUCKET_BITS, _AT_ONCE = 4, 22, 50_000


class Pairs(NamedTuple):
    first: Array
    second: Array
    cosine: Array
    containment: Array
    """The share of the lighter text's weight that the other has too."""


def similar_pairs(texts: Sequence[Clauses]) -> Pairs:
    words = _word_ngrams(texts)
    first, second = _candidates(words)
    cosine, containment = _compared(words, first, second, COMMON_WORDS)
    kept = containment >= LEAST_CONTAINMENT
    first, second = first[kept], second[kept]
    letters = vstack([_letter_runs(texts[start : start + _AT_ONCE]) for start in range(0, len(texts), _AT_ONCE)])
    spelt_cosine, _ = _compared(letters, first, second, COMMON_LETTERS)
    return Pairs(first, second, np.maximum(cosine[kept], spelt_cosine), containment[kept])


def _compared(has_ngram: csr_array, first: Array, second: Array, common_share: float) -> tuple[Array, Array]:
    """The cosine and the containment of each pair."""
    frequency = np.bincount(has_ngram.indices, minlength=has_ngram.shape[1])
    share = np.where(frequency > MOST_SENDINGS, frequency / has_ngram.shape[0], 0)
    weights = np.log(share.clip(min=common_share)) ** 2 + 1e-3
    totals, shared = (has_ngram @ weights).clip(min=1e-9), np.zeros(len(first))
    for start in range(0, len(first), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        shared[some] = has_ngram[first[some]].multiply(has_ngram[second[some]]) @ weights
    return shared / np.sqrt(totals[first] * totals[second]), shared / np.minimum(totals[first], totals[second])


def _word_ngrams(texts: Sequence[Clauses]) -> csr_array:
    """Texts by their words, their pairs of words within a clause, and their clauses."""
    numbers: dict[str | None, int] = {None: 0}  # It stands between clauses.
    stream = (word for text in texts for clause in text for word in (*clause, None))
    words = np.fromiter((numbers.setdefault(word, len(numbers)) for word in stream), np.int64)
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), [sum(map(len, text)) + len(text) for text in texts])
    is_word = words > 0
    is_pair = is_word[:-1] & is_word[1:]
    pairs = np.unique(words[:-1][is_pair] * len(numbers) + words[1:][is_pair], return_inverse=True)[1]
    clauses = numbered(clause for text in texts for clause in text)
    columns = np.concatenate([clauses, len(clauses) + words[is_word], len(clauses) + len(numbers) + pairs])
    rows = np.concatenate([rows[~is_word], rows[is_word], rows[:-1][is_pair]])
    return csr_array((np.ones(len(rows), bool), (rows, columns.astype(np.int32))))


def _letter_runs(texts: Sequence[Clauses]) -> csr_array:
    """Texts by a hash of their runs of letters within a clause."""
    spelt = ["".join(f" {' '.join(clause)} \0" for clause in text) for text in texts]
    spelt = [text if len(text) <= LONGEST_SPELT else "" for text in spelt]
    letters = np.frombuffer(("".join(spelt) + "\0" * _RUN).encode("utf-32-le", "replace"), "<u4").astype(np.uint64)
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), [len(text) for text in spelt])
    hashes, is_whole = np.zeros(len(rows), np.uint64), np.ones(len(rows), bool)
    for place in range(_RUN):
        hashes = (hashes + letters[place : place + len(rows)]) * np.uint64(0x9E3779B97F4A7C15)
        is_whole &= letters[place : place + len(rows)] > 0
    columns = (hashes[is_whole] >> np.uint64(64 - _BUCKET_BITS)).astype(np.int32)
    return csr_array((np.ones(len(columns), bool), (rows[is_whole], columns)), shape=(len(texts), 2**_BUCKET_BITS))


def _candidates(has_ngram: csr_array) -> tuple[Array, Array]:
    """For each probe of a text: the first text that has that n-gram, and the texts just before and after it."""
    count, holders = has_ngram.shape[0], has_ngram.tocsc()
    frequency = np.diff(holders.indptr)
    ngrams = np.repeat(np.arange(len(frequency), dtype=np.int32), frequency)
    places = np.flatnonzero(frequency[ngrams] > 1)
    rows = holders.indices[places].astype(np.int64)
    rarest_first = np.argsort(rows * (count + 1) + frequency[ngrams[places]], kind="stable")
    probes = places[rarest_first[offsets(np.bincount(rows)) < PROBES]]
    starts, stops = holders.indptr[ngrams[probes]], holders.indptr[ngrams[probes] + 1]
    others = np.concatenate([starts, np.maximum(probes - 1, starts), np.minimum(probes + 1, stops - 1)])
    one, other = np.tile(holders.indices[probes], 3).astype(np.int64), holders.indices[others]
    codes = np.minimum(one, other) * count + np.maximum(one, other)
    return np.divmod(np.unique(codes[one != other]), count)
