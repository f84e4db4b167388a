"""Cutting a long text into passages of about a sentence, in any script."""

import re

_PASSAGE = re.compile(
    r"""
      .{20,200}? (?: [.!?\u0964\u061f]["')\u201d]?\s | [\u3002\uff01\uff1f\n] | \Z )  # A sentence or a few.
    | .{1,120} (?: \s | \Z )  # Where none ends in reach, some whole words.
    | .{1,120}
    """,
    re.DOTALL | re.VERBOSE,
)
_OTHER_SIDE = 300
"""Each passage of a pair's longer text is read with so many characters of the shorter, to keep the work linear."""


def passages(text: str) -> list[str]:
    """Joined, they are the text. An empty text has one."""
    return _PASSAGE.findall(text) or [text]


def in_passages(parts: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Of a text, or of a pair, whose longer text is cut."""
    longer = max(range(len(parts)), key=lambda side: len(parts[side]))
    others = tuple(part[:_OTHER_SIDE] for part in parts)
    return [(*others[:longer], passage, *others[longer + 1 :]) for passage in passages(parts[longer])]
