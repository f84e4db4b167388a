"""What the offsets of spans count. Python counts characters, JavaScript and Java UTF-16, and Go and Rust bytes."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

from almen_runtime.errors import InputError
from almen_runtime.tables import quoted
from tune_almen.labels.spans import Span

Row = tuple[str, list[Span]]
"""A text and its spans."""
_NOWHERE = -1
_NEARLY_ALL = 0.9
_ENOUGH_SPANS = 5
"""Fewer show no pattern."""


def _encoded(encoding: str, unit_bytes: int, text: str, spans: list[Span]) -> list[Span]:
    if not spans or len(text.encode(encoding)) == unit_bytes * len(text):
        return spans
    units = accumulate((len(each.encode(encoding)) // unit_bytes for each in text), initial=0)
    at = {unit: position for position, unit in enumerate(units)}
    return [span._replace(start=at.get(span.start, _NOWHERE), stop=at.get(span.stop, _NOWHERE)) for span in spans]


def _words(text: str, spans: list[Span]) -> list[Span]:
    words = list(re.finditer(r"\S+", text))
    starts = {at: word.start() for at, word in enumerate(words)}
    stops = {at: word.end() for at, word in enumerate(words, 1)}
    return [
        each._replace(start=starts.get(each.start, _NOWHERE), stop=stops.get(each.stop, _NOWHERE)) for each in spans
    ]


UNITS: dict[str, Callable[[str, list[Span]], list[Span]]] = {
    "characters": lambda text, spans: spans,
    "utf-16": partial(_encoded, "utf-16-le", 2),
    "utf-8": partial(_encoded, "utf-8", 1),
    "inclusive": lambda text, spans: [span._replace(stop=span.stop + 1) for span in spans],
    "words": _words,
}
"""By the value of --offsets: from a row's spans as they are stated, to characters without the end."""


def likeliest_unit(name: str, rows: Sequence[Row]) -> str:
    """The one under which the spans fit their texts best. Where two readings make sense, the user has to say."""
    stated = [(text, span) for text, spans in rows for span in spans]
    units = ["characters"]
    if not all(text.isascii() for text, _ in rows):
        units += ["utf-16", "utf-8"]
    if any(_misquotes(text, span) for text, span in stated):
        units += ["inclusive", "words"]
    unit = min(units, key=lambda unit: _misfits(rows, unit))
    if unit == "characters":
        _check_no_other_reading(name, rows, stated)
    return unit


def _misfits(rows: Sequence[Row], unit: str) -> tuple[int, int, int]:
    """The spans that cannot be so, those that part a word, and the different names that they hold."""
    read = [(text, span) for text, spans in rows for span in UNITS[unit](text, spans)]
    impossible = sum(not _fits(text, span) or _misquotes(text, span) for text, span in read)
    parting = sum(not _is_whole(text, span) for text, span in read)
    return impossible, parting, len({text[span.start : span.stop] for text, span in read})


def _check_no_other_reading(name: str, rows: Sequence[Row], stated: list[tuple[str, Span]]) -> None:
    """Both could be real: endings that are no part of a name, or offsets that count otherwise."""
    parting = sum(not _is_whole(text, span) for text, span in stated)
    if len(stated) < _ENOUGH_SPANS or 2 * parting < len(stated) or any(span.quote for _, span in stated):
        return
    causes = {"words": "seem to count words", "inclusive": "stop one letter short of the end of a word"}
    for unit, cause in causes.items():
        read = [(text, span) for text, spans in rows for span in UNITS[unit](text, spans)]
        whole = [text[each.start : each.stop] for text, each in read if _fits(text, each) and _is_whole(text, each)]
        if unit == "inclusive":  # In a script without capitals, as in Korean, a last letter is often a particle.
            whole = [each for each in whole if each[-1].lower() != each[-1].upper() or not each[-1].isalpha()]
        if len(whole) >= _NEARLY_ALL * len(stated):
            raise InputError(
                f"The spans of {name} {cause}. If their offsets are meant so, add --offsets characters, and else "
                f"--offsets {unit}."
            )


def _fits(text: str, span: Span) -> bool:
    return 0 <= span.start < span.stop <= len(text)


def _is_whole(text: str, span: Span) -> bool:
    """Whether it begins and ends as words do."""
    held = text[span.start : span.stop]
    if not held or held != held.strip():
        return False
    before, after = text[max(0, span.start - 1) : span.start], text[span.stop : span.stop + 1]
    return not (before.isalnum() and held[0].isalnum()) and not (after.isalnum() and held[-1].isalnum())


def _misquotes(text: str, span: Span) -> bool:
    """A quote that the text lacks altogether is a name in a standard form, and shows nothing."""
    quote = span.quote.strip()
    return bool(quote) and quote in text and text[span.start : span.stop].strip().casefold() != quote.casefold()


def at_its_quote(text: str, span: Span) -> Span:
    """A span that has slipped, as after a change of line ends, moves to the nearest place that holds its quote."""
    if not _misquotes(text, span):
        return span
    places = (found.span() for found in re.finditer(re.escape(span.quote.strip()), text))
    start, stop = min(places, key=lambda place: abs(place[0] - span.start))
    return span._replace(start=start, stop=stop)


def trimmed(text: str, span: Span) -> Span:
    """Without spaces at its ends. Raises ValueError, whose message follows the row's place."""
    held, mend = text[span.start : span.stop], "Count from 0 and leave out the end, or name the unit with --offsets."
    if _NOWHERE in (span.start, span.stop):
        raise ValueError(f"has a span of the type {quoted(span.label)} whose offsets are no places in its text. {mend}")
    if not _fits(text, span) or not held.strip():
        raise ValueError(
            f"has the span {span.start} to {span.stop}, which holds nothing of its text, whose length is "
            f"{len(text):,}. {mend}"
        )
    start = span.start + len(held) - len(held.lstrip())
    return span._replace(start=start, stop=start + len(held.strip()))
