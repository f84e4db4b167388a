"""From a table's columns to a split's ids, texts and options. Training and prediction share this."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from search_spaces import InputError
from tune_almen.data import limits
from tune_almen.data.tables import Table, is_blank, listed, names, quoted
from tune_almen.data.tables.grid import filled_width
from tune_almen.data.tables.nested import parsed
from tune_almen.data.tables.typed import cell_text
from tune_almen.data.task import Split, TaskInfo


@dataclass(frozen=True)
class Columns:
    text: tuple[str, ...]
    choices: tuple[str, ...] = ()
    """One column an option, or a single column of lists."""
    label: str | None = None
    id: str | None = None

    @classmethod
    def of(cls, info: TaskInfo) -> "Columns":
        return cls(info.text_columns, info.choice_columns, info.label_column, info.id_column)

    @property
    def used(self) -> list[str]:
        return [name for name in (self.id, *self.text, *self.choices, self.label) if name is not None]


def id_column(table: Table) -> str | None:
    """The column whose name says that it holds ids."""
    by_name = {names.bare(name): name for name in table.columns}
    return next((by_name[name] for name in names.IDS if name in by_name), None)


def match_columns(table: Table, columns: Columns, train_columns: Sequence[str], advice: str) -> Columns:
    """Find the train file's columns in another table, which may lack the label and the id."""
    if table.has_header:
        found = {
            name: column for name in columns.used if (column := table.find(name) or _with_or_without_data(table, name))
        }
        if columns.id is not None and columns.id not in found and (other := id_column(table)):
            found[columns.id] = other
        _check_no_further_option(table, columns, train_columns)
    else:
        inputs = [name for name in train_columns if name in (*columns.text, *columns.choices)]
        layouts = (
            list(train_columns),
            [name for name in train_columns if name != columns.label],
            [name for name in train_columns if name in inputs or name == columns.id],
            inputs,
        )
        # Empty columns at the end are unused options, withheld labels, or the trace of a trailing separator.
        filled = filled_width(table.cells)
        fitting = [
            layout
            for layout in layouts
            if filled <= len(layout) <= len(table.columns) and not set(layout[filled:]) & set(columns.text)
        ]
        layout = max(fitting, key=len, default=None)
        if layout is None:
            raise InputError(
                f"{table.name} has {len(table.columns)} columns and no header, but the train file had "
                f"{listed(train_columns)}. Give it the same columns, with or without the label. {advice}".strip()
            )
        found = dict(zip(layout, table.columns, strict=False))
        _check_not_swapped(table, columns, found, train_columns, advice)
    choices = list(columns.choices)
    while len(choices) > 2 and choices[-1] not in found:  # No row of this file needs the last options.
        choices.pop()
    return Columns(
        text=tuple(found.get(name) or table.require(name, advice) for name in columns.text),
        choices=tuple(found.get(name) or table.require(name, advice) for name in choices),
        label=found.get(columns.label or ""),
        id=found.get(columns.id or ""),
    )


def _with_or_without_data(table: Table, name: str) -> str | None:
    """`data.text` of Label Studio's export is `text` in a plain file, and the other way round."""
    return table.find(name.removeprefix("data.")) or table.find(f"data.{name}")


def _check_not_swapped(
    table: Table, columns: Columns, found: Mapping[str, str], train_columns: Sequence[str], advice: str
) -> None:
    """`id, text` is as wide as `text, label`, and the models would label its ids without a word."""

    def has_phrases(name: str) -> bool:
        cells = table.column(found[name])[:200] if name in found else []
        # Class names can be phrases too, but they repeat.
        return 2 * len({cell for cell in cells if len(cell.split()) > 2}) > len(cells)

    if not columns.choices and not any(map(has_phrases, columns.text)):
        for role, name in (("id", columns.id), ("label", columns.label)):
            if name is not None and has_phrases(name):
                raise InputError(
                    f"{table.name} has no header, and its column {found[name]} holds texts where train's layout "
                    f"({listed(train_columns)}) has the {role}. Give it the columns in that order. {advice}".strip()
                )


def _check_no_further_option(table: Table, columns: Columns, train_columns: Sequence[str]) -> None:
    """An `option_5` that train lacks would be passed over, and its rows given one of the other answers."""

    def family(name: str) -> str | None:
        match = names.OPTION.fullmatch(names.bare(name))
        return match[1] if match and match[1] else None

    families = {family(name) for name in columns.choices} - {None}
    known = {names.bare(name) for name in (*train_columns, *columns.used)}
    for name in table.columns:
        if family(name) in families and names.bare(name) not in known and not is_blank(table.column(name)):
            raise InputError(
                f"{table.name} has the option column {name!r}, which train lacks. Remove it, or add it there."
            )


def read_rows(table: Table, columns: Columns) -> Split:
    """The rows without their labels. Without an id column, a row's id is its position, from 0."""
    ids = list(map(str, table.positions or range(len(table)))) if columns.id is None else _stripped(table, columns.id)
    cells = [_stripped(table, name) for name in columns.text]
    texts: list[tuple[str, ...]] = list(zip(*cells, strict=True)) if cells else [()] * len(table)
    return Split(ids, texts, _options(table, columns.choices) if columns.choices else None, None)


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
    for row, cells in enumerate(zip(*(_stripped(table, name) for name in columns), strict=True)):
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
