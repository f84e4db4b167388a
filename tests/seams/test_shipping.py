"""Every kind of task and of member goes through an ONNX export, `evaluate` and `distil`."""

import runpy

import numpy as np
import pandas as pd
import pytest

from ensemble.distil import distil
from ensemble.evaluate import evaluate
from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import Predictor
from reports.sections.suspects import suspect_blocks
from tests.seams.kind_rows import is_right, write
from tests.seams.test_task_kinds import searched
from tune_almen.kinds import KINDS, metric_of

SPOILT = {
    "classification": lambda label: "bad" if label == "good" else "good",
    "choice": lambda label: "B" if label == "A" else "A",
    "regression": lambda label: label + 3,
    "multi-label": lambda label: sorted({"good"} ^ set(label)),
    "tagging": lambda label: [[1, 2, "FOOD"], *label],
}


def without_probabilities(prediction):
    return [each | {"probability": 0} if isinstance(each, dict) else each for each in prediction]


def assert_alike(found, expected, tolerance):
    for table in (found, expected):
        if isinstance(table["prediction"][0], list):
            table["prediction"] = table["prediction"].map(without_probabilities)
    pd.testing.assert_frame_equal(found, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_from_a_run_to_what_is_shipped(kind, inline, base, tmp_path):
    folds = 2 if kind in ("classification", "tagging") else None
    run, test = searched(inline, tmp_path, kind, quick_members=True, folds=folds)
    fitted, rows = fit(run, folds=2, repeats=1, method="mean", skip=["de"]), test.iloc[:, :-1]
    assert len(fitted.needed) == 3 or kind == "choice"
    routing = {} if kind == "regression" else {"confidence": True}
    expected = Predictor.load(run).predict(rows, **routing)

    exported = export(run, tmp_path / "onnx", format="onnx")
    assert exported.onnx.check.agreement == 1
    assert_alike(Predictor.load(exported).predict(rows, **routing), expected, 1e-3)
    script = runpy.run_path(str(exported.folder / "predict.py"))["load"]()
    assert_alike(pd.DataFrame(script.predict(rows.to_dict("records"), **routing)), expected, 1e-3)
    small = Predictor.load(export(run, tmp_path / "int8", format="onnx", int8=True)).predict(rows)
    assert np.mean(list(map(is_right, small["prediction"], test.iloc[:, -1]))) >= 0.9

    whole = fitted.overlaps["test"].whole_score if "test" in fitted.overlaps else fitted.result.test
    assert evaluate(exported, tmp_path / "test.jsonl").score == pytest.approx(whole, abs=1e-4)
    # A fit also leaves out the repeats of rows that `max_train` kept from the models.
    found = evaluate(run, tmp_path / "test.jsonl")
    assert fitted.scored_rows["test"] <= found.rows
    assert found.interval == pytest.approx(fitted.result.test_interval, abs=0.02)
    spoilt = test.assign(label=[SPOILT[kind](each) if row == 7 else each for row, each in enumerate(test["label"])])
    found = evaluate(exported, spoilt, out=tmp_path / "suspects.csv")
    assert pd.read_csv(found.suspects_file)["id"][0] == 7
    assert all(len(block.content.rows) <= 100 for block in suspect_blocks(fitted, [run]))

    unlabelled = write(tmp_path / "more.jsonl", kind, 150).iloc[:, :-1]
    options = {"learning_rates": [5e-3], "epochs": 4, "max_lengths": [20], "max_concurrent": 1, "cpus_per_trial": 1}
    result = distil(
        run, student=base["backbones"][0], unlabelled=unlabelled, out=tmp_path / "student", alone=False, **options
    )
    assert result.unlabelled_rows > 50
    assert metric_of(fitted.task).sign * (result.student.test - result.teacher.test) > -0.15
