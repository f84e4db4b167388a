import csv
import gc
import shutil
from dataclasses import replace

import datasets
import numpy as np
import openpyxl
import pandas as pd
import pytest
from transformers import PreTrainedModel

from almen_runtime.errors import InputError
from almen_runtime.prediction.writers import WRITERS
from almen_runtime.tables import read_table
from ensemble.predict import main, predict
from tests.ensemble.pools import add_member, quick_fit
from tune_almen.store.members import Member
from tune_almen.store.run import Run
from tune_almen.training import scoring

HOSTILE = ['=HYPERLINK("x") good', "+1 dog", "@sun\rrain", "#N/A", "007", "-5"]


def as_written(path):
    return pd.read_csv(path, dtype={"id": str, "prediction": str})


@pytest.mark.parametrize("moved", ["classification", "choice"], indirect=True)
@pytest.mark.parametrize("method", ["stack", "vote"])
def test_the_runs_own_test_file_gives_the_stored_predictions(moved, method, capsys):
    fitted, _ = quick_fit(moved / "run", method=method)
    assert main([str(moved / "run"), str(moved / "test.csv"), "--out", str(moved / "out.csv")]) == 0
    stored = as_written(moved / "run/ensemble/test_predictions.csv")
    assert len(fitted.needed) > 1 and stored["prediction"].nunique() > 1
    pd.testing.assert_frame_equal(as_written(moved / "out.csv")[stored.columns], stored, atol=1e-4)
    assert "60 of 60 rows" in capsys.readouterr().err


@pytest.mark.parametrize("moved", ["choice"], indirect=True)
def test_rows_with_fewer_options_and_answers_as_the_options_text(moved):
    rows = pd.read_csv(moved / "test.csv", dtype=str)[::2].drop(columns="c")
    predicted = predict(moved / "run", rows)
    assert predicted.index.equals(rows.index) and (predicted["probability_C"] == 0).all()
    assert predicted["prediction"].tolist() == np.where(predicted["probability_A"] > 0.5, rows["a"], rows["b"]).tolist()


def test_frames_and_datasets_under_other_column_names(moved):
    fitted, _ = quick_fit(moved / "run", method="best")
    rows = pd.read_csv(moved / "test.csv", dtype=str).set_axis(["prediction", "review"], axis=1)
    expected = predict(fitted, moved / "test.csv")
    for source in (rows, datasets.Dataset.from_pandas(rows)):
        predicted = predict(fitted, source, text="review", id="prediction")
        assert list(predicted) == [*list(expected)[:4], "input_prediction", "review"]
        pd.testing.assert_frame_equal(predicted.iloc[:, :4], expected.iloc[:, :4])
    assert set(expected["prediction"]) == {"007", "=yes"}


def test_only_members_with_weight_are_loaded_and_one_at_a_time(moved, monkeypatch):
    fitted, _ = quick_fit(moved / "run", method="mean", max_members=2)
    loaded, load = [], scoring.load_saved

    def models_alive():
        return sum(issubclass(type(each), PreTrainedModel) for each in gc.get_objects())

    def watched_load(folder):
        loaded.append((folder.parent.name, models_alive()))
        return load(folder)

    monkeypatch.setattr(scoring, "load_saved", watched_load)
    gc.collect()
    before = models_alive()
    predict(fitted, moved / "test.csv")
    assert loaded == [(member.name, before) for member in fitted.needed] and len(loaded) == 2


def test_text_stays_text_in_every_format(moved):
    fitted, _ = quick_fit(moved / "run", method="best")
    rows = pd.DataFrame({"id": HOSTILE, "text": HOSTILE, "=note": ["bell\x07"] * 6})
    for suffix in WRITERS:
        predict(fitted, rows, out=moved / f"out{suffix}")
    for suffix in (".json", ".jsonl", ".parquet"):
        assert read_table(moved / f"out{suffix}").column("id")[3:] == HOSTILE[3:]
    for suffix, delimiter in ((".csv", ","), (".tsv", "\t")):
        with (moved / f"out{suffix}").open(newline="") as file:
            header, *lines = csv.reader(file, delimiter=delimiter)
        assert header[-1] == "'=note" and {line[1] for line in lines} <= {"007", "'=yes"}
        assert [line[4] for line in lines] == [f"'{text}" for text in HOSTILE[:3]] + HOSTILE[3:]
    sheet = openpyxl.load_workbook(moved / "out.xlsx").active
    assert {cell.data_type for column in "ABEF" for cell in sheet[column]} == {"s"} and sheet["C2"].data_type == "n"
    assert [sheet[place].value for place in ("A2", "A5", "A6")] == [HOSTILE[0], "#N/A", "007"]


def test_official_answers_have_no_header_and_two_columns(moved):
    predicted = predict(moved / "run", moved / "test.csv", out=moved / "answers.csv", answers=True)
    lines = [line.split(",") for line in (moved / "answers.csv").read_text().splitlines()]
    assert [row_id for row_id, _ in lines] == predicted["id"].tolist()


@pytest.mark.parametrize("change", ["step", "logits"])
def test_a_member_replaced_since_the_fit_is_refused(moved, change):
    member = Run.open(moved / "run").member("bert")
    if change == "step":
        Member(member.folder, replace(member.info, step=20)).write_info()
    else:
        member.write_logits("dev", replace(member.logits("dev"), values=member.logits("dev").values + 0.1))
    with pytest.raises(InputError, match="bert was replaced after the ensemble was fitted"):
        predict(moved / "run", moved / "test.csv")


def test_a_new_member_only_gets_a_warning(moved):
    run, said = Run.open(moved / "run"), []
    add_member(run, "new", {"dev": run.member("bert").logits("dev").values})
    assert len(predict(run, moved / "test.csv", notify=said.append)) == 60
    assert "have changed since the fit" in said[0]


@pytest.mark.parametrize(
    ("gone", "flags", "message"),
    [
        ("run/members/bert/model", [], "makes the member again"),
        ("run/members/bert", [], "bert of run/ensemble is gone"),
        ("run/ensemble", [], "has no ensemble yet"),
        (None, ["--out", "test.csv"], "would overwrite the input"),
        (None, ["--out", "out.xls"], "gives no format"),
        (None, ["--out", "run"], "is a folder"),
        (None, ["--text", "review"], "no column 'review'"),
        (None, ["--device", "cuda:99"], "no device 'cuda:99'"),
    ],
)
def test_obstacles_exit_with_2_before_any_model_loads(moved, monkeypatch, capsys, gone, flags, message):
    monkeypatch.chdir(moved)
    monkeypatch.delattr(scoring, "load_saved")
    if gone:
        shutil.rmtree(gone)
    assert main(["run", "test.csv", "--out", "out.csv", *flags]) == 2
    assert message in capsys.readouterr().err and not (moved / "out.csv").exists()


def test_an_ensemble_apart_from_its_run_moves_with_it(moved, tmp_path):
    quick_fit(moved / "run", out=moved / "apart", method="best")
    elsewhere = moved.rename(tmp_path / "elsewhere")
    assert len(predict(elsewhere / "apart", elsewhere / "test.csv")) == 60
    shutil.rmtree(elsewhere / "run")
    with pytest.raises(InputError, match="Put it back"):
        predict(elsewhere / "apart", elsewhere / "test.csv")
