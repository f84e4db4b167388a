"""Labels that are one and the same, though they are spelt in several ways."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from almen_runtime.tables import label_key, quoted

_GAP = re.compile(r"(?<=[^\W\d_])[\s_\-\u2010-\u2014]+(?=[^\W_])|(?<=\d)[\s_\-\u2010-\u2014]+(?=[^\W\d_])")
"""Not between two digits, and not at an end: `1-2` is not `12`, and `A-` is not `A`."""
_FULL_STOP = re.compile(r"(?<=[^\W\d_]{2})\.$")
_SYNONYMS = (
    (("yes", "no"), ("true", "false"), ("y", "n"), ("t", "f"), ("1", "0")),
    (("positive", "negative", "neutral"), ("pos", "neg", "neu")),
)
"""Each lists ways to write the same few classes."""
_RANKS = {word: rank for ways in _SYNONYMS for rank, way in enumerate(ways) for word in way}
_MERGES_SHOWN = 5


def spelling_key(label: str) -> str:
    """Case, gaps between words, quotation marks and a full stop don't count."""
    key = label_key(label)
    if len(key) > 2 and key[0] == key[-1] and key[0] in "'\"":
        key = key[1:-1]
    return _GAP.sub("", _FULL_STOP.sub("", key))


def respellings(
    found: Iterable[str], train: Counter[str], keep: Sequence[str], drop: Sequence[str] = (), *, synonyms: bool = True
) -> dict[str, str]:
    """For each label that is another spelling of a class, that class: as a flag has it, or as train mostly does."""
    # Of synonyms the plainest way wins, so that the classes are not `FALSE` and `1`.
    in_train = sorted((label for label, _ in train.most_common()), key=lambda label: _RANKS.get(spelling_key(label), 0))
    found, dropped = set(found), set(map(spelling_key, drop))
    meanings = _meanings(set(map(spelling_key, [*keep, *train, *found])) - dropped) if synonyms else {}

    def meaning(label: str) -> str:
        return (
            spelling_key(label)
            if spelling_key(label) in dropped
            else meanings.get(spelling_key(label), spelling_key(label))
        )

    classes: dict[str, str] = {}
    for label in (*keep, *drop, *in_train):
        classes.setdefault(meaning(label), label)
    named = set(map(label_key, (*keep, *drop)))
    names = {label: classes.get(meaning(label), label) for label in found if label_key(label) not in named}
    return {label: name for label, name in names.items() if label_key(label) != label_key(name)}


def _meanings(used: set[str]) -> dict[str, str]:
    """Beside other classes a letter or a digit may mean anything, so then each way has to stand there whole."""
    meanings: dict[str, str] = {}
    for ways in _SYNONYMS:
        others = used - {word for way in ways for word in way} - {""}
        has_others = any(any(map(str.isalnum, other)) for other in others) or used == {"t", "f", "n"}
        for way in ways:
            is_whole = set(way[:2]) <= used and not (way[0].isdigit() and any(map(str.isdigit, others)))
            if not has_others or is_whole or len(way[0]) > 1:
                meanings |= {word: f"={meant}" for word, meant in zip(way, ways[0], strict=True)}
    return meanings


def merges_note(name: str, merged: dict[str, str]) -> str:
    pairs = [f"{quoted(label)} as {quoted(merged[label])}" for label in sorted(merged)]
    more = f" and {len(pairs) - _MERGES_SHOWN:,} more" if len(pairs) > _MERGES_SHOWN else ""
    return (
        f"{name}: read {', '.join(pairs[:_MERGES_SHOWN])}{more}. To keep such labels apart, give them to --keep-labels."
    )
