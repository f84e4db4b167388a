"""Runs that releases stored. Never regenerate these fixtures: a new format gets a new one beside them."""

import shutil

import numpy as np
import pandas as pd
import pytest

from ensemble.fit import fit
from ensemble.predict import predict
from tests.searches import ROOT
from tune_almen.search import plan
from tune_almen.store.run import FORMAT_VERSION, Run


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path, monkeypatch):
    """The run, in a folder that also holds its data and its backbone."""
    monkeypatch.chdir(shutil.copytree(ROOT / "tests" / "fixtures" / f"format-{request.param}", tmp_path / "copy"))
    return Run.open("run")


def test_it_opens_whole(stored):
    assert stored.finished
    assert stored.task.labels == ("negative", "positive")
    assert sorted(trial.status for trial in stored.trials()) == ["completed", "completed", "pruned", "pruned"]
    assert [member.info.name for member in stored.members()] == ["bert-seed1", "bert-seed2"]
    assert not stored.ensemble_is_stale()
    for member in stored.members():
        dev = member.logits("dev")
        assert dev.ids == stored.split("dev").ids
        assert np.mean(dev.values.argmax(axis=1) == dev.labels) == member.info.dev_score


def test_its_stored_ensemble_predicts_as_it_did(stored):
    expected = pd.read_csv(stored.ensemble_folder / "test_predictions.csv")
    pd.testing.assert_frame_equal(predict("run", "test.csv")[expected.columns], expected, atol=1e-4, check_dtype=False)


def test_it_fits_again(stored):
    fitted = fit("run")
    assert fitted.methods[fitted.chosen].test > 0.9


def test_its_search_can_be_extended(stored):
    facts = plan(stored.record["space"], out="run", seeds=[1, 2, 3])
    assert (facts["trials_done"], facts["trials"]) == (4, 6)
