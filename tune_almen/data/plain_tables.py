"""From the tables as their sources have them, to tables with all labels in one column."""

from almen_runtime.errors import InputError
from almen_runtime.rows.roles import Roles
from almen_runtime.tables import Table, listed
from almen_runtime.tables.nested import with_paths
from search_spaces.schema import Data
from tune_almen.kinds import kind_named
from tune_almen.kinds.multi_label import MultiLabel
from tune_almen.labels.annotation_tools import plain_table
from tune_almen.labels.sets import indicator_columns, labels_in
from tune_almen.labels.shares import several_numbers, with_indicators_listed


def plain_tables(tables: dict[str, Table], data: Data) -> tuple[dict[str, Table], Data]:
    """With a column for each dotted path, and with all labels in one column, which the settings then name."""
    named = data.label_columns
    inputs = Roles.named_in(dict(data) | {"label": None}).used
    label = named[0] if len(named) == 1 else None
    tables = {
        name: plain_table(with_paths(table, [*inputs, *named]), label, [*inputs, *named])
        for name, table in tables.items()
    }
    train, is_of_several = tables["train"], data.label_separator or len(named) > 1
    several = [train.require(name, "Check --label.") for name in named]
    if not several and (data.kind is None or kind_named(data.kind).targets == MultiLabel.targets):
        several = indicator_columns(train, inputs)
    if len(several) > 1:
        if data.kind is not None and kind_named(data.kind).targets == "number":
            raise InputError(f"A search learns to predict one number. {several_numbers(several)}")
        label = ", ".join(several[:3])
        if len(several) > 3:
            label += f" and {len(several) - 3} more"
        for name, table in tables.items():
            if label in table.columns:  # As `suggest` writes it.
                continue
            if not name.startswith("test") or any(map(table.find, several)):
                own = [table.require(each, "Give all splits the same columns.") for each in several]
                tables[name] = with_indicators_listed(table, own, label)
        tables["train"] = tables["train"].noting(f"Each of the columns {listed(several)} is read as one label.")
        # Where each row has exactly one, they are classes.
        is_of_several = any(len(labels_in(cell, None)) != 1 for cell in set(tables["train"].column(label)) - {""})
    kind = data.kind or (MultiLabel.title if is_of_several else None)
    return tables, data.model_copy(update={"label": label, "kind": kind})
