"""Reading rows to predict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from search_spaces import InputError
from tune_almen.data.rows import Columns, id_column, match_columns
from tune_almen.data.tables import Table, listed, read_table
from tune_almen.data.tables.nested import with_paths
from tune_almen.data.tables.typed import from_columns
from tune_almen.data.task import Split, TaskInfo
from tune_almen.formatting import counted
from tune_almen.kinds import kind_of


def read_inputs(
    source: Any,
    info: TaskInfo,
    *,
    text: str | Sequence[str] | None = None,
    choices: str | Sequence[str] | None = None,
    id: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    separator: str | None = None,
) -> tuple[Table, Split]:
    """Every row of a source, in order and without labels. Columns and `header` are the task's, unless given here."""
    if isinstance(source, list | tuple):
        table = _from_list(source, info)
    else:
        table = read_table(
            source,
            header=info.header if header is None else header,
            encoding=encoding,
            separator=separator,
            by_line=info.by_line and header is None,
            by_word=kind_of(info).head(info).per_word,
        )
    stored = Columns.of(info)
    table = with_paths(table, [*_listed(text), *_listed(choices), id, *stored.text, *stored.choices, stored.id])
    if text is None and kind_of(info).head(info).per_word and not table.find(stored.text[0]):
        text = next(filter(None, map(table.find, ("tokens", "text"))), None)  # It can tag either.
    own_text, own_choices = _named(table, text, "--text"), _named(table, choices, "--choices")
    if own_choices and not stored.choices:
        raise InputError("--choices is for multiple choice, and these models classify. Use --text.")
    if own_text and (bool(stored.text) != bool(own_text) or (not stored.choices and len(own_text) != len(stored.text))):
        raise InputError(f"--text names {len(own_text)} column(s), but the models were trained on {len(stored.text)}.")

    wanted = replace(stored, text=() if own_text else stored.text, choices=() if own_choices else stored.choices)
    if table.has_header:
        advice = "Name the columns with --text or --choices. If the first row is data, add --no-header."
        found = match_columns(table, wanted, info.file_columns, advice)
    elif wanted.text or wanted.choices:
        found = match_columns(table, stored, info.file_columns or stored.used, "Or name them with --text or --choices.")
    else:
        found = Columns(())  # The file has a layout of its own, so the train file's says nothing about its ids.
    columns = Columns(own_text or found.text, own_choices or found.choices)
    if id is not None:
        columns = replace(columns, id=table.require(id, "Check --id.") if id else None)
    elif (inferred := found.id or id_column(table)) not in columns.used:
        columns = replace(columns, id=inferred)

    split = kind_of(info).read_rows(table, columns)
    for row, options in enumerate(split.choices or ()):
        if len(options) > len(info.labels):
            raise InputError(
                f"{table.where(row)} has {len(options)} options, but the task has at most {len(info.labels)}. "
                "Remove some, or search on data with as many."
            )
    return table, split


def _from_list(rows: Sequence[Any], info: TaskInfo) -> Table:
    """A row is a text, a tuple of the task's texts and then its options, or a dict by column."""
    names = (*info.text_columns, *info.choice_columns)
    records = []
    for number, row in enumerate(rows, 1):
        is_tokens = isinstance(row, list) and kind_of(info).head(info).per_word
        cells = row if isinstance(row, list | tuple) and not is_tokens else [row]
        # Only the last options may be left out.
        if not isinstance(row, Mapping) and not min(len(names), len(info.text_columns) + 2) <= len(cells) <= len(names):
            raise InputError(
                f"Row {number} of the list has {counted(len(cells), 'text')}. Give a tuple of {listed(names)}."
            )
        records.append(row if isinstance(row, Mapping) else dict(zip(names, cells, strict=False)))
    keys = dict.fromkeys(key for record in records for key in record)
    return from_columns("the list", [(key, [record.get(key) for record in records]) for key in keys])


def _named(table: Table, names: str | Sequence[str] | None, flag: str) -> tuple[str, ...]:
    return tuple(table.require(name, f"Check {flag}.") for name in _listed(names))


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return list(map(str, [names] if isinstance(names, str | int) else names or ()))
