"""Which texts are sendings of one text: resends, templates, quoted replies and small edits."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from almen_runtime.arrays import Array, numbered
from tune_almen.leaks.clauses import CLAUSE_END, WORD_END, Clauses, packed, unpacked
from tune_almen.leaks.edits import SHORTEST_QUOTATION, all_say_the_same, share_a_clause
from tune_almen.leaks.similar_pairs import Pairs, similar_pairs

ALIKE = 0.75
"""Texts with this cosine and one label are near-duplicates, whatever their differences."""
ALIKE_WITH_A_CLAUSE = 0.5
"""The same for texts that have a long clause in common, as two replies that quote one message do."""
MAY_BE_A_COPY = 0.7
"""Texts with this cosine or containment are compared word by word."""
RESENT_SHARE, LOOSELY_ALIKE = 0.25, 0.4
"""Where so many rows are repeats, resending is the rule, and the lower cosine will do. Banking77 has about 12%."""
NEARLY_AS_ALIKE = 0.8
SMALL_SET = 12
_TEXT_END = "\r"


def near_duplicates(rows: Sequence[tuple[str, ...]], labels: Array | None = None) -> Array:
    """A number for each row of texts, the same for near-duplicates. The order of a row's texts does not count.

    Only labels tell a reworded short text from one that differs in the deciding word. Without them, both are
    different texts.
    """
    parsed = [_TEXT_END.join(map(packed, texts)) for texts in rows]
    numbers = numbered(map(_bare_words, parsed))
    firsts = np.unique(numbers, return_index=True)[1]
    distinct = [parsed[row].replace(_TEXT_END, CLAUSE_END) for row in firsts.tolist()]
    pairs = similar_pairs(distinct)
    is_linked = np.zeros(len(pairs.first), bool)
    if labels is not None:
        agree = labels[firsts[pairs.first]] == labels[firsts[pairs.second]]
        is_linked = agree & (pairs.cosine >= ALIKE)
        for pair in np.flatnonzero(agree & ~is_linked & (pairs.cosine >= ALIKE_WITH_A_CLAUSE)).tolist():
            is_linked[pair] = share_a_clause(
                unpacked(distinct[pairs.first[pair]]), unpacked(distinct[pairs.second[pair]])
            )
    words = np.array([text.count(WORD_END) + text.count(CLAUSE_END) + 1 for text in distinct])
    may_be_quoted = np.minimum(words[pairs.first], words[pairs.second]) >= SHORTEST_QUOTATION
    may_be_copies = (pairs.cosine >= MAY_BE_A_COPY) | (may_be_quoted & (pairs.containment >= MAY_BE_A_COPY))
    for pair in np.flatnonzero(may_be_copies & ~is_linked).tolist():
        one, other = parsed[firsts[pairs.first[pair]]], parsed[firsts[pairs.second[pair]]]
        is_linked[pair] = all_say_the_same(_texts(one), _texts(other))
    clusters = _clusters(pairs.first[is_linked], pairs.second[is_linked], len(distinct))
    if labels is not None and len(np.unique(clusters)) < (1 - RESENT_SHARE) * len(distinct):
        is_linked |= agree & (pairs.cosine >= LOOSELY_ALIKE) & _are_nearest(pairs, len(distinct))
        clusters = _clusters(pairs.first[is_linked], pairs.second[is_linked], len(distinct))
    return clusters[numbers]


def _bare_words(row: str) -> str:
    """Equal for rows with the same words, wherever their clauses end and whatever the order of their texts."""
    return _TEXT_END.join(sorted(row.replace(CLAUSE_END, " ").replace(WORD_END, " ").split(_TEXT_END)))


def _texts(row: str) -> list[Clauses]:
    return [unpacked(text) for text in row.split(_TEXT_END)]


def _are_nearest(pairs: Pairs, count: int) -> Array:
    """Whether one text of each pair has no other that is much more like it."""
    best = np.zeros(count)
    for texts in (pairs.first, pairs.second):
        np.maximum.at(best, texts, pairs.cosine)
    return pairs.cosine >= NEARLY_AS_ALIKE * np.minimum(best[pairs.first], best[pairs.second])


def _clusters(first: Array, second: Array, count: int) -> Array:
    """Texts that are linked. A large set is cut into texts with all within two links, so a chain stays in pieces."""
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count)).tocsr()
    links = links + links.T
    linked = connected_components(links, directed=False)[1]
    is_free = np.bincount(linked)[linked] > SMALL_SET
    degrees, clusters = np.diff(links.indptr), np.where(is_free, np.arange(count), count + linked)

    def take_neighbours(text: int) -> Array:
        neighbours = links.indices[links.indptr[text] : links.indptr[text + 1]]
        neighbours = neighbours[is_free[neighbours]]
        clusters[neighbours], is_free[neighbours] = clusters[text], False
        return neighbours

    for centre in np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)].tolist():
        if is_free[centre]:
            is_free[centre] = False
            for neighbour in take_neighbours(centre).tolist():
                take_neighbours(neighbour)
    return clusters
