import shutil

import pytest

from tests.ensemble.tiny_runs import OPTIONS, REVIEWS, run_of_tiny_models
from tests.tune_almen.tuning.conftest import address, base, inline, store  # noqa: F401


@pytest.fixture(scope="session")
def _originals(tmp_path_factory):
    return {task.kind: run_of_tiny_models(tmp_path_factory.mktemp("tiny"), task) for task in (REVIEWS, OPTIONS)}


@pytest.fixture
def moved(_originals, tmp_path, request):
    """A copy, in a new place, of a folder with a fitted `run` of tiny real models and its `test.csv`."""
    return shutil.copytree(_originals[getattr(request, "param", "classification")], tmp_path / "é moved")
