"""Rows that are spread over files: a file for each text, or a line for each text with the labels in another file."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..wording import counted
from .decoding import check_bytes, decode, opened, read_bytes
from .names import LABEL_TIERS, SPLIT_NAMES, bare, is_known
from .table import Table, check_size, listed

_LITTER = ("thumbs.db", "desktop.ini", "__macosx")
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
_TEXT_FILE = re.compile(r"(.*?)(?<![a-z])texts?(?![a-z])(.*)", re.IGNORECASE)


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() not in _LITTER)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_table_file(path: Path) -> bool:
    return suffix_of(path) in _TABLES


def is_texts_file(path: Path) -> bool:
    """Whether it is the texts' half of two such files. The labels of test may be withheld."""
    if is_table_file(path) or not _TEXT_FILE.fullmatch(path.name):
        return False
    return any(map(labels_beside, _entries(path.parent)))


def has_a_header(path: Path) -> bool:
    """Whether a plain file starts with the names of several columns, and so is a table after all."""
    with opened(path) as file:
        first = file.read(1000).partition(b"\n")[0].replace(b"\0", b"").decode(errors="ignore")
    names = re.split(r"[\t,;|]", first.strip())
    return sum(map(is_known, names)) > 1 and all(len(name.split()) < 3 for name in names)


def labels_beside(path: Path) -> Path | None:
    """`train_labels.txt` for `train_text.txt`."""
    named = _TEXT_FILE.fullmatch(path.name)
    names = [f"{named[1]}{word}{named[2]}" for word in ("labels", "label")] if named and not is_table_file(path) else []
    return next((path.with_name(name) for name in names if path.with_name(name).is_file()), None)


def splits_in(folder: Path) -> dict[str, Path]:
    """Its folders or files that are named for splits, such as `train/`, `dev.csv` or `val_text.txt`."""
    found: dict[str, list[Path]] = {}
    for path in _entries(folder):
        split, *rest = re.split(r"[._-]", path.name.lower().removesuffix(".gz"))
        is_rows = not rest if path.is_dir() else len(rest) == 1 or is_texts_file(path)
        if is_rows and any(split in names for names in SPLIT_NAMES.values()):
            found.setdefault(split, []).append(path)
    if not found.keys() & set(SPLIT_NAMES["train"]):
        return {}  # "test" or "dev" may well be a class.
    for split, paths in found.items():
        if len(paths) > 1:
            raise InputError(f"{folder} has several {split} files: {listed([p.name for p in paths])}. Name one.")
    return {split: paths[0] for split, paths in found.items()}


def _files(folder: Path, depth: int = 20) -> Iterator[Path]:
    for path in _entries(folder):
        if path.is_file():
            yield path
        elif path.is_dir() and depth:
            yield from _files(path, depth - 1)


def read_folder(name: str, folder: Path, encoding: str | None) -> Table:
    """Each file is a text, and its id is its path. If there are folders, each is a class."""
    classes = [path for path in _entries(folder) if path.is_dir()]
    files = [file for each in classes for file in _files(each)] if classes else list(_files(folder))
    if not files or any(map(is_table_file, files)):
        raise InputError(
            f"{name} is a folder, but has neither splits such as train.csv, nor a folder of text files for each "
            "class, and was not saved by `datasets`. Name a file in it."
        )
    check_size(name, len(files))
    check_bytes(name, sum(file.stat().st_size for file in files))
    texts, guesses = zip(*(decode(str(file), read_bytes(file), encoding) for file in files), strict=True)
    notes = [note for each in guesses for note in each]
    notes = [f"{notes[0]} In all, {len(notes):,} files there are not UTF-8."] if len(notes) > 1 else notes
    if loose := [path.name for path in _entries(folder) if classes and path.is_file()]:
        notes.append(
            f"{name}: left out {counted(len(loose), 'file')} outside the classes' folders: {listed(loose, 3)}."
        )
    ids = [file.relative_to(folder).as_posix().encode(errors="replace").decode() for file in files]
    columns = {"id": ids, "text": list(texts)} | (
        {"label": [each.partition("/")[0] for each in ids]} if classes else {}
    )
    return Table(name, list(columns), list(columns.values()), ids, "file", notes=tuple(notes), is_of_lines=True)


def read_lines(name: str, path: Path, encoding: str | None, column: str = "text") -> Table:
    """Each line is one cell, whatever it holds. Empty lines count, but for those at the end."""
    text, notes = decode(name, read_bytes(path), encoding, keep_stray_returns=True)
    check_size(name, text.count("\n"))
    lines = text.rstrip("\n").split("\n") if text.strip() else []
    return Table(name, [column], [lines], range(1, len(lines) + 1), "line", notes=tuple(notes), is_of_lines=True)


def with_labels(table: Table, labels_file: Path, encoding: str | None) -> Table:
    labels = read_lines(str(labels_file), labels_file, encoding, "label")
    cells = labels.cells[0]
    if bare(cells[0]) in LABEL_TIERS[0] and cells.count(cells[0]) == 1:  # A header, which the texts may have too.
        cells = cells[1:]
        table = (
            replace(table.take(list(range(1, len(table)))), positions=None)
            if len(table) == len(cells) + 1 > 1
            else table
        )
    if len(cells) != len(table):
        raise InputError(
            f"{table.name} has {counted(len(table), table.unit)}, and {labels_file} has {len(cells):,}. "
            "Give each row's label on a line of its own."
        )
    if table.find("label"):
        raise InputError(f"{table.name} has a column of labels, and {labels_file} has labels too. Leave out one.")
    note = f"The labels of {table.name} are the lines of {labels_file}."
    column = "label" if table.has_header else str(len(table.columns))
    return table.with_column(column, cells).noting(*labels.notes, note)
