import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def official_data():
    """A folder that holds `comve/` and `counterfactual/`, as their publishers lay them out."""
    folder = os.environ.get("TUNE_ALMEN_OFFICIAL_DATA")
    if not folder:
        pytest.skip("TUNE_ALMEN_OFFICIAL_DATA does not name a folder with the official files")
    return Path(folder)
