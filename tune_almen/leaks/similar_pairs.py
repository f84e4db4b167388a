"""The pairs of texts that have much in common, found in time that grows with the number of texts."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array, get_index_dtype, hstack, vstack

from almen_runtime.arrays import Array, numbered, offsets, starts_of
from tune_almen.leaks.clauses import CLAUSE_END, WORD_END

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
_RUN, _BUCKET_BITS = 4, 22
_AT_ONCE = 250_000
"""About so many n-grams are worked on together, which bounds the memory for steps in between."""


class Pairs(NamedTuple):
    first: Array
    second: Array
    cosine: Array
    containment: Array
    """The share of the lighter text's weight that the other has too."""


class _Vectors(NamedTuple):
    has_ngram: csr_array
    weights: Array
    totals: Array
    """The weight of each text, also of n-grams that it alone has, and which `has_ngram` may leave out."""

    @classmethod
    def of(cls, has_ngram: csr_array, frequency: Array, count: int, common_share: float) -> "_Vectors":
        """`frequency` says how many of all `count` texts have each n-gram."""
        holders = np.arange(count + 1)
        share = np.where(holders > MOST_SENDINGS, holders / count, 0)
        weights = (np.log(share.clip(min=common_share)) ** 2 + 1e-3)[frequency]
        totals = np.concatenate([has_ngram[some] @ weights for some in _blocks(has_ngram)])
        return cls(has_ngram, weights, totals.clip(min=1e-9))

    def compared(self, first: Array, second: Array) -> Pairs:
        shared = self.has_ngram[first].multiply(self.has_ngram[second]) @ self.weights
        one, other = self.totals[first], self.totals[second]
        return Pairs(first, second, shared / np.sqrt(one * other), shared / np.minimum(one, other))


def similar_pairs(texts: Sequence[str]) -> Pairs:
    """The texts are packed."""
    pairs = _by_words(texts)
    if len(pairs.first):
        letters = _letter_vectors(texts, np.concatenate([pairs.first, pairs.second]))
        for some in _blocks(letters.has_ngram, len(pairs.first)):
            spelt = letters.compared(pairs.first[some], pairs.second[some])
            pairs.cosine[some] = np.maximum(pairs.cosine[some], spelt.cosine)
    return pairs


def _by_words(texts: Sequence[str]) -> Pairs:
    words, kept = _word_vectors(texts), []
    codes = _distinct(np.concatenate(list(_candidates(words.has_ngram))))
    for some in _blocks(words.has_ngram, len(codes)):
        pairs = words.compared(*np.divmod(codes[some], len(texts)))
        kept.append([each[pairs.containment >= LEAST_CONTAINMENT] for each in pairs])
    return Pairs(*map(np.concatenate, zip(*kept, strict=True)))


def _word_vectors(texts: Sequence[str]) -> _Vectors:
    has_ngram = hstack(list(_word_ngrams(texts)), format="csr")
    frequency = np.zeros(has_ngram.shape[1], np.int32)
    np.add.at(frequency, has_ngram.indices, np.int32(1))
    _, weights, totals = _Vectors.of(has_ngram, frequency, len(texts), COMMON_WORDS)
    recurring = np.flatnonzero(frequency > 1)
    return _Vectors(has_ngram[:, recurring], weights[recurring], totals)


def _word_ngrams(texts: Sequence[str]) -> Iterator[csr_array]:
    """Texts by their clauses, by their words, and by their pairs of words within a clause."""
    clause_counts = np.array([text.count(CLAUSE_END) + 1 for text in texts])
    yield _by_texts(numbered(chain.from_iterable(text.split(CLAUSE_END) for text in texts)), clause_counts)
    pair_counts = np.array([text.count(WORD_END) for text in texts])
    mark = CLAUSE_END + WORD_END  # It stands before each clause as a word would, and so gets the number 0.
    stream = (f"{mark}{text.replace(CLAUSE_END, WORD_END + mark)}".split(WORD_END) for text in texts)
    words = numbered(chain.from_iterable(stream)).astype(np.int32)
    yield _by_texts(words[words > 0], pair_counts + clause_counts)
    is_pair = (words[:-1] > 0) & (words[1:] > 0)
    yield _by_texts(_ranks(words[:-1][is_pair].astype(np.int64) << 32 | words[1:][is_pair]), pair_counts)


def _letter_vectors(texts: Sequence[str], needed: Array) -> _Vectors:
    """All texts count for the weights, but those that are not `needed` are left empty."""
    is_needed, frequency, parts = np.bincount(needed, minlength=len(texts)) > 0, np.zeros(2**_BUCKET_BITS, np.int32), []
    step = 2 ** (32 - _BUCKET_BITS)  # A text's place and a run's hash then fit 32 bits.
    for start in range(0, len(texts), step):
        rows, runs = _letter_runs(texts[start : start + step])
        np.add.at(frequency, runs, np.int32(1))
        own = is_needed[start : start + step]
        parts.append(_by_texts(runs[own[rows]], np.bincount(rows, minlength=len(own)) * own, len(frequency)))
    has_run = vstack(parts)
    del parts
    return _Vectors.of(has_run, frequency, len(texts), COMMON_LETTERS)


def _letter_runs(texts: Sequence[str]) -> tuple[Array, Array]:
    """The text and a hash of each different run of letters within its clauses."""
    spelt = [" " + text.replace(WORD_END, " ").replace(CLAUSE_END, " \0 ") + " \0" for text in texts]
    spelt = [text if len(text) <= LONGEST_SPELT else "" for text in spelt]
    letters = np.frombuffer(("".join(spelt) + "\0" * _RUN).encode("utf-32-le", "replace"), "<u4").astype(np.uint64)
    rows = np.repeat(np.arange(len(texts), dtype=np.uint32), [len(text) for text in spelt])
    hashes, is_whole = np.zeros(len(rows), np.uint64), np.ones(len(rows), bool)
    for place in range(_RUN):
        hashes = (hashes + letters[place : place + len(rows)]) * np.uint64(0x9E3779B97F4A7C15)
        is_whole &= letters[place : place + len(rows)] > 0
    codes = _distinct((rows << _BUCKET_BITS | (hashes >> 64 - _BUCKET_BITS).astype(np.uint32))[is_whole])
    return codes >> _BUCKET_BITS, codes & 2**_BUCKET_BITS - 1


def _candidates(has_ngram: csr_array) -> Iterator[Array]:
    """For each probe of a text: the first text that has that n-gram, and the texts just before and after it.

    Each pair is one number, to the base of the number of texts.
    """
    count, holders = has_ngram.shape[0], has_ngram.tocsc()
    texts, edges = holders.indices, holders.indptr
    places = csc_array((np.arange(len(texts), dtype=texts.dtype), texts, edges), holders.shape).tocsr()
    for some in _blocks(has_ngram):
        block = places[some]
        starts, stops, counts = edges[block.indices], edges[block.indices + 1], np.diff(block.indptr)
        rarest_first = np.argsort(np.repeat(np.arange(len(counts)), counts) << 32 | stops - starts, kind="stable")
        chosen = rarest_first[offsets(counts) < PROBES]
        probes, starts, stops = block.data[chosen], starts[chosen], stops[chosen]
        others = np.concatenate([starts, np.maximum(probes - 1, starts), np.minimum(probes + 1, stops - 1)])
        one, other = np.tile(texts[probes], 3).astype(np.int64), texts[others]
        yield _distinct((np.minimum(one, other) * count + np.maximum(one, other))[one != other])


def _by_texts(ngrams: Array, counts: Array, width: int | None = None) -> csr_array:
    """Whether each text has each n-gram. The texts have so many of the `ngrams` in turn."""
    index = get_index_dtype(maxval=len(ngrams))
    parts = np.ones(len(ngrams), bool), ngrams.astype(index), starts_of(counts).astype(index)
    has_ngram = csr_array(parts, (len(counts), width or int(ngrams.max(initial=0)) + 1))
    has_ngram.sum_duplicates()
    return has_ngram


def _blocks(has_ngram: csr_array, count: int | None = None) -> list[slice]:
    """Of its texts, or of `count` pairs of them. There is always one."""
    step = _AT_ONCE * (np.count_nonzero(np.diff(has_ngram.indptr)) + 1) // (has_ngram.nnz + 1) + 1
    return [slice(start, start + step) for start in range(0, count or has_ngram.shape[0], step)]


def _distinct(codes: Array) -> Array:
    """It sorts them in place. `np.unique` is many times slower, since it hashes."""
    codes.sort()
    return np.concatenate([codes[:1], codes[1:][codes[1:] != codes[:-1]]])


def _ranks(codes: Array) -> Array:
    """The inverse of `np.unique`, in half its memory. It sorts them in place."""
    order, ranks = np.argsort(codes), np.zeros(len(codes), np.int32)
    codes.sort()
    ranks[order[1:]] = np.cumsum(codes[1:] != codes[:-1], dtype=np.int32)
    return ranks
