"""The tables of a user's task: files, data sets with splits of their own, or objects in memory."""

import os
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.paths import is_address, user_path
from almen_runtime.rows.roles import Roles
from almen_runtime.tables import SeveralSplitsError, Table, listed, read_table
from almen_runtime.tables.folders import labels_beside
from almen_runtime.tables.names import SPLIT_NAMES
from search_spaces.schema import Data
from tune_almen.data.columns import starts_with_data
from tune_almen.data.hub_datasets import open_dataset
from tune_almen.data.several_files import part_name
from tune_almen.labels.suggested import as_filled_in, guess_columns, has_unread_header
from tune_almen.store.remote import fetched


def local_source(source: Any) -> Any:
    """A source in a form that the runtime reads: a store's file as a local copy, and a data set as its table."""
    local = fetched(source)
    opened = open_dataset(local)
    return local if opened is local else read_table(opened, name=str(source))


def read_sources(data: Data, in_memory: Mapping[str, Any], notify: Notify) -> dict[str, Table]:
    """By split. Each further train file follows under its `part_name`."""
    if unknown := [split for split in in_memory if split not in SPLIT_NAMES]:
        raise InputError(f"There is no split {unknown[0]!r}. Use train, dev and test.")
    given = {
        split: source for split in SPLIT_NAMES if (source := in_memory.get(split, getattr(data, split))) is not None
    }
    if "train" not in given:
        raise InputError("There are no rows to train on. Give --train FILE, or a built-in task with --task.")
    labels_files = _labels_files(data)
    if unpaired := [split for split in labels_files if split not in given]:
        raise InputError(f"--{unpaired[0]}-labels needs the texts too. Give them with --{unpaired[0]}.")
    first, *further = _train_sources(given["train"])
    tables: dict[str, Table] = {}
    header = data.header

    def read(role: str, source: Any, name: str, split: str | None = None) -> None:
        nonlocal header
        by_line = role != "train" and tables["train"].is_of_lines
        expects_conll = (data.kind or "").lower() == "tagging" or (by_line and "tokens" in tables["train"].columns)
        reader = partial(read_table, source, name=name, encoding=data.encoding, separator=data.separator, split=split)
        reader = partial(reader, labels_file=labels_files.get(role), by_line=by_line, expects_conll=expects_conll)
        tables[role] = reader(header=header)
        if has_unread_header(tables[role]):
            tables[role] = reader(header=True)
        elif role == "train" and header and isinstance(source, str | Path) and starts_with_data(tables[role], data):
            del tables[role]  # So that a large file is not held twice.
            tables[role] = reader(header=False)
            if not (header := tables[role].has_header):
                notify(f"The first row of {name} is data, so the files are read as with --no-header.")

    later = {part_name("train", number): source for number, source in enumerate(further, 2)}
    for role, source in (given | {"train": first} | later).items():
        name = str(source) if isinstance(source, str | Path) else f"the {role} {type(source).__name__}"
        opened = open_dataset(source := fetched(source))
        try:
            read(role, opened, name)
        except SeveralSplitsError as several:
            parts = _parts(name, several.splits, "train" if role in later else role)
            if role in later:
                parts = {role: parts["train"]}
            for each in (each for each in parts if each == role or (role == "train" and each not in given)):
                read(each, opened, f"{name} ({parts[each]})", parts[each])
            if role.startswith("train") and (unused := [part for part in several.splits if part not in parts.values()]):
                notify(f"{name} also has {listed(unused)}. Name a split with --dev or --test to use it.")
    # Suggested rows may be few, and have further columns, so they never set the layout for another file.
    of_train = sorted((tables[role] for role in ("train", *later)), key=lambda table: bool(guess_columns(table)))
    tables.update(zip(("train", *later), of_train, strict=True))
    named = [*Roles.named_in(dict(data) | {"label": None}).used, *data.label_columns]
    return {role: as_filled_in(tables[role], named) for role in (*SPLIT_NAMES, *later) if role in tables}


def sources_in(given: Any) -> list[Any]:
    """One source, or a list of them."""
    return list(given) if isinstance(given, list | tuple) else [given]


def _train_sources(given: Any) -> list[Any]:
    sources = sources_in(given)
    names = Counter(os.path.normpath(each) for each in sources if isinstance(each, str | Path))
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice as train. Name it once.")
    return sources


def _parts(name: str, splits: list[str], wanted: str) -> dict[str, str]:
    """Which of a source's own splits is train, dev and test."""
    own = {split.lower(): split for split in splits}
    parts = {role: own[part] for role, names in SPLIT_NAMES.items() for part in reversed(names) if part in own}
    if wanted not in parts:
        raise InputError(
            f"{name} has no {wanted} split, only {listed(splits)}. Name one, as FILE/SPLIT, FOLDER/SPLIT or "
            "NAME:CONFIG:SPLIT (CONFIG may be empty)."
        )
    return parts


def _labels_files(data: Data) -> dict[str, Path]:
    return {split: user_path(fetched(name)) for split in SPLIT_NAMES if (name := getattr(data, f"{split}_labels"))}


def input_paths(data: Data) -> list[Path]:
    """The local files and folders that are read."""
    names = (*data.train_files, data.dev, data.test, data.folder)
    named = [user_path(name) for name in names if name and not is_address(name)]
    whole = [path.parent if path.parent.is_file() else path for path in named]  # FILE/SPLIT
    labels = [*_labels_files(data).values(), *filter(None, map(labels_beside, whole))]
    return [path for path in (*whole, *labels) if path.exists()]
