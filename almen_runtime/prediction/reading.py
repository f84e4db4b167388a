"""How rows to predict are read, and which of their columns are the task's."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from ..errors import InputError
from ..readout.kinds import readout_of
from ..rows.matching import id_column, match_columns
from ..rows.roles import ID, Roles
from ..rows.task_info import TaskInfo
from ..tables import Table, listed, quoted, read_table
from ..tables.nested import with_paths
from .listed_rows import as_list, from_list


@dataclass(frozen=True)
class Reading:
    """How a source is read. What is left out is as in the task."""

    named: Roles = field(default_factory=Roles)
    """The columns that have other names than in the task."""
    numbers_rows: bool = False
    """Whether no column is to be taken for the ids."""
    header: bool | None = None
    encoding: str | None = None
    separator: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Reading":
        """From the flags of `predict`."""
        if not options:
            return _AS_IN_THE_TASK
        text_format = {name: options.get(name) for name in ("header", "encoding", "separator")}
        return cls(Roles.named_in(options), options.get(ID.name) == "", **text_format)

    def table_options(self, info: TaskInfo) -> dict[str, Any]:
        return {
            "header": info.header if self.header is None else self.header,
            "encoding": self.encoding,
            "separator": self.separator,
            "by_line": info.by_line and self.header is None,
            "expects_conll": readout_of(info).reads_tokens,
        }

    def table(self, source: Any, info: TaskInfo) -> Table:
        if (rows := as_list(source)) is not None:
            return self.with_paths(from_list(rows, info), info)
        is_prose = isinstance(source, str) and len(source.split()) > 2 and not re.search(r"/|\.\w+$", source)
        if is_prose and not os.path.lexists(source):
            raise InputError(f"There is no file {quoted(source)}. If that is a text to label, give it in a list.")
        return self.with_paths(read_table(source, **self.table_options(info)), info)

    def with_paths(self, table: Table, info: TaskInfo) -> Table:
        return with_paths(table, [*self.named.used, *info.inputs, info.id_column])

    def roles_in(self, table: Table, info: TaskInfo) -> Roles:
        """The table's inputs and ids: those that were named, and else those of the task."""
        columns, inputs_alone = _inputs_alone(info)
        if table.columns == columns and table.has_header and self == _AS_IN_THE_TASK:
            return inputs_alone
        named = self.named.required_in(table)
        if not named.text_columns and readout_of(info).reads_tokens and not table.find(info.text_columns[0]):
            either = [column for name in ("tokens", "text") if (column := table.find(name))]
            named = replace(named, text_columns=tuple(either[:1]))
        _check_named(named, info)
        given = {role: names for role, names in named.by_role.items() if names and role.is_input}
        wanted = info.roles.with_columns(dict.fromkeys(given, ()))
        if table.has_header:
            advice = "Name the columns with --text or --choices. If the first row is data, add --no-header."
            found = match_columns(table, wanted, info.file_columns, advice)
        elif wanted.inputs:
            found = match_columns(table, info, info.file_columns or info.used, "Or name them with --text or --choices.")
        else:
            found = Roles()  # The file has a layout of its own, so the train file's says nothing about its ids.
        inputs = {role: names for role, names in found.by_role.items() if role.is_input}
        roles = Roles().with_columns(inputs | given)
        if named.id_column is not None or self.numbers_rows:
            return replace(roles, id_column=named.id_column)
        ids = found.id_column or id_column(table)
        return roles if ids in roles.used else replace(roles, id_column=ids)


_AS_IN_THE_TASK = Reading()


@lru_cache(maxsize=16)
def _inputs_alone(info: TaskInfo) -> tuple[list[str], Roles]:
    """The columns and roles of a list of texts. For one text, finding them would take a tenth of the time."""
    return info.inputs, Roles().with_columns({role: names for role, names in info.by_role.items() if role.is_input})


def _check_named(named: Roles, info: TaskInfo) -> None:
    if named.choice_columns and not info.choice_columns:
        raise InputError("--choices is for multiple choice, and these models classify. Use --text.")
    if len(named.feature_columns) not in (0, len(info.feature_columns)):
        read = f"{listed(info.feature_columns)}, in that order" if info.feature_columns else "none"
        raise InputError(f"--features names {len(named.feature_columns)} column(s), but the models read {read}.")
    given, trained = len(named.text_columns), len(info.text_columns)
    is_a_context = trained > 0 and bool(info.choice_columns)  # Its columns are joined, so any number will do.
    if given not in (0, trained) and not is_a_context:
        raise InputError(f"--text names {given} column(s), but the models were trained on {trained}.")
