"""Which rows teach most: doubtful ones that are unlike each other, and like many other doubtful ones.

Rows are compared by their words, which every kind of task and every export has.
"""

import heapq
from dataclasses import replace
from itertools import zip_longest

import numpy as np
from scipy.sparse import csr_array

from almen_runtime.arrays import Array
from almen_runtime.rows.split import Split
from almen_runtime.text.ngrams import MOST_WEIGHTS, Vocabulary
from tune_almen.leaks.word_hashes import texts_of
from tune_almen.ngram_vectors import ngram_vectors

CANDIDATES_A_ROW = 6
"""With more, the rows are more typical and less doubtful."""
_CHARACTERS = 2000
"""So much of each text is compared."""
_ROWS_AT_ONCE = 3000
"""Typical rows are found by the likeness of every pair, which takes memory."""


def most_useful(rows: Split, doubts: Array, count: int) -> Array:
    """The places of so many rows, the most useful first."""
    candidates, _ = unlike_each_other(rows, doubts, CANDIDATES_A_ROW * count)
    vectors, weights = _vectors(rows.take(candidates), stresses_rare_words=True), doubts[candidates]
    parts = -(-len(candidates) // _ROWS_AT_ONCE)
    dealt = (np.arange(part, len(candidates), parts) for part in range(parts))
    picks = [own[_covering(vectors[own], weights[own], -(-count // parts))] for own in dealt]
    return candidates[[row for turn in zip_longest(*picks) for row in turn if row is not None][:count]]


def unlike_each_other(rows: Split, doubts: Array, count: int) -> tuple[Array, float]:
    """The most doubtful rows, where each loses doubt by its likeness to the nearest one before it.

    So a text that was sent a thousand times with small changes takes one place. Also what the last row was worth.
    """
    vectors = _vectors(rows, stresses_rare_words=False)  # The rare words are just what differs in a form.
    by_word, worth, picks, last = vectors.tocsc(), doubts.astype(float), [], 0.0
    for _ in range(min(count, len(rows))):
        picks.append(row := int(worth.argmax()))
        own, last = slice(*vectors.indptr[row : row + 2]), float(worth[row])
        cosines = by_word[:, vectors.indices[own]] @ vectors.data[own]
        np.minimum(worth, doubts * (1 - cosines**2), out=worth)
        worth[row] = -np.inf
    return np.array(picks), last


def _covering(vectors: csr_array, doubts: Array, count: int) -> list[int]:
    """Greedy facility location: each row is the one that is like most doubt which no row before it is as like.

    A row's gain only falls, so it is computed again only when the row is the best by its earlier gain.
    """
    likeness, covered, picks = (vectors @ vectors.T).toarray(), np.zeros(len(doubts), np.float32), list[int]()
    doubts = doubts.astype(np.float32)
    waiting = sorted(zip((-doubts * (likeness @ doubts)).tolist(), range(len(doubts)), strict=True))
    while waiting and len(picks) < count:
        _, row = heapq.heappop(waiting)
        gain = float(doubts[row] * (np.maximum(likeness[row] - covered, 0) @ doubts))
        if waiting and gain < -waiting[0][0]:
            heapq.heappush(waiting, (-gain, row))
        else:
            picks.append(row)
            np.maximum(covered, likeness[row], out=covered)
    return picks


def _vectors(rows: Split, *, stresses_rare_words: bool) -> csr_array:
    """Of the words and pairs of words in a row's texts, options and features. Each has a length of 1."""
    cells = zip(texts_of(rows), rows.features, strict=True)
    texts = [" ".join(cell[:_CHARACTERS] for cell in (*own, *features)) for own, features in cells]
    vocabulary = Vocabulary.of(texts, MOST_WEIGHTS, least=1, letters=False)
    if not stresses_rare_words:
        vocabulary = replace(vocabulary, idf=np.ones_like(vocabulary.idf))
    return ngram_vectors(vocabulary, [(text,) for text in texts])
