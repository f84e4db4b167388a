"""Spans in a cell, known by their structure: two offsets and a type, in a list or in an object."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any, NamedTuple

from almen_runtime.tables import quoted
from almen_runtime.tables.names import bare
from almen_runtime.tables.nested import parsed
from almen_runtime.tables.typed import cell_text

_UNIT = "(?:char|character|span|entity|offset|pos|position|index|idx|ix)*"
_KEYS = {
    "start": re.compile(f"{_UNIT}(?:start|begin|from){_UNIT}|offset"),
    "stop": re.compile(f"{_UNIT}(?:end|stop|to){_UNIT}"),
    "length": re.compile(f"{_UNIT}(?:length|len)"),
    "quote": re.compile("(?:span|entity|mention)?text|quote|surface|surfaceform"),
}
_TYPE_KEYS = (
    *("label", "labels", "type", "entitytype", "entitygroup", "entitylabel", "tag", "tags", "tagname", "labelname"),
    *("category", "class", "nertag", "entity"),
)
"""An earlier one wins: beside `type`, `entity` holds the words."""
_SAMPLE_CELLS = 5


class Span(NamedTuple):
    start: int
    stop: int
    label: str
    quote: str = ""
    """What the file says that it holds."""


def holds_spans(cells: Sequence[str]) -> bool:
    """By its first few lists, so that one broken span is refused as such."""
    filled = islice((cell for cell in cells if cell.strip() not in ("", "[]")), _SAMPLE_CELLS)
    lists = (value for value in map(parsed, filled) if isinstance(value, list) and value)
    return any(stated_span(value[0]) for value in lists)


def spans_in(cell: str, text: str = "") -> list[Span]:
    """In order, and each once. Raises ValueError, whose message follows the row's place."""
    items = parsed(cell) if cell.strip() else []
    if isinstance(items, list):
        spans = [span for item in items if (span := stated_span(item, text)) and span.label]
        if len(spans) == len(items):
            return sorted({span[:3]: span for span in spans}.values())
    raise ValueError(
        f'has {quoted(cell)}, which is no list of spans. Write each as [start, end, "LABEL"], in one piece and with '
        "one label."
    )


def spans_cell(spans: Sequence[Span]) -> str:
    return cell_text([span[:3] for span in spans])


def without_overlaps(spans: Sequence[Span]) -> list[Span]:
    """Of two that overlap the longer stays, and in a tie the first. `spans` are in order."""
    if all(one.stop <= other.start for one, other in pairwise(spans)):
        return list(spans)
    kept: list[Span] = []
    taken: set[int] = set()
    for span in sorted(spans, key=lambda span: span.start - span.stop):
        if taken.isdisjoint(range(span.start, span.stop)):
            kept.append(span)
            taken.update(range(span.start, span.stop))
    return sorted(kept)


def stated_span(item: Any, text: str = "") -> Span | None:
    """The row's `text` tells a type from a quote, where a list has both."""
    if isinstance(item, dict):
        return _from_object(item)
    return _from_list(item, text) if isinstance(item, list | tuple) else None


def _from_list(item: Sequence[Any], text: str) -> Span | None:
    flat: list[Any] = [part for each in item for part in (_pair(each) or [each])]
    match flat:
        case [int(start), int(stop), str() | int() as label]:
            return Span(start, stop, str(label).strip())
    numbers = [number for each in flat if (number := _offset(each)) is not None]
    names = [each for each in flat if isinstance(each, str) and _offset(each) is None]
    if len(numbers) != 2 or len(names) not in (1, 2):
        return None
    if len(names) == 2 and names[0] in text and (names[1] not in text or names[0] == text[numbers[0] : numbers[1]]):
        names.reverse()
    return Span(numbers[0], numbers[1], names[0].strip(), "".join(names[1:]))


def _from_object(item: dict[Any, Any]) -> Span | None:
    fields = dict(_fields(item))
    found = {_part_named(key): value for key, value in reversed(fields.items())}
    start, stop, length = (_offset(found.get(part)) for part in ("start", "stop", "length"))
    if start is not None and stop is None and length is not None:
        stop = start + length
    if start is None or stop is None:
        pairs = [pair for key, value in fields.items() if (pair := _pair(value)) and not key.startswith("token")]
        if len(pairs) != 1:
            return None
        start, stop = pairs[0]
    label = _sole(next((fields[key] for key in _TYPE_KEYS if key in fields), None))
    if not isinstance(label, str | int):
        return None
    quote = _sole(found.get("quote"))
    return Span(start, stop, str(label).strip(), quote if isinstance(quote, str) else "")


def _fields(item: dict[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Those of inner objects come last, so that they win: Label Studio's `type` is not the entity's."""
    inner = {key: value for key, value in item.items() if isinstance(value, dict)}
    yield from ((_bare(str(key)), value) for key, value in item.items() if key not in inner)
    for key, value in inner.items():
        if _bare(str(key)) in _TYPE_KEYS:
            yield _bare(str(key)), value.get("name", value.get("text"))
        elif any(_part_named(_bare(str(each))) == "start" for each in value):
            yield from _fields(value)


_bare = lru_cache(maxsize=1000)(bare)


@lru_cache(maxsize=1000)
def _part_named(key: str) -> str | None:
    return next((part for part, pattern in _KEYS.items() if pattern.fullmatch(key)), None)


def _sole(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _pair(value: Any) -> list[int] | None:
    value = _sole(value)
    if not isinstance(value, list | tuple) or len(value) != 2:
        return None
    start, stop = map(_offset, value)
    return None if start is None or stop is None else [start, stop]


def _offset(value: Any) -> int | None:
    """Spreadsheets and XML turn 7 into 7.0 or "7"."""
    if isinstance(value, str):
        return int(value) if re.fullmatch("[0-9]{1,9}", value) else None
    if isinstance(value, float):
        return int(value) if value.is_integer() else None
    return value if type(value) is int else None
