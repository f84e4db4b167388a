"""A table of texts, for the terminal, the model card and the report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Listing:
    title: str
    rows: list[dict[str, str]]

    def cells(self) -> list[list[str]]:
        """The heading and the rows, without the columns that no row fills."""
        names = [name for name in self.rows[0] if any(row[name] != "-" for row in self.rows)]
        return [names, *([row[name] for name in names] for row in self.rows)]

    def text(self) -> str:
        cells = self.cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]
        return "\n".join([self.title, *(f"  {line}".rstrip() for line in lines)])
