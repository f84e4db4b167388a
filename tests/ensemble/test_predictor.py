import shutil

import pandas as pd
import pytest

from almen_runtime.errors import InputError
from ensemble.export import export
from ensemble.predict import Predictor, predict, predict_to_file
from reports.page import report
from tests.ensemble.pools import quick_fit
from tune_almen.store.run import Run
from tune_almen.training.packed.encoder import PackedForward
from tune_almen.training.packed.frozen_cache import CachedForward


def test_models_are_loaded_once_and_give_what_predict_gives(moved):
    expected, said = predict(moved / "run", moved / "test.csv"), []
    predictor = Predictor.load(moved / "run", notify=said.append)
    shutil.rmtree(moved / "run")
    for _ in range(2):
        pd.testing.assert_frame_equal(predictor.predict(moved / "test.csv"), expected)
    assert said == []


@pytest.mark.parametrize("moved", ["classification", "choice"], indirect=True)
def test_a_list_of_texts_tuples_or_dicts(moved):
    frame = pd.read_csv(moved / "test.csv", dtype=str, keep_default_na=False).drop(columns="id")
    predictor, tuples = Predictor.load(moved / "run"), [tuple(filter(None, row)) for row in frame.to_numpy()]
    lists = [tuples, frame.to_dict("records")] + [frame.iloc[:, 0].tolist()] * (frame.shape[1] == 1)
    for rows in lists:
        pd.testing.assert_frame_equal(predictor.predict(rows), predictor.predict(frame))


@pytest.mark.parametrize(
    ("moved", "rows", "message"),
    [
        ("classification", [], "no rows"),
        ("classification", ["fine", ("one", "two")], "Row 2 of the list has 2 texts. Give a tuple of 'text'"),
        ("choice", ["a question alone"], "Row 1 of the list has 1 text. Give a tuple of 'question', 'a', 'b', 'c'"),
    ],
    indirect=["moved"],
)
def test_rows_of_another_shape_are_refused(moved, rows, message):
    with pytest.raises(InputError, match=message):
        predict(moved / "run", rows)


def test_a_file_in_a_named_encoding_and_with_a_named_separator(moved):
    (moved / "new.txt").write_bytes("id@text\n1@zły, pies\n".encode("cp1250"))
    assert predict(moved / "run", moved / "new.txt", encoding="cp1250", separator="@")["text"][0] == "zły, pies"


def test_each_function_takes_what_an_earlier_one_returns(inline):
    run = inline(learning_rates=[1e-2])
    assert report(run) == run.folder / "report.html"
    fitted, _ = quick_fit(Run.open(run))
    exported = export(fitted, run.folder.with_name("export"))
    for value in (fitted, exported):
        assert report(value) == value.folder / "report.html"
        assert Predictor.load(value).predict(["very great good"])["prediction"][0] == "positive"
    assert inline(out=run, learning_rates=[1e-2]).finished


def test_the_precision_and_the_forward_pass_are_those_of_the_search_also_in_an_export(inline, base, monkeypatch):
    run = inline(learning_rates=[1e-2], epochs=1, precision="bf16", forward="stock")
    fitted, _ = quick_fit(run)
    monkeypatch.delattr("tune_almen.training.forward.PackedForward")
    stored = pd.read_csv(fitted.folder / "test_predictions.csv")["probability_positive"]
    for place in (run, export(run, run.folder.with_name("export"))):
        assert (predict(place, base["test"])["probability_positive"] - stored).abs().max() < 1e-9
        assert (predict(place, base["test"], precision="fp32")["probability_positive"] - stored).abs().max() > 1e-6


def test_an_export_its_input_and_its_predictions_may_all_be_in_a_store(moved, address, monkeypatch):
    quick_fit(moved / "run", method="best")
    expected = predict(moved / "run", moved / "test.csv", out=f"{address}/first.csv")
    export(moved / "run", f"{address}/onnx", format="onnx")
    monkeypatch.setenv("TUNE_ALMEN_CACHE", str(moved / "another machine"))
    assert predict_to_file(f"{address}/onnx", f"{address}/first.csv", f"{address}/second.csv") == 60
    again = predict(moved / "run", f"{address}/second.csv")
    assert again["prediction"].equals(expected["prediction"])
    with pytest.raises(InputError, match="is not empty"):
        export(moved / "run", f"{address}/onnx")


@pytest.mark.parametrize("options", [{"seeds": [1, 2]}, {"folds": 2, "dev": None}], ids=["seeds", "folds"])
def test_models_with_the_same_frozen_layers_run_them_once(inline, base, monkeypatch, options):
    run = inline(frozen_layers=[1], learning_rates=[1e-2], evals_per_epoch=1, **options)
    quick_fit(run, method="mean")
    predictor, lower, tokens = Predictor.load(run), PackedForward.lower, []
    monkeypatch.setattr(PackedForward, "lower", lambda *given: tokens.append(len(states := lower(*given))) or states)
    texts = ["good film", "a very bad film", "the worst"]
    shared = predictor.predict(texts)
    assert sum(tokens) == 4 + 6 + 4
    monkeypatch.setattr(CachedForward, "__call__", lambda own, *given: own._packed(*given))
    pd.testing.assert_frame_equal(shared, predictor.predict(texts), atol=1e-5)
    assert sum(tokens) == 3 * 14
