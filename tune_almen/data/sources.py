"""The tables of a user's task: files, data sets with splits of their own, or objects in memory."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from search_spaces import InputError
from search_spaces.schema import Data
from tune_almen.command import Notify
from tune_almen.data.columns import starts_with_data
from tune_almen.data.tables import Table, listed, read_table
from tune_almen.data.tables.hub import open_dataset
from tune_almen.data.tables.reader import has_splits

SPLIT_NAMES = {"train": ("train", "training"), "dev": ("validation", "dev", "valid", "val"), "test": ("test",)}


def read_sources(data: Data, in_memory: Mapping[str, Any], notify: Notify) -> dict[str, Table]:
    if unknown := [split for split in in_memory if split not in SPLIT_NAMES]:
        raise InputError(f"There is no split {unknown[0]!r}. Use train, dev and test.")
    given = {
        split: source for split in SPLIT_NAMES if (source := in_memory.get(split, getattr(data, split))) is not None
    }
    if "train" not in given:
        raise InputError("There are no rows to train on. Give --train FILE, or a built-in task with --task.")
    tables, header, read = {}, data.header, partial(read_table, encoding=data.encoding, separator=data.separator)
    for split, source in given.items():
        name = str(source) if isinstance(source, str | Path) else f"the {split} {type(source).__name__}"
        opened = open_dataset(source)
        if not has_splits(opened):
            tables[split] = read(opened, header=header, name=name)
            if split == "train" and header and isinstance(opened, str | Path) and starts_with_data(tables[split], data):
                del tables[split]  # So that a large file is not held twice.
                tables[split] = read(opened, header=False, name=name)
                if not (header := tables[split].has_header):
                    notify(f"The first row of {name} is data, so the files are read as with --no-header.")
            continue
        parts = {role: part for role, names in SPLIT_NAMES.items() for part in reversed(names) if part in opened}
        if len(opened) == 1:
            parts = {split: next(iter(opened))}
        if split not in parts:
            raise InputError(
                f"{name} has no {split} split, only {listed(list(map(str, opened)))}. Name one, as FOLDER/SPLIT or "
                "NAME:CONFIG:SPLIT (CONFIG may be empty)."
            )
        roles = [role for role in parts if role == split or (split == "train" and role not in given)]
        tables |= {role: read_table(opened[parts[role]], name=f"{name} ({parts[role]})") for role in roles}
        if split == "train" and (unused := [str(part) for part in opened if part not in parts.values()]):
            notify(f"{name} also has {listed(unused)}. Name a split with --dev or --test to use it.")
    return {split: tables[split] for split in SPLIT_NAMES if split in tables}
