"""From a table's columns to a split's ids, texts and options. Training and prediction share this."""

import unicodedata

from .. import limits
from ..errors import InputError
from ..tables import Table, quoted
from ..tables.nested import parsed
from ..tables.typed import cell_text
from .roles import Roles
from .split import Split

_SAMPLE_ROWS = 200


def read_rows(table: Table, roles: Roles) -> Split:
    """The rows without their labels. Without an id column, a row's id is its position, from 0."""
    if roles.id_column is None:
        ids = list(map(str, table.positions or range(len(table))))
    else:
        ids = _stripped(table, roles.id_column)
    options = _options(table, roles.choice_columns) if roles.choice_columns else None
    carried = {role.name: _by_row(table, names) for role, names in roles.by_role.items() if role.is_carried and names}
    return Split(ids, _by_row(table, roles.text_columns), options, None, carried=carried)


def _by_row(table: Table, columns: tuple[str, ...]) -> list[tuple[str, ...]]:
    if not columns:
        return [()] * len(table)
    return list(zip(*(_stripped(table, name) for name in columns), strict=True))


def check_ids(
    table: Table, ids: list[str], advice: str = 'Give each row its own id, or number the rows with --id "".'
) -> None:
    if len(set(ids)) == len(ids) and "" not in ids:
        return
    seen: dict[str, int] = {}
    for row, id_ in enumerate(ids):
        if not id_:
            raise InputError(f"{table.where(row)} has no id. {advice}")
        if seen.setdefault(id_, row) != row:
            raise InputError(f"{table.where(row)} repeats the id {quoted(id_)} of {table.place(seen[id_])}. {advice}")


def option_list(cell: str) -> list[str] | None:
    """The options in a cell that holds a list, as JSON, Python or NumPy writes it."""
    if not isinstance(values := parsed(cell), list):
        return None
    # CommonsenseQA and its like list objects, such as {"label": "A", "text": "bank"}.
    return [cell_text(value.get("text", value) if isinstance(value, dict) else value).strip() for value in values]


def _stripped(table: Table, name: str) -> list[str]:
    # An accent typed on macOS can be a character of its own, which many tokenizers would read as another word.
    return [unicodedata.normalize("NFC", cell.strip()) for cell in table.column(name)]


def _options(table: Table, columns: tuple[str, ...]) -> list[tuple[str, ...]]:
    if len(columns) > limits.OPTIONS:
        raise InputError(f"{table.name} has {len(columns)} option columns. The limit is {limits.OPTIONS}.")
    options = []
    for row, cells in enumerate(_by_row(table, columns)):
        if len(columns) == 1:
            if (items := option_list(cells[0])) is None:
                raise InputError(
                    f"{table.where(row)}: {quoted(cells[0])} is no list of options. Give --choices two or more "
                    'columns, or one that holds lists such as ["yes", "no"].'
                )
            cells = tuple(items)
        count = len(cells)
        while count and not cells[count - 1]:
            count -= 1
        if count < 2:
            raise InputError(f"{table.where(row)} has fewer than two options. Add some, or remove the row.")
        if count > limits.OPTIONS:
            raise InputError(f"{table.where(row)} has {count:,} options. The limit is {limits.OPTIONS}.")
        if "" in cells[:count]:
            raise InputError(
                f"{table.where(row)} has an empty option before a filled one. Only a row's last options may be "
                "empty: fill it in, or move the later ones up and correct the label."
            )
        options.append(cells[:count])
    return options


def string_list(cell: str) -> list[str] | None:
    value = parsed(cell)
    is_flat = isinstance(value, list) and not any(isinstance(each, list | tuple | dict) for each in value)
    return list(map(cell_text, value or ())) if is_flat else None


def holds_tokens(cells: list[str]) -> bool:
    sample = [cell for cell in cells[:_SAMPLE_ROWS] if cell.strip()]
    return 2 * sum(string_list(cell) is not None for cell in sample) > len(sample)
