import csv

import pytest

from search_spaces.schema import Data
from tune_almen.data.loading import load_task


@pytest.fixture
def write(tmp_path):
    """Write text, bytes, or rows as CSV, and return the path as a command line would give it."""

    def write(content, name="train.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file, delimiter="\t" if name.endswith(".tsv") else ",").writerows(content)
        return str(path)

    return write


@pytest.fixture
def said():
    return []


@pytest.fixture
def load(said):
    def load(task=None, metric=None, tables=None, **data):
        """A test of reading gives the same rows as dev, so that train keeps them all."""
        keeps_all = "dev" in data or "dev" in (tables or {})
        return load_task(task, Data(**data), metric, tables=tables, checks_leaks=not keeps_all, notify=said.append)

    return load
