"""Writing predictions, a block at a time, in the format that the file's name asks for. Text stays text in each."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ..answers.forms import Columns
from ..files.atomic import PARTIAL_PREFIX, atomic_write
from ..files.spreadsheets import answers_text, csv_text, one_cell
from ..wording import xml_safe

Writer = Callable[[Path, Iterable[Columns]], None]


def records(columns: Columns) -> Iterator[dict[str, Any]]:
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _text(render: Callable[[Iterable[Columns]], Iterable[str]]) -> Writer:
    def write(path: Path, blocks: Iterable[Columns]) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(render(blocks))

    return write


def _delimited(delimiter: str, blocks: Iterable[Columns]) -> Iterator[str]:
    return (csv_text(block, header=not number, delimiter=delimiter) for number, block in enumerate(blocks))


def _json_rows(blocks: Iterable[Columns]) -> Iterator[str]:
    return (json.dumps(row, ensure_ascii=False) for block in blocks for row in records(block))


def _json_list(blocks: Iterable[Columns]) -> Iterator[str]:
    yield "["
    yield from ((",\n" if number else "\n") + row for number, row in enumerate(_json_rows(blocks)))
    yield "\n]\n"


def _write_parquet(path: Path, blocks: Iterable[Columns]) -> None:
    """A column's type is known only at the end, since a block may have nothing but empty lists in it."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path.parent) as folder:
        schemas = []
        for number, table in enumerate(map(pa.table, blocks)):
            pq.write_table(table, Path(folder, str(number)))
            schemas.append(table.schema)
        with pq.ParquetWriter(path, schema := pa.unify_schemas(schemas, promote_options="permissive")) as writer:
            for number in range(len(schemas)):
                writer.write_table(pq.read_table(Path(folder, str(number))).cast(schema))


def _write_xlsx(path: Path, blocks: Iterable[Columns]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def as_cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, xml_safe(value))
        cell.data_type = "s"  # Or openpyxl would store "=1+1" as a formula, and "#N/A" as an error.
        return cell

    for number, columns in enumerate(blocks):
        if number == 0:
            sheet.append(list(map(as_cell, columns)))
        for row in zip(*columns.values(), strict=True):
            sheet.append([as_cell(one_cell(value)) for value in row])
    book.save(path)


WRITERS: dict[str, Writer] = {
    ".csv": _text(partial(_delimited, ",")),
    ".tsv": _text(partial(_delimited, "\t")),
    ".json": _text(_json_list),
    ".jsonl": _text(lambda blocks: (f"{row}\n" for row in _json_rows(blocks))),
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
}


def write_predictions(path: Path, blocks: Iterable[Columns], *, answers_only: bool = False) -> None:
    write = _text(partial(map, answers_text)) if answers_only else WRITERS[path.suffix.lower()]
    with atomic_write(path) as unfinished:
        write(unfinished, blocks)
