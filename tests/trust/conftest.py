import shutil
from pathlib import Path

import pytest

from tests.tune_almen.tuning.conftest import base, inline  # noqa: F401

RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The current folder is a copy of a search of the first release: its `run`, its files and its backbone."""
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "work"))
    return Path("run")
