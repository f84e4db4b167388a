"""A file that `suggest` wrote, and that someone has filled in."""

from collections.abc import Iterable
from dataclasses import replace

from almen_runtime.files.spreadsheets import escape_formula
from almen_runtime.tables import Table, listed

GUESS, DOUBT = "model_guess", "model_doubt"


def guess_columns(table: Table) -> list[str]:
    """Label Studio's export puts `data.` before their names."""
    return [name for name in table.columns if name.removeprefix("data.") in (GUESS, DOUBT)]


def has_unread_header(table: Table) -> bool:
    """Such a file has a header, even if the task's own files have none."""
    return not table.has_header and any(cells[0] == GUESS for cells in table.cells)


def as_filled_in(table: Table, named: Iterable[str | None] = ()) -> Table:
    """Without the model's columns, unless a flag has `named` them. Any other table is returned as it is.

    An empty label then marks a row that nobody has come to, also where it could mean that no label applies.
    """
    if not (guesses := guess_columns(table)):
        return table
    unread = [name for name in guesses if name not in named]
    plain = table.without(unread)
    cells = [list(map(_unescaped, own)) for own in plain.cells]
    plain = replace(plain, cells=cells, marks_unlabelled=frozenset(plain.columns), suggested=frozenset(plain.places))
    not_read = f" Not read: {listed(unread)}." if unread else ""
    return plain.noting(f"{table.name} is from suggest, so only its filled-in rows count.{not_read}")


def _unescaped(cell: str) -> str:
    """Or a model would learn the apostrophe that kept a text such as `@help` from running as a formula."""
    return cell[1:] if cell.startswith("'") and escape_formula(cell[1:]) == cell else cell
