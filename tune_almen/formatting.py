"""Tables and values as text, for the terminal, the model card and the report."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

NEARLY_ALL = 0.995


@dataclass(frozen=True)
class TextTable:
    title: str
    rows: list[dict[str, str]]

    def cells(self) -> list[list[str]]:
        """The heading and the rows, without the columns that no row fills."""
        known = dict.fromkeys(name for row in self.rows for name in row)
        names = [name for name in known if any(row.get(name, "-") != "-" for row in self.rows)]
        return [names, *([row.get(name, "-") for name in names] for row in self.rows)]

    def text(self) -> str:
        cells = self.cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]
        return "\n".join([self.title, *(f"  {line}".rstrip() for line in lines)])

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures, and so stands to the right."""
        columns = zip(*self.cells()[1:], strict=True)
        return [all(re.fullmatch(r"([-+\d.,/ %e]|to)*", cell) for cell in column) for column in columns]

    def markdown(self) -> str:
        heading, *rows = ([markdown_text(cell) for cell in row] for row in self.cells())
        rule = ["--:" if right else "---" for right in self.numeric]
        return "\n".join(f"| {' | '.join(row)} |" for row in [heading, rule, *rows])


def markdown_text(text: str) -> str:
    """One line in which nothing is markup."""
    return html.escape(re.sub(r"([\\`*_\[\]|~$])", r"\\\1", " ".join(text.split())), quote=False)


def show_rate(rate: float) -> str:
    return np.format_float_scientific(rate, precision=2, trim="-", exp_digits=1).replace(".e", "e")


def show_value(value: Any) -> str:
    """The value of a setting."""
    if value is None or value == "":
        return "-"
    if isinstance(value, float):
        return show_rate(value) if 0 < value < 1e-3 else f"{value:.3g}"
    return str(value)


def show_share_read(share: float | None, all_shares: Iterable[float | None]) -> str:
    """A table needs no such column where every member reads all but a trace of the text."""
    is_notable = any(each is not None and each < NEARLY_ALL for each in all_shares)
    return f"{share:.0%}" if share is not None and is_notable else "-"


def show_setting(setting: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {show_value(value)}" for key, value in setting.items())
