import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from almen_runtime.answers.calibrations import Calibration, Decoding, Thresholds
from almen_runtime.errors import InputError
from almen_runtime.rows.task_info import TaskInfo
from ensemble.evaluate import evaluate, main
from ensemble.predict import Predictor, predict
from ensemble.record import Ensemble
from ensemble.scoring.evaluation import evaluated
from ensemble.scoring.labelled import read_labelled
from ensemble.scoring.seen import Overlap, overlap_of
from ensemble.scoring.suspects import suspect_columns
from ensemble.scoring.unknown import widened
from search_spaces.schema import Data
from tests.ensemble.pools import REVIEWS
from tune_almen.data.loading import load_task
from tune_almen.kinds import kind_of
from tune_almen.store.run import Run


def labelled(moved):
    run, rows = Run.open(moved / "run"), pd.read_csv(moved / "test.csv", dtype=str, keep_default_na=False)
    test = run.split("test")
    names = test.choices or [run.task.labels] * len(test)
    return rows.assign(label=[own[label] for own, label in zip(names, test.labels, strict=True)])


@pytest.mark.parametrize("moved", ["classification", "choice"], indirect=True)
def test_the_figures_are_those_of_the_predictions(moved):
    rows, predictor = labelled(moved), Predictor.load(moved / "run")
    whole = evaluate(predictor, rows)
    assert (whole.whole_file or whole).score == predictor.ensemble.result.test
    rows = rows.iloc[overlap_of(predictor.ensemble, read_labelled(rows, predictor.task, print)).scored]
    found, predicted = evaluate(predictor, rows), predictor.predict(rows, confidence=True)
    is_right = predicted["prediction"] == rows["label"]
    assert found.score == whole.score and found.interval[0] < found.score <= found.interval[1]
    assert sum(each.right for each in found.classes) == is_right.sum()
    assert sum(each.count for each in found.confusions) == found.suspects == (~is_right).sum()
    assert found.abstention[0].share == 0 and 0.45 < found.abstention[-1].share <= 0.5
    for point in found.abstention:
        routed = predictor.predict(rows, abstain_below=point.abstain_below)
        assert routed["abstained"].equals(routed["prediction"].isna())
        assert (routed["abstained"].mean(), is_right[~routed["abstained"]].mean()) == pytest.approx(
            (point.share, point.accuracy)
        )


def test_the_command_names_unknown_labels_and_writes_the_suspects_as_text(moved, monkeypatch, capsys):
    rows = labelled(moved)
    rows.loc[:4, "label"] = ["Spam", "spam ", "other", "", "?"]
    rows.to_csv(moved / "new.csv", index=False)
    monkeypatch.chdir(moved)
    assert main(["run", "new.csv"]) == 0
    out, err = capsys.readouterr()
    assert "'Spam' (2), 'other' (1)" in err and "left out 2 rows with no label" in err
    assert "whole file of 58 rows" in out and "Unknown labels stand 3 times" in out and "abstaining" in out
    assert main(["run", "new.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["unknown_labels"] == {"Spam": 2, "other": 1}
    assert sorted(path.name for path in moved.glob("*suspects*")) == ["new-suspects-2.csv", "new-suspects.csv"]
    suspects = pd.read_csv("new-suspects.csv", dtype={"id": str, "given_label": str, "prediction": str})
    assert suspects["doubt"].is_monotonic_decreasing and set(suspects["given_label"][3:]) <= {"007", "'=yes"}
    assert suspects["place"][0] == f"line {2 + rows['id'].tolist().index(suspects['id'][0])}"


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda rows: rows.drop(columns="label"), [], "no column of labels"),
        (lambda rows: rows.assign(label="cat"), [], "No label of new.csv is known"),
        (lambda rows: rows, ["--out", "new.csv"], "would overwrite the input"),
        (lambda rows: rows, ["--label", "truth"], "no column 'truth'"),
        (lambda rows: rows, ["--precision", "int4"], "Use one of auto"),
    ],
)
def test_wrong_input_exits_with_2(moved, monkeypatch, capsys, change, flags, message):
    monkeypatch.chdir(moved)
    change(labelled(moved)).to_csv("new.csv", index=False)
    assert main(["run", "new.csv", *flags]) == 2
    assert message in capsys.readouterr().err and not (moved / "new-suspects.csv").exists()


def test_a_run_that_has_lost_its_train_rows_knows_those_of_dev_and_says_so(moved):
    dev, said = Run.open(moved / "run").split("dev"), []
    rows = pd.DataFrame({"text": [text for (text,) in dev.texts], "label": np.array(["007", "=yes"])[dev.labels]})
    found = evaluate(moved / "run", rows, notify=said.append)
    assert found.score == Ensemble.open(moved / "run").result.dev
    assert (found.seen.rows, found.seen.inflates_score, found.seen.knows_train) == (60, True, False)
    assert "has seen all these rows" in said[0] and "only the dev rows" in said[1]


def scored(task, labels, logits, calibration):
    """The evaluation of made-up logits on rows that all differ."""
    rows = pd.DataFrame({"text": [f"one w{row}" for row in range(len(labels))], "label": labels})
    read, places = read_labelled(rows, task, lambda _: None), np.arange(len(rows))
    answers = widened(calibration.answers(np.array(logits, float)), task, read.task)
    suspects = suspect_columns(read, answers)
    assert np.isfinite(suspects["doubt"]).all()
    return evaluated(task, read, answers, Overlap(None, places, places), len(suspects["id"]))


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("accuracy", 0.2),
        ("f1", 0.2),
        ("macro-f1", (1 + 0.2 + 0) / 3),
        ("mcc", 10 / (18 * 34) ** 0.5),
        ("roc-auc", 5 / 9),
        ("log-loss", 0.8 * np.log(1e15)),
    ],
)
def test_a_row_of_an_unknown_class_is_wrong_in_every_metric(metric, expected):
    logits = [[0, 20], [20, 0], *[[20, 0]] * 8]
    found = scored(replace(REVIEWS, metric=metric), ["pos", "neg", *["other"] * 8], logits, Calibration())
    assert (found.score, found.rows, found.suspects) == (pytest.approx(expected), 10, 8)
    assert found.interval[0] < found.score < found.interval[1]
    assert (found.classes[-1].label, found.classes[-1].recall, found.abstention[0].accuracy) == ("other", 0, 0.2)


@pytest.mark.parametrize(("metric", "expected"), [("micro-f1", 20 / 29), ("macro-f1", 2 / 3), ("map", 2 / 3)])
def test_an_unknown_label_among_several_is_missed(metric, expected):
    task = replace(REVIEWS, kind="multi-label", labels=("a", "b"), metric=metric, positive=None)
    found = scored(task, [["b"], *[["a", "c"]] * 9], [[-9, 9], *[[9, -9]] * 9], Thresholds())
    assert (found.score, found.suspects) == (pytest.approx(expected), 9)
    assert found.interval[0] <= found.score < 0.9


def test_an_entity_of_an_unknown_type_is_missed():
    task = replace(REVIEWS, kind="tagging", labels=("O", "B-X", "I-X"), metric="entity-f1", positive=None)
    logits = [[0, 9, -np.inf], [9, 0, 0]] * 4
    found = scored(task, [[[0, 3, "X"]], *[[[0, 3, "X"], [4, 6, "Y"]]] * 3], logits, Decoding())
    assert (found.score, found.other_scores["recall"], found.suspects) == (
        pytest.approx(8 / 11),
        pytest.approx(4 / 7),
        3,
    )


def test_a_faultless_score_has_an_interval():
    low, high = scored(REVIEWS, ["pos", "neg"] * 10, [[0, 9], [9, 0]] * 10, Calibration()).interval
    assert (low, high) == (pytest.approx(0.839, abs=1e-3), 1)


@pytest.mark.parametrize(
    ("kind", "labels", "columns", "unknown", "expected"),
    [
        ("multi-label", ("a", "b"), {"label": ["a|c", "b|a", ""]}, {"c": 1}, [["a", "c"], ["a", "b"], []]),
        ("multi-label", ("a", "b"), {"a": [1, 0, 0], "b": [1, 1, 0]}, {}, [["a", "b"], ["b"], []]),
        (
            "tagging",
            ("O", "B-X", "I-X"),
            {"label": ["B-X O", "B-Y I-Y", "O O"]},
            {"Y": 1},
            [["B-X", "O"], ["B-Y", "I-Y"], ["O", "O"]],
        ),
        ("regression", ("score",), {"label": ["1,5", "", "2"]}, {}, [1.5, 2.0]),
    ],
)
def test_labels_of_the_other_kinds(kind, labels, columns, unknown, expected):
    task = TaskInfo("custom", kind, labels, "", text_columns=("text",), label_column="label")
    found = read_labelled(pd.DataFrame({"text": ["one two"] * 3, **columns}), task, lambda _: None)
    assert (found.unknown, kind_of(task).label_values(found.task, found.rows.labels)) == (unknown, expected)


@pytest.mark.parametrize("moved", ["choice"], indirect=True)
def test_the_likeliest_options_come_first_and_an_absent_one_never(moved):
    found = predict(moved / "run", moved / "test.csv", top_k=5, confidence=True)
    assert found["top_1"].equals(found["prediction"]) and "top_4" not in found
    assert np.allclose(found["top_1_probability"], found["confidence"])
    assert (found["top_2_probability"] >= found["top_3_probability"]).all()
    assert found["top_3"].isna().equals(found["c"] == "")
    for options, message in [({"top_k": 0}, "1 or more"), ({"abstain_below": 80}, "from 0 to 1")]:
        with pytest.raises(InputError, match=message):
            predict(moved / "run", moved / "test.csv", **options)


def test_labels_are_read_as_the_search_was_told_to():
    rows = pd.DataFrame({"text": [f"text {row}" for row in range(30)], "label": ["a/b", "b", "a/old"] * 10})
    task = load_task(None, Data(label_separator="/", drop_labels=["old"]), tables={"train": rows}).info
    found = read_labelled(rows[:3], TaskInfo.from_json(task.to_json()), lambda _: None)
    assert (found.unknown, kind_of(task).label_values(task, found.rows.labels)) == ({}, [["a", "b"], ["b"], ["a"]])


@pytest.mark.parametrize("suffix", [".json", ".parquet"])
def test_a_list_without_suspects_is_a_valid_file_and_may_be_written_again(moved, suffix):
    predictor = Predictor.load(moved / "run")
    rows = predictor.predict(moved / "test.csv").rename(columns={"prediction": "label"})
    for _ in range(2):
        assert evaluate(predictor, rows, out=moved / f"none{suffix}").suspects == 0
    assert {".json": pd.read_json, ".parquet": pd.read_parquet}[suffix](moved / f"none{suffix}").empty
