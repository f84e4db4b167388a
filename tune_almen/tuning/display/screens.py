"""The places where a table can be redrawn in place: a terminal, and a notebook's cell."""

from typing import Any, Protocol, TextIO

from rich import box
from rich.console import Console
from rich.console import Group as Stack
from rich.live import Live
from rich.table import Table
from rich.text import Text

from tune_almen.formatting import TextTable
from tune_almen.notebooks import as_html


class Screen(Protocol):
    height: int
    stays: bool
    """Whether the table is still there when the search is over."""

    def draw(self, table: TextTable, lines: list[str]) -> None: ...

    def make_way(self) -> None:
        """For a line of text."""


class _Terminal:
    stays = False

    def __init__(self, console: Console) -> None:
        self.height = console.height
        self._live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )

    def draw(self, table: TextTable, lines: list[str]) -> None:
        (first, *others), *rows = table.cells() if table.rows else [[""]]
        drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        drawn.add_column(first, overflow="fold")
        for title in others:
            drawn.add_column(title, justify="right")
        for row in rows:
            drawn.add_row(*map(Text, row))
        self._live.start()
        texts = [*(Text(f" {line}") for line in lines), Text(f" {table.title}", style="bold")]
        self._live.update(Stack(drawn, *texts), refresh=True)
        self.height = self._live.console.height

    def make_way(self) -> None:
        self._live.stop()


class _Cell:
    """One output that is updated. rich's live display would need ipywidgets here."""

    height, stays = 40, True

    def __init__(self) -> None:
        self._output: Any = None

    def draw(self, table: TextTable, lines: list[str]) -> None:
        from IPython.display import display

        shown = {"text/html": as_html([table, *lines]), "text/plain": "\n".join([table.text(), *lines])}
        if self._output is None:
            self._output = display(shown, raw=True, display_id=True)
        else:
            self._output.update(shown, raw=True)

    def make_way(self) -> None:
        """Text goes below it."""


def screen_for(stream: TextIO | None) -> Screen | None:
    if stream is None:
        return None
    console = Console(file=stream)
    if console.is_jupyter:
        return _Cell()
    return _Terminal(console) if console.is_terminal else None
