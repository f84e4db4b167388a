"""The words of a text, and the tags that a model gives them."""

import re
from collections.abc import Sequence

import numpy as np

_ALONE = r"!-/:-@\[-`{-~\xa1-\xbf\u2010-\u2bff\u3000-\u9fff\uff00-\uff20\U0001f000-\U0003ffff"
"""Punctuation, symbols, and the characters of Chinese and Japanese: each is a word of its own."""


_WORD, _TOKEN = re.compile(rf"[^\s{_ALONE}]+|\S"), re.compile("[^ ]+")


def word_spans(text: str, is_tokenized: bool) -> np.ndarray:
    """Each word's start and end. A text without words has one of no length, so that its row keeps a line."""
    return np.array([word.span() for word in (_TOKEN if is_tokenized else _WORD).finditer(text)] or [(0, 0)])


def joined_tokens(tokens: Sequence[str]) -> str:
    return " ".join(token.replace(" ", "\N{NO-BREAK SPACE}") or "\N{NO-BREAK SPACE}" for token in tokens)


def tag_names(types: Sequence[str]) -> tuple[str, ...]:
    return ("O", *(f"{prefix}-{name}" for prefix in "BI" for name in types))


def type_names(tags: Sequence[str]) -> tuple[str, ...]:
    return tuple(tag[2:] for tag in tags[1 : (len(tags) + 1) // 2])


def entities_of(tags: np.ndarray, types: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The starts, stops and type numbers in a valid sequence of indexes into `tag_names`."""
    starts = np.flatnonzero((tags > 0) & (tags <= types))
    breaks = np.append(np.flatnonzero(tags <= types), len(tags))
    return starts, breaks[np.searchsorted(breaks, starts, side="right")], tags[starts] - 1
