"""The parts of a report. Each table and figure is also a set of files, in which users' text stays text."""

import io
import re
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from almen_runtime.files.spreadsheets import csv_text
from almen_runtime.wording import xml_safe
from tune_almen.formatting import TextTable, markdown_text

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""Okabe and Ito's, which colour-blind readers can tell apart."""

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "hatch.color": "#5b616b",  # White hatching is lost on a pale cell.
    "text.parse_math": False,  # A label with two dollar signs is not a formula.
    "svg.fonttype": "none",  # The reader's fonts then cover every script.
    "svg.hashsalt": "tune-almen",
}

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"} | {c: f"\\{c}" for c in "&%$#_{}"}
_LONGEST_UNWRAPPED = 60
"""LaTeX never breaks a line in an `l` column, so longer texts would run off the page."""


@dataclass(frozen=True)
class Table:
    name: str
    content: TextTable
    note: str = ""

    def files(self) -> dict[str, bytes]:
        columns = zip(*self.content.cells(), strict=True)
        texts = {
            "csv": csv_text({name: ["" if cell == "-" else cell for cell in cells] for name, *cells in columns}),
            "md": "\n\n".join(filter(None, [self.content.markdown(), markdown_text(self.note)])) + "\n",
            "tex": self._latex(),
        }
        return {f"{self.name}.{suffix}": text.encode() for suffix, text in texts.items()}

    def _latex(self) -> str:
        def escaped(cell: str) -> str:
            # TeX stops at a control character, and sets two hyphens as a dash.
            words = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", cell).split()
            return re.sub("-(?=-)", "-{}", " ".join(words).translate(str.maketrans(_LATEX)))

        cells = self.content.cells()
        heading, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in cells)
        long = [max(map(len, column)) > _LONGEST_UNWRAPPED for column in zip(*cells, strict=True)]
        paragraph = rf"p{{{0.5 / max(1, sum(long)):.2f}\linewidth}}"
        sides = ["r" if is_numeric else "l" for is_numeric in self.content.numeric]
        columns = "".join(paragraph if wraps else side for wraps, side in zip(long, sides, strict=True))
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", heading, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        if self.note:
            lines.append(f"% {escaped(self.note)}")
        return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    figure: Figure
    note: str = ""

    def files(self) -> dict[str, bytes]:
        files = {}
        for suffix, metadata in (("svg", {"Date": None, "Creator": None}), ("png", {})):
            content = io.BytesIO()
            self.figure.savefig(content, format=suffix, dpi=200, metadata=metadata)
            files[f"{self.name}.{suffix}"] = content.getvalue()
        files[f"{self.name}.svg"] = xml_safe(files[f"{self.name}.svg"].decode()).encode()
        return files


Block = Table | Picture


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")
