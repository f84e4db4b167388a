"""Words, and the entities that tags or character spans mark among them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tune_almen.data.tables.conll import TAG

_ALONE = r"!-/:-@\[-`{-~\xa1-\xbf\u2010-\u2bff\u3000-\u9fff\uff00-\uff20\U0001f000-\U0003ffff"
"""Punctuation, symbols, and the characters of Chinese and Japanese: each is a word of its own."""
_WORD, _TOKEN = re.compile(rf"[^\s{_ALONE}]+|\S"), re.compile("[^ ]+")


class Entity(NamedTuple):
    start: int
    stop: int
    label: str


def word_spans(text: str, is_tokenized: bool) -> np.ndarray:
    """Each word's start and end. A text without words has one of no length, so that its row keeps a line."""
    return np.array([word.span() for word in (_TOKEN if is_tokenized else _WORD).finditer(text)] or [(0, 0)])


def joined_tokens(tokens: Sequence[str]) -> str:
    return " ".join(token.replace(" ", "\N{NO-BREAK SPACE}") or "\N{NO-BREAK SPACE}" for token in tokens)


def entities_in_tags(tags: Sequence[str], each_alone: bool = False) -> list[Entity]:
    """In words, from IOB1, IOB2, BIOES, BILOU or bare types, read as conlleval and seqeval read them.

    With `each_alone`, as for parts of speech, like tags side by side are not joined.
    """
    entities: list[Entity] = []
    is_open = False
    for at, tag in enumerate(tags):
        if tag == "O":
            is_open = False
            continue
        has_prefix = TAG.fullmatch(tag) and not (each_alone and len(tag) == 1)
        prefix, label = (tag[0], tag[2:] or "entity") if has_prefix else ("S" if each_alone else "I", tag)
        if is_open and prefix in "IEL" and entities[-1].label == label:
            entities[-1] = entities[-1]._replace(stop=at + 1)
        else:
            entities.append(Entity(at, at + 1, label))
        is_open = prefix in "BI"
    return entities


def stated_span(item: Any) -> Entity | None:
    """In characters, from `[start, end, label]` or from an object as annotation tools write it."""
    if isinstance(item, dict):
        start, stop, label = (
            next((item[key] for key in keys if key in item), None)
            for keys in (
                ("start", "start_offset", "begin", "start_char"),
                ("end", "end_offset", "end_char"),
                ("label", "labels", "type", "entity", "entity_group", "tag"),
            )
        )
        item = [start, stop, label[0] if isinstance(label, list) and len(label) == 1 else label]
    match item:
        case [int(start), int(stop), str() | int() as label]:
            return Entity(start, stop, str(label).strip())
    return None


def tag_names(types: Sequence[str]) -> tuple[str, ...]:
    return ("O", *(f"{prefix}-{name}" for prefix in "BI" for name in types))


def type_names(tags: Sequence[str]) -> tuple[str, ...]:
    return tuple(tag[2:] for tag in tags[1 : (len(tags) + 1) // 2])


def entities_of(tags: np.ndarray, types: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The starts, stops and type numbers in a valid sequence of indexes into `tag_names`."""
    starts = np.flatnonzero((tags > 0) & (tags <= types))
    breaks = np.append(np.flatnonzero(tags <= types), len(tags))
    return starts, breaks[np.searchsorted(breaks, starts, side="right")], tags[starts] - 1
