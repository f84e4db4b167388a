"""fastText's format, which doccano also writes: each line is a text, with labels such as `__label__good`."""

import re

from .table import Table, check_size
from .typed import cell_text

_LABEL = re.compile(r"(?<![^\s,])__label__(\S+?)(?:,(?=__label__)|(?: *,)?(?!\S))")
"""Some files put a comma after each label."""
_PLAIN_LINE = re.compile(r"^__label__[^\s,;|]+ (?![,;|])| __label__\S+$")
_COMMA_LINE = re.compile(r"__label__[^\s,;|]+ ?,(?: |__label__)")
_SAMPLE_CHARACTERS, _SAMPLE_LINES = 20_000, 50


def looks_like_fasttext(text: str) -> bool:
    """With a header, or with a tab after a single label, the file is a table, and is read as one."""
    lines = text[:_SAMPLE_CHARACTERS].strip().split("\n")[:_SAMPLE_LINES]
    if lines[0].startswith("__label__") and any(
        _COMMA_LINE.match(line) or line.count("__label__") > 1 for line in lines
    ):
        return True
    labelled = list(filter(_PLAIN_LINE.search, lines))
    return 4 * len(labelled) > len(lines) and "\t" not in labelled[0]


def read_fasttext(name: str, text: str, first_line: int = 1) -> Table:
    check_size(name, text.count("\n"))
    lines = {number: line for number, line in enumerate(text.split("\n"), first_line) if line.strip()}
    labels = [found[0] if len(found) == 1 else cell_text(found) for found in map(_LABEL.findall, lines.values())]
    cells = [[_LABEL.sub("", line).strip() for line in lines.values()], labels]
    return Table(name, ["text", "label"], cells, list(lines), "line", marks_unlabelled=frozenset(["label"]))
