"""Finding the train file's columns in another table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..errors import InputError
from ..tables import Table, is_blank, listed, names
from ..tables.grid import filled_width
from .roles import FEATURE, Roles


def id_column(table: Table) -> str | None:
    """The column whose name says that it holds ids."""
    by_name = {names.bare(name): name for name in table.columns}
    return next((by_name[name] for name in names.IDS if name in by_name), None)


def match_columns(table: Table, roles: Roles, train_columns: Sequence[str], advice: str) -> Roles:
    """Find the train file's columns in another table, which needs only those that the models read."""
    if table.has_header:
        found = _by_name(table, roles)
        _check_no_further_option(table, roles, train_columns)
    else:
        found = _by_position(table, roles, train_columns, advice)
        _check_not_swapped(table, roles, found, train_columns, advice)
    options = list(roles.choice_columns)
    while len(options) > 2 and options[-1] not in found:  # No row of this file needs the last options.
        options.pop()
    if lacking := [name for name in roles.feature_columns if name not in found]:
        raise InputError(
            f"{table.name} lacks {listed(lacking)}, which the models read beside the text. Its columns are "
            f"{listed(table.columns)}. Add what it lacks, with empty cells where nothing is known. For new rows, "
            f"{FEATURE.flag} gives other names."
        )
    matched = {}
    for role, columns in replace(roles, choice_columns=tuple(options)).by_role.items():
        if role.is_input:
            matched[role] = tuple(found.get(name) or table.require(name, advice) for name in columns)
        else:
            matched[role] = tuple(found[name] for name in columns if name in found)
    return Roles().with_columns(matched)


def _by_name(table: Table, roles: Roles) -> dict[str, str]:
    found = {name: column for name in roles.used if (column := table.find(name) or _with_or_without_data(table, name))}
    if roles.id_column is not None and roles.id_column not in found and (other := id_column(table)):
        found[roles.id_column] = other
    return found


def _by_position(table: Table, roles: Roles, train_columns: Sequence[str], advice: str) -> dict[str, str]:
    inputs = [name for name in train_columns if name in roles.inputs]
    layouts = (
        list(train_columns),
        [name for name in train_columns if name != roles.label_column],
        [name for name in train_columns if name in inputs or name == roles.id_column],
        inputs,
    )
    # Empty columns at the end are unused options, withheld labels, or the trace of a trailing separator.
    filled = filled_width(table.cells)
    fitting = [
        layout
        for layout in layouts
        if filled <= len(layout) <= len(table.columns) and not set(layout[filled:]) & set(roles.text_columns)
    ]
    if not fitting:
        raise InputError(
            f"{table.name} has {len(table.columns)} columns and no header, but the train file had "
            f"{listed(train_columns)}. Give it the same columns, with or without the label. {advice}".strip()
        )
    widest = max(fitting, key=len)
    return dict(zip(widest, table.columns, strict=False))


def _with_or_without_data(table: Table, name: str) -> str | None:
    """`data.text` of Label Studio's export is `text` in a plain file, and the other way round."""
    return table.find(name.removeprefix("data.")) or table.find(f"data.{name}")


def _check_not_swapped(
    table: Table, roles: Roles, found: Mapping[str, str], train_columns: Sequence[str], advice: str
) -> None:
    """`id, text` is as wide as `text, label`, and the models would label its ids without a word."""

    def has_phrases(name: str) -> bool:
        cells = table.column(found[name])[:200] if name in found else []
        # Class names can be phrases too, but they repeat.
        return 2 * len({cell for cell in cells if len(cell.split()) > 2}) > len(cells)

    if not roles.choice_columns and not any(map(has_phrases, roles.text_columns)):
        for role, name in (("id", roles.id_column), ("label", roles.label_column)):
            if name is not None and has_phrases(name):
                raise InputError(
                    f"{table.name} has no header, and its column {found[name]} holds texts where train's layout "
                    f"({listed(train_columns)}) has the {role}. Give it the columns in that order. {advice}".strip()
                )


def _check_no_further_option(table: Table, roles: Roles, train_columns: Sequence[str]) -> None:
    """An `option_5` that train lacks would be passed over, and its rows given one of the other answers."""

    def family(name: str) -> str | None:
        match = names.OPTION.fullmatch(names.bare(name))
        return match[1] if match and match[1] else None

    families = {family(name) for name in roles.choice_columns} - {None}
    known = {names.bare(name) for name in (*train_columns, *roles.used)}
    for name in table.columns:
        if family(name) in families and names.bare(name) not in known and not is_blank(table.column(name)):
            raise InputError(
                f"{table.name} has the option column {name!r}, which train lacks. Remove it, or add it there."
            )
