"""The words of a text, and the tags that a model gives them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

_ALONE = r"!-/:-@\[-`{-~\xa1-\xbf\u2010-\u2bff\u3000-\u9fff\uff00-\uff20\U0001f000-\U0003ffff"
"""Punctuation, symbols, and the characters of Chinese and Japanese: each is a word of its own."""
_WORD, _TOKEN = re.compile(rf"[^\s{_ALONE}]+|\S"), re.compile("[^ ]+")
_AROUND_A_CUT = 2
"""So many characters on each side name a place: enough to leave most words whole, and too few to give one away."""

Cuts = tuple[str, ...]
"""Where words are cut further: at each character of a script, as in "THAI", or at a place, as in "ld|s"."""


def word_spans(text: str, is_tokenized: bool, cuts: Cuts | None = None) -> np.ndarray:
    """Each word's start and end. A text without words has one of no length, so that its row keeps a line."""
    spans = [word.span() for word in (_TOKEN if is_tokenized else _WORD).finditer(text)]
    if cuts and not is_tokenized:
        pieces = _cutter(cuts)
        spans = [(start + first, start + last) for start, stop in spans for first, last in pieces(text[start:stop])]
    return np.array(spans or [(0, 0)])


@lru_cache(maxsize=8)
def _cutter(cuts: Cuts) -> Callable[[str], list[tuple[int, int]]]:
    known = frozenset(cuts)

    def is_cut(word: str, at: int) -> bool:
        if place_name(word, at) in known:
            return True
        is_mark = unicodedata.category(word[at]).startswith("M")  # An accent or a vowel sign stays with its letter.
        return not is_mark and (script_of(word[at - 1]) in known or script_of(word[at]) in known)

    @lru_cache(maxsize=100_000)
    def pieces(word: str) -> list[tuple[int, int]]:
        inner = [at for at in range(1, len(word)) if is_cut(word, at)]
        return list(zip([0, *inner], [*inner, len(word)], strict=True))

    return pieces


def script_of(character: str) -> str:
    """The first word of its name in Unicode, such as LATIN, THAI, HANGUL or DIGIT."""
    return unicodedata.name(character, "UNNAMED").partition(" ")[0]


def place_name(word: str, at: int) -> str:
    return f"{word[max(0, at - _AROUND_A_CUT) : at]}|{word[at : at + _AROUND_A_CUT]}"


def joined_tokens(tokens: Sequence[str]) -> str:
    return " ".join(token.replace(" ", "\N{NO-BREAK SPACE}") or "\N{NO-BREAK SPACE}" for token in tokens)


def tag_names(types: Sequence[str]) -> tuple[str, ...]:
    return ("O", *(f"{prefix}-{name}" for prefix in "BI" for name in types))


def type_names(tags: Sequence[str]) -> tuple[str, ...]:
    return tuple(tag[2:] for tag in tags[1 : (len(tags) + 1) // 2])


def goes_on(tags: np.ndarray, types: int) -> np.ndarray:
    """For each word, whether it continues the entity of the word before it."""
    before = np.append(0, tags[:-1])
    return (tags > types) & ((before == tags) | (before == tags - types))


def entities_of(tags: np.ndarray, types: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The starts, stops and type numbers in a sequence of indexes into `tag_names`.

    A true entity whose bounds lie inside words begins with `I-`. No answer does, so it always counts as missed.
    """
    breaks = np.flatnonzero(~goes_on(tags, types))
    is_entity = tags[breaks] > 0
    starts, stops = breaks[is_entity], np.append(breaks[1:], len(tags))[is_entity]
    return starts, stops, (tags[starts] - 1) % types
