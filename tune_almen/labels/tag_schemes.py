"""The ways in which files write a tag for each token. All become prefixes in capitals, as in `B-PLACE`."""

import re
from collections import Counter
from collections.abc import Sequence

from almen_runtime.tables import quoted
from tune_almen.labels.spans import Span

_POSITIONS = {
    **dict.fromkeys(("b", "begin", "start"), "B"),
    **dict.fromkeys(("i", "m", "inside", "middle"), "I"),
    **dict.fromkeys(("e", "l", "end", "last"), "E"),
    **dict.fromkeys(("s", "u", "w", "single", "unit"), "S"),
}
"""Those of IOB, IOE, BIOES, BILOU, BMES and BMEWO."""
_POSITION = f"(?P<position>{'|'.join(_POSITIONS)})"
_PREFIXED = re.compile(rf"{_POSITION}[-_.:/](?P<type>\S.*)", re.IGNORECASE)
_SUFFIXED = re.compile(rf"(?P<type>.*\S)[-_.:/]{_POSITION}", re.IGNORECASE)
_UNTYPED = re.compile(f"{_POSITION}(?P<type>)", re.IGNORECASE)
_JOINED = re.compile(r"(?P<position>[BIMELSU])(?P<type>\w{2,})")
_SEVERAL = re.compile(r"^(?!S-).*\||[|;,+#& ]\s*(?:[BIMELSU][-_]|O$)|.[-_][BIMELSU][|;,+#& ]")
"""Only the class of a single word may hold a bar, as `Case=Nom|Number=Sing` does."""
_BRACKETS = re.compile(r"[*()\[\]]")
_OUTSIDE = frozenset(("O", "o", "0"))
_NOT_KNOWN = frozenset(("-", "_", "?", "-1", "-100"))


class TagScheme:
    """That of a column, from how often each tag stands in it."""

    def __init__(self, counts: Counter[str]) -> None:
        named = [tag for tag in counts if tag not in _OUTSIDE | _NOT_KNOWN]
        self._pattern = _pattern_of(named)
        commonest = {tag for tag, _ in counts.most_common(1)}
        self._outside = _OUTSIDE.intersection(counts if self._pattern else {"O"} & counts.keys() | commonest)
        if self._pattern and not self._outside:  # Then a mark that most words have can only mean "outside".
            self._outside = frozenset(tag for tag in ("_", "-") if 2 * counts[tag] > counts.total())
        self._are_classes = not self._pattern and not self._outside
        """Where no word is outside, as with parts of speech, each word is an entity of its own."""
        by_rest = Counter(tag[1:] for tag in named if re.match(r"[^\W\d][-_.:/].", tag))
        self._unknown_prefixes = {tag for tag in named if by_rest[tag[1:]] > 1}

    def plain(self, tag: str) -> str | None:
        """None if the word's tag is not known. Raises ValueError, whose message follows the row's place."""
        if tag in self._outside:
            return "O"
        if tag in _NOT_KNOWN and (not self._are_classes or tag == "_"):
            return None
        if not tag or tag.lstrip("-").isdecimal():
            raise ValueError(
                f"has the tag {quoted(tag)}. Write tags by name, or name the numbers in order from 0, as in "
                "--tag-names O B-PLACE I-PLACE."
            )
        if self._are_classes:
            return f"S-{tag}"
        if _SEVERAL.search(tag):
            raise ValueError(f"has {quoted(tag)}, which gives a word several tags. A word can have one, so keep one.")
        if self._pattern and (found := self._pattern.fullmatch(tag)):
            return f"{_POSITIONS[found['position'].lower()]}-{found['type'] or 'entity'}"
        if self._pattern or _BRACKETS.search(tag) or tag in self._unknown_prefixes:
            raise ValueError(
                f"has the tag {quoted(tag)}, which fits no known scheme, or not that of the other tags. Write tags as "
                "O, B-TYPE and I-TYPE, or give it to --drop-labels."
            )
        return f"I-{tag}"


def _pattern_of(tags: Sequence[str]) -> re.Pattern[str] | None:
    """The one that at least half of the different tags follow. Without one, they are bare types."""
    best, most = None, 0
    for pattern in (_PREFIXED, _SUFFIXED, _UNTYPED, _JOINED):
        found = list(filter(None, map(pattern.fullmatch, tags)))
        if len(found) > most and 2 * len(found) >= len(tags) and _are_positions(pattern, found, len(tags)):
            best, most = pattern, len(found)
    return best


def _are_positions(pattern: re.Pattern[str], found: list[re.Match[str]], tags: int) -> bool:
    """`e-mail`, `MISC` and the part of speech `S` only look as if they had one."""
    positions = {each["position"] for each in found}
    if pattern is _JOINED:
        return len(found) == tags and {"B", "I"} <= positions and len({each["type"] for each in found}) < len(found)
    if pattern is _UNTYPED:
        return len(found) == tags and not positions.isdisjoint("BIbi")
    are_capitals = pattern is _PREFIXED and all(map(str.isupper, positions))
    return are_capitals or any(_POSITIONS[each.lower()] in "BI" for each in positions)


def entities_in_tags(tags: Sequence[str]) -> list[Span]:
    """In words, from plain tags, read as conlleval and seqeval read them."""
    entities: list[Span] = []
    is_open = False
    for at, tag in enumerate(tags):
        position, label = tag[0], tag[2:]
        if is_open and position in "IE" and entities[-1].label == label:
            entities[-1] = entities[-1]._replace(stop=at + 1)
        elif position != "O":
            entities.append(Span(at, at + 1, label))
        is_open = position in "BI"
    return entities
