"""Telling a small edit from a difference that may decide the label."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import chain

from tune_almen.leaks.clauses import Clauses

LEAST_WORDS, LEAST_SHARE = 3, 0.55
"""Fewer shared words are a stock phrase. The share is of the shorter text's."""
SHORTEST_QUOTATION = 6
"""A text of so many words is not found within another by chance."""
OWN_MESSAGE = 8
"""If each text has so many words in clauses of its own, what they share is a footer."""
LONG_TEXT = 25
"""With so many different words in common, no single word makes another text."""
MISSPELT = 0.74
"""A word is a misspelling of one with which it shares this much: three letters of four."""
_NEGATIONS = frozenset(
    "no not never none nobody nothing without cannot cant dont doesnt didnt isnt arent wasnt werent wont hasnt havent "  # noqa: SIM905
    "nicht kein keine nie ne pas jamais nunca non não niet inte ikke не нет 不 没 未".split()
)


def share_a_clause(one: Clauses, other: Clauses) -> bool:
    return any(len(clause) >= SHORTEST_QUOTATION for clause in set(one) & set(other))


def all_say_the_same(row: Sequence[Clauses], other: Sequence[Clauses]) -> bool:
    """Of two rows that are much alike: whether each text has its like in the other row."""
    unmatched = list(other)
    for text in row:
        like = text if text in unmatched else next((each for each in unmatched if _say_the_same(text, each)), None)
        if like is None:
            return False
        unmatched.remove(like)
    return not unmatched


def _say_the_same(one: Clauses, other: Clauses) -> bool:
    """Whether they differ only in whole clauses, spelling, or added words."""
    words, other_words = set(chain(*one)), set(chain(*other))
    shared = words & other_words
    if len(shared) < max(LEAST_WORDS, LEAST_SHARE * min(len(words), len(other_words))):
        return False
    if min(_own_words(one, shared), _own_words(other, shared)) >= OWN_MESSAGE:
        return False
    if len(shared) >= LONG_TEXT:
        return True
    before, after = _edited_clauses(one, other, shared), _edited_clauses(other, one, shared)
    added = 0
    for edit, start, stop, other_start, other_stop in SequenceMatcher(None, before, after, False).get_opcodes():
        old, new = before[start:stop], after[other_start:other_stop]
        if edit == "equal":
            continue
        if _NEGATIONS.intersection(old + new) or (edit == "replace" and not _is_misspelt("".join(old), "".join(new))):
            return False
        is_at_an_end = start == other_start == 0 or (stop, other_stop) == (len(before), len(after))
        if edit != "replace" and not (is_at_an_end and len(shared) > SHORTEST_QUOTATION):
            added += len(old + new)
    return added <= 1


def _own_words(text: Clauses, shared: set[str]) -> int:
    return sum(len(clause) for clause in text if not _is_mostly_in(clause, shared))


def _is_mostly_in(clause: tuple[str, ...], words: set[str]) -> bool:
    return 2 * sum(word in words for word in clause) > len(clause)


def _edited_clauses(text: Clauses, other: Clauses, shared: set[str]) -> list[str]:
    """The words of those that the other text has in part. A greeting, or a reply around a quotation, is left out."""
    words: list[str] = []
    for clause in text:
        if clause not in other and _is_mostly_in(clause, shared):
            words += clause
    return words


def _is_misspelt(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    if longer.endswith(shorter) and len(longer) > len(shorter) + 1:  # As in happy and unhappy.
        return False
    is_reordered = sorted(one) == sorted(other) and not one.isdigit()
    return is_reordered or SequenceMatcher(None, one, other).ratio() >= MISSPELT
