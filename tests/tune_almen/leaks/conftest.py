import pytest

from search_spaces.schema import Data
from tune_almen.data.loading import load_task


@pytest.fixture
def load():
    def load(train, dev=None, test=None, checks_leaks=True, **data):
        tables = {"train": train, "dev": dev, "test": test}
        return load_task(None, Data(**data), tables=tables, checks_leaks=checks_leaks, notify=load.said.append)

    load.said = []
    return load
