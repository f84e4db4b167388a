import shutil
import subprocess
import sys

import pandas as pd
import pytest

import almen
from ensemble.predict import predict
from reports.page import report


def test_importing_it_and_its_command_loads_nothing_slow():
    program = "import sys, almen.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "almen.model" in loaded
    assert not {"torch", "ray", "pandas", "numpy", "pydantic"} & set(loaded)


def test_the_weights_are_loaded_once_at_the_first_use(moved, monkeypatch):
    expected = predict(moved / "run", moved / "test.csv")
    monkeypatch.chdir(moved)
    model, unused = almen.load("run"), almen.load("run")
    monkeypatch.chdir(moved.parent)
    pd.testing.assert_frame_equal(model.predict(moved / "test.csv"), expected)

    shutil.rmtree(moved / "run" / "members")
    pd.testing.assert_frame_equal(model.predict(moved / "test.csv"), expected)
    with pytest.raises(almen.InputError):
        unused.predict(["good"])


def test_a_model_stands_for_its_folder_and_an_export_is_a_model(moved):
    model = almen.load(moved / "run")
    assert model.report is None
    assert report(model) == model.report == moved / "run" / "report.html"
    assert model.interval[0] < model.score == model.ensemble.result.test < model.interval[1]
    assert f"{model.metric} {model.score:.3f}" in repr(model)

    shipped = model.export(moved / "shipped")
    assert (shipped.folder, shipped.score, shipped.labels) == (moved / "shipped", model.score, ["007", "=yes"])
    pd.testing.assert_frame_equal(shipped.predict(["good cake"], top_k=1), predict(model, ["good cake"], top_k=1))
    assert almen.load(moved / "shipped" / "ensemble.json").folder == shipped.folder
    with pytest.raises(almen.InputError, match="does not exist"):
        almen.load(moved / "absent")
