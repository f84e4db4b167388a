"""Which tokens of each text the encoders read: by where the labels are decided, and by the time that there is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from almen_runtime.readout.long_sequences import OVERLAP, Windowing, windows_to_cover

_SHORTEST = 64
"""A shorter max length would cut ordinary sentences."""
_USUAL_LIMIT = 512
PASSAGE = 64
"""Of each text in a window, where one sentence is sought. In more tokens it drowns, and attention costs more."""
_MOST_TOKENS_KEPT = 0.8
"""Reading less of the text is worth it only if no more than this share of the tokens is left."""
_ENOUGH_SIGNAL = 0.95
_COVERED_TEXTS, _MOST_TOKENS = 0.99, 8192
"""The windows suffice for this share of the texts. The limit keeps a row's training within a laptop's memory."""
_SPECIAL_TOKENS = 4
"""At most, in the usual tokenizers."""
ENDS = 2
"""With more windows, a text is read throughout."""

Allows = Callable[[Windowing], bool]
"""Whether there is time for some work with this windowing."""


@dataclass(frozen=True, eq=False)
class TextLengths:
    """Of a sample of rows."""

    tokens: np.ndarray
    """Of each sequence."""
    rows: int

    def tokens_a_row(self, windowing: Windowing) -> float:
        """With those that stand in two windows."""
        length = windowing.max_length
        counts = np.ceil((self.tokens - OVERLAP * length) / (length - OVERLAP * length)).clip(1, windowing.windows)
        return float(np.where(self.tokens <= length, self.tokens, counts * length).sum() / self.rows)

    def share_read(self, windowing: Windowing) -> float:
        return float(np.minimum(self.tokens, windowing.max_length * windowing.windows).sum() / self.tokens.sum())

    def whole(self, length: int, pooling: str) -> Windowing:
        needed = windows_to_cover(int(np.quantile(self.tokens, _COVERED_TEXTS)), length - _SPECIAL_TOKENS)
        return Windowing(length, min(_MOST_TOKENS // length, needed), pooling)


@dataclass(frozen=True)
class LongTexts:
    """What is known of them before an n-gram model has looked."""

    lengths: TextLengths
    longest: int
    """The largest max length to consider."""
    characters_a_token: float


@dataclass(frozen=True)
class Need:
    """How much of each text holds its label."""

    steps: list[Windowing]
    """As `ladder` gives them."""
    least: Windowing
    finding: str


def for_short_texts(lengths: TextLengths, longest: int, can_tune: Allows) -> Windowing:
    """They are cut further while that saves much, and even the smallest encoder is short of time."""
    chosen = Windowing(longest)
    while chosen.max_length > _SHORTEST and not can_tune(chosen):
        half = Windowing(chosen.max_length // 2)
        if lengths.tokens_a_row(half) > _MOST_TOKENS_KEPT * lengths.tokens_a_row(chosen):
            break
        chosen = half
    return chosen


def ladder(lengths: TextLengths, longest: int, whole: Windowing) -> list[Windowing]:
    """From the cheapest: the start, both ends, more and more windows, and last the whole text."""
    steps = [Windowing(length, count, whole.pooling) for length in _doubling(_SHORTEST, longest) for count in (1, ENDS)]
    steps += [replace(whole, windows=count) for count in _doubling(2 * ENDS, whole.windows)]
    cheaper = [each for each in steps if lengths.tokens_a_row(each) <= _MOST_TOKENS_KEPT * lengths.tokens_a_row(whole)]
    return [*sorted(cheaper, key=lengths.tokens_a_row), whole]


def least_that_keeps_the_signal(steps: list[Windowing], kept: Callable[[Windowing], float]) -> Windowing:
    return next((each for each in steps[:-1] if kept(each) >= _ENOUGH_SIGNAL), steps[-1])


def for_long_texts(need: Need, can_tune: Allows, can_probe: Allows) -> Windowing:
    """Spare time goes to more of the same part of the text. Less than is needed is read only to get any encoder."""
    needed = need.least
    later = need.steps[need.steps.index(needed) :]
    alike = [each for each in later if min(each.windows, ENDS + 1) == min(needed.windows, ENDS + 1)]
    return in_time(next((each for each in alike[::-1] if can_tune(each)), needed), can_probe)


def in_time(windowing: Windowing, can_probe: Allows) -> Windowing:
    """With fewer windows, and then with shorter ones, until a probe fits or nothing is left to save."""
    while windowing.windows > ENDS and not can_probe(windowing):
        windowing = replace(windowing, windows=max(ENDS, 3 * windowing.windows // 4))
    while windowing.max_length >= 2 * _SHORTEST and not can_probe(windowing):
        windowing = replace(windowing, max_length=windowing.max_length // 2)
    return windowing


def with_context(windowing: Windowing, context: int) -> Windowing:
    """An encoder that takes so many tokens reads as much of a text in fewer windows, and so sees more of it at once."""
    if windowing.windows <= ENDS or context <= windowing.max_length:
        return windowing
    tokens = windowing.max_length * windowing.windows
    return replace(windowing, max_length=min(context, tokens), windows=max(ENDS, windows_to_cover(tokens, context)))


def with_room_for(lead: int, windowing: Windowing) -> Windowing:
    """The features stand before each window, and must not take the place of the text that was found to be needed."""
    return replace(windowing, max_length=max(windowing.max_length, min(_USUAL_LIMIT, windowing.max_length + lead)))


def in_words(windowing: Windowing) -> str:
    if windowing.windows == 1:
        return f"the first {windowing.max_length} tokens"
    if windowing.windows == ENDS:
        return f"the first and the last {windowing.max_length} tokens"
    return f"up to {windowing.windows} windows of {windowing.max_length} tokens"


def _doubling(first: int, most: int) -> Iterator[int]:
    while first <= most:
        yield first
        first *= 2
