"""The rows of several train files as one table. The first file says which columns there are, and what they hold.

Until then each file is a table of its own, so that each may have its own format, and its own way to write labels.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from almen_runtime.command import Notify
from almen_runtime.rows.roles import Roles
from almen_runtime.tables import Table, label_key, listed
from almen_runtime.tables.names import SPLIT_NAMES
from search_spaces.schema import Data
from tune_almen.data.split_column import by_split_column
from tune_almen.kinds.base import TaskKind


def part_name(split: str, number: int) -> str:
    """The key of the rows that the train file of this number, from 1, adds to a split."""
    return split if number == 1 else f"{split} {number}"


def by_split_columns(tables: Mapping[str, Table], data: Data) -> tuple[dict[str, Table], Data]:
    """Each file's rows in their splits. A later file without the column has only train rows."""
    given = {name: table for name, table in tables.items() if name in SPLIT_NAMES}
    parts, settled = by_split_column(given, data)
    for number, table in enumerate((table for name, table in tables.items() if name not in given), 2):
        own = data if table.find(data.split or "") or not data.split else data.model_copy(update={"split": ""})
        for split, part in by_split_column(given | {"train": table}, own)[0].items():
            if part is not given.get(split):
                parts[part_name(split, number) if split in parts else split] = part
    return parts, settled


def joined_splits(
    tables: Mapping[str, Table], roles: Mapping[str, Roles], kind: TaskKind, notify: Notify
) -> dict[str, Table]:
    """One table for each split, with the `roles` of its first part. The labels are in their plain form by now."""
    joined = {}
    for split in (split for split in SPLIT_NAMES if split in tables):
        first, *later = (name for name in tables if name.partition(" ")[0] == split)
        joined[split] = tables[first]
        if later:
            parts = [tables[first], *(_named_as(tables[name], roles[name], roles[first]) for name in later)]
            parts = kind.in_one_form(parts, roles[first], notify)
            for note in _notes(parts, roles[first], kind):
                notify(note)
            joined[split] = _joined(parts, roles[first].id_column, notify)
    return joined


def _named_as(table: Table, own: Roles, first: Roles) -> Table:
    for role, names in own.by_role.items():
        for name, wanted in zip(names, first.by_role[role], strict=False):
            if name != wanted and name in table.columns:
                table = table.with_column(wanted, table.column(name)).without([name])
    return table


def _notes(parts: Sequence[Table], roles: Roles, kind: TaskKind) -> Iterator[str]:
    first, label = parts[0], str(roles.label_column)
    for part in parts[1:]:
        if others := [name for name in part.columns if not first.find(name)]:
            yield f"{part.name} has columns that {first.name} lacks, which are not read: {listed(others)}."
        if kind.has_classes and label in first.columns and label in part.columns:
            known = set(map(label_key, set(first.column(label))))
            if new := [cell for cell, _ in Counter(part.column(label)).most_common() if label_key(cell) not in known]:
                yield f"{part.name} has classes that {first.name} lacks: {listed(new)}."


def _joined(parts: Sequence[Table], id_column: str | None, notify: Notify) -> Table:
    """The first file's rows keep their ids, also where those are their positions."""
    first = parts[0]
    columns = {name: list(chain.from_iterable(_cells(part, name) for part in parts)) for name in first.columns}
    if id_column is not None:
        columns[id_column] = _distinct_ids(parts, id_column, notify)
    positions: list[int] = []
    for part in parts:
        start = max(positions, default=-1) + 1
        positions += [start + position for position in part.positions or range(len(part))]
    return replace(
        first,
        name=" with ".join(part.name for part in parts),
        cells=list(columns.values()),
        places=[f"{place} of {part.name}" for part in parts for place in part.places],
        unit=first.unit if all(part.unit == first.unit for part in parts) else "row",
        positions=positions,
        empty_rows=(),
        suggested=frozenset(f"{place} of {part.name}" for part in parts for place in part.suggested),
    )


def _cells(table: Table, name: str) -> list[str]:
    return table.column(name) if table.find(name) else [""] * len(table)


def _distinct_ids(parts: Sequence[Table], column: str, notify: Notify) -> list[str]:
    ids = [cell.strip() for cell in parts[0].column(column)]
    for number, part in enumerate(parts[1:], 2):
        own = [cell.strip() for cell in _cells(part, column)]
        if not any(own):
            own = [f"{number}:{position}" for position in part.positions or range(len(part))]
        elif not set(ids).isdisjoint(own):
            own = [each and f"{number}:{each}" for each in own]
            notify(f"{part.name} has ids that an earlier file has too, so each of its ids gets {number}: before it.")
        ids += own
    return ids
