"""fastText's format, which doccano also writes: each line is a text, with labels such as `__label__good`."""

import re

from .table import Table, check_size
from .typed import cell_text

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def looks_like_fasttext(text: str) -> bool:
    """With a tab or a comma after the label, the file is a table, and is read as one."""
    lines = text[:20_000].strip().split("\n")[:50]
    labelled = [line for line in lines if re.search(r"^__label__[^\s,;|]+ (?![,;|])| __label__\S+$", line)]
    return 4 * len(labelled) > len(lines) and "\t" not in labelled[0]


def read_fasttext(name: str, text: str, first_line: int = 1) -> Table:
    check_size(name, text.count("\n"))
    lines = {number: line for number, line in enumerate(text.split("\n"), first_line) if line.strip()}
    labels = [found[0] if len(found) == 1 else cell_text(found) for found in map(_LABEL.findall, lines.values())]
    cells = [[_LABEL.sub("", line).strip() for line in lines.values()], labels]
    return Table(name, ["text", "label"], cells, list(lines), "line", marks_unlabelled=frozenset(["label"]))
