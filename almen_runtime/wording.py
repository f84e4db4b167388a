"""Counts, times and users' text, as messages and files show them."""

import difflib
import re
from collections.abc import Iterable


def counted(count: float, noun: str) -> str:
    return f"{count:,.12g} {noun}{'' if count == 1 else 's'}"


def xml_safe(text: str) -> str:
    """XML cannot hold some characters even as escapes, and a workbook or a picture with one would not open."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\N{REPLACEMENT CHARACTER}", text)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 0):.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    names = list(valid)
    nearest = difflib.get_close_matches(wrong.lower(), names, n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else f" Use one of: {', '.join(names)}."
