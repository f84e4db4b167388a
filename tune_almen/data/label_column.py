"""From the label column as a file has it, to one label in each row."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from string import ascii_uppercase

from almen_runtime.command import Notify
from almen_runtime.rows.roles import Roles
from almen_runtime.tables import Table, label_key
from almen_runtime.tables.nested import parsed
from almen_runtime.tables.typed import cell_text
from almen_runtime.wording import counted
from search_spaces.schema import Data
from tune_almen.kinds.base import TaskKind
from tune_almen.labels.annotation_tools import commonest
from tune_almen.labels.scheme import Labelled
from tune_almen.labels.unlabelled import NoLabel


def labelled_tables(
    tables: Mapping[str, Table], roles: Mapping[str, Roles], kind: TaskKind, data: Data, notify: Notify
) -> dict[str, Table]:
    """Each split with only its labelled rows. Test loses its label column instead, if it has no label at all."""
    labels = {name: own.label_column for name, own in roles.items() if own.label_column is not None}
    has_options = bool(roles["train"].choice_columns)
    train = Labelled(tables["train"], labels["train"])
    plain = dict(tables) | {name: kind.with_plain_labels(tables[name], roles[name], data, train) for name in labels}
    in_train = plain["train"].column(train.column)
    for name, column in labels.items():
        marks = kind.missing_marks(chain(in_train, plain[name].column(column)))
        no_label = NoLabel.of(in_train, data.drop_labels, data.keep_labels, marks, has_options)
        table = _merged_annotations(plain[name], column)
        plain[name] = no_label.labelled_rows(table, column, may_be_withheld=name.startswith("test"))
        for note in plain[name].notes[len(tables[name].notes) :]:
            notify(note)
    return _with_one_kind_of_key(plain, roles) if has_options else plain


def _merged_annotations(table: Table, column: str) -> Table:
    """Where a tool writes a row for each annotation: one for each text, with the majority's label."""
    if table.annotated_by is None:
        return table
    cells, rows_of = table.column(column), dict[str, list[int]]()
    for row, key in enumerate(table.column(table.annotated_by)):
        rows_of.setdefault(key or f"row {row}", []).append(row)
    labels = []
    for rows in rows_of.values():
        by_vote = {_vote(cells[row]): cells[row] for row in rows}
        winner = commonest(_vote(cells[row]) for row in rows if cells[row].strip())
        labels.append("" if winner is None else by_vote[winner])
    merged = table.take([rows[0] for rows in rows_of.values()]).with_column(column, labels, marks_unlabelled=True)
    if len(merged) == len(table):
        return merged
    return merged.noting(
        f"{table.name}: merged {len(table):,} annotations into {counted(len(merged), 'row')}, by majority. In a tie, "
        "a row has no label."
    )


def _vote(cell: str) -> str:
    """Equal for annotations that agree: the order of a list does not count."""
    items = parsed(cell)
    if not isinstance(items, list):
        return label_key(cell)
    return cell_text(sorted({label_key(cell_text(item)) for item in items}))


def _with_one_kind_of_key(tables: dict[str, Table], roles: Mapping[str, Roles]) -> dict[str, Table]:
    """Where options carry keys, a row's own say which its label means. It is rewritten as most of train counts."""
    keys = {
        name: _option_keys(tables[name], own) for name, own in roles.items() if own.label_column in tables[name].columns
    }
    firsts = Counter(min(row) for row in keys["train"] if row)
    if not firsts:
        return tables
    usual = firsts.most_common(1)[0][0]

    def key_at(position: int) -> str:
        if usual in ("0", "1"):
            return str(int(usual) + position)
        return ascii_uppercase[position].lower() if usual.islower() else ascii_uppercase[position]

    rewritten = dict(tables)
    for name, rows in keys.items():
        column, labels = str(roles[name].label_column), []
        for cell, row in zip(tables[name].column(column), rows, strict=True):
            own = list(map(label_key, row))
            # Marks of right and wrong, such as 0 and 1, are no keys.
            are_keys = len(set(own)) == len(own) and not set(own) <= {"0", "1", "true", "false"}
            is_key = (
                are_keys
                and label_key(cell) in own
                and len(own) <= len(ascii_uppercase)
                and usual in ("0", "1", "A", "a")
            )
            labels.append(key_at(own.index(label_key(cell))) if is_key else cell)
        rewritten[name] = tables[name].with_column(column, labels)
    return rewritten


def _option_keys(table: Table, roles: Roles) -> list[list[str]]:
    """From options such as {"label": "A", "text": "bank"}, or from `choices.label` beside `choices.text`."""
    if len(roles.choice_columns) > 1:
        return [[]] * len(table)
    beside = table.find(f"{roles.choice_columns[0].rpartition('.')[0]}.label")
    lists = (parsed(cell) or [] for cell in table.column(beside or roles.choice_columns[0]))
    if beside:
        return [list(map(cell_text, row)) for row in lists]
    return [
        [cell_text(each.get("label")) for each in row] if all(isinstance(each, dict) for each in row) else []
        for row in lists
    ]
