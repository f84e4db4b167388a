import json
import shutil

import numpy as np
import pandas as pd
import pytest

from almen_runtime.arrays import log_softmax
from almen_runtime.errors import InputError
from almen_runtime.rows.task_info import TaskInfo
from ensemble.fit import main
from ensemble.members.external.member_files import read_member_file
from ensemble.members.external_files import parse_member_flags
from ensemble.members.pool import Rows
from ensemble.predict import predict
from ensemble.record import Ensemble
from tests.ensemble.pools import QUIZ, REVIEWS, TOPICS, quick_fit, simulate, simulated_run

ROWS = Rows(["7", "3", "11"], np.array([1, 0, 1]), "gold.csv")
DIGITS = TaskInfo("outside", "classification", ("0", "1"), "accuracy", 1)


def read(tmp_path, text, task=REVIEWS, name="member.csv"):
    (tmp_path / name).write_text(text)
    return read_member_file(tmp_path / name, task, ROWS)


def probabilities(reading):
    return np.exp(log_softmax(reading.logits.values))


@pytest.mark.parametrize(
    ("text", "how"),
    [
        ("id,neg,pos\n7,.2,.8\n3,.7,.3\n11,.4,.6\n", "probabilities (neg, pos) matched to the labels by name"),
        ("P(POS),p(neg),ID\n.8,.2,7\n.3,.7,3\n.6,.4,11\n", "probabilities (p(neg), P(POS))"),
        ("id,prob_pos,prob_neg,prediction,label\n7,.8,.2,pos,pos\n3,.3,.7,neg,neg\n11,.6,.4,pos,pos\n", "by name"),
        (",id,logit_0,logit_1\n0,7,0,1.3863\n1,3,0,-.8473\n2,11,1,1.4055\n", "logits (logit_0, logit_1) in the order"),
        (",0,1\n7,.2,.8\n3,.7,.3\n11,.4,.6\n", "probabilities"),
        ("7,.2,.8\n3,.7,.3\n11,.4,.6\n", "(no header) was read as probabilities in the order neg, pos"),
        ("id;neg;pos\n7;0,2;0,8\n3;0,7;0,3\n11;0,4;0,6\n", "probabilities"),
        ("id,neg,pos\n7,20%,80%\n3,70%,30%\n11,40%,60%\n", "probabilities"),
        ("id,neg,pos\n7,20,80\n3,70,30\n11,40,60\n", "percentages"),
        ("7.0,.2,.8\n3.0,.7,.3\n11.0,.4,.6\n", "by the ids in column 0"),
        ("7,0.8\n3,0.3\n11,0.6\n", "the probability of 'pos'"),
        ("id,p_neg\n7,0.2\n3,0.7\n11,0.4\n", "the probability of 'neg'"),
        ("id,score\n7,1.3863\n3,-0.8473\n11,0.4055\n", "the logit of 'pos'"),
        ("id,prediction,probability\n7,pos,.8\n3,neg,.3\n11,pos,.6\n", "the probability of 'pos'"),
        ("id,prediction,probability\n7,pos,.8\n3,neg,.7\n11,pos,.6\n", "with their probability"),
        ("id,label,score\n7,LABEL_1,.8\n3,LABEL_0,.7\n11,LABEL_1,.6\n", "with their probability"),
        ('id,probs\n7,"[0.2, 0.8]"\n3,"[0.7, 0.3]"\n11,"[0.4, 0.6]"\n', "listed in column probs"),
        ("neg,pos\n0.2,0.8\n0.7,0.3\n0.4,0.6\n", "in row order"),
        (",0,1\n0,.2,.8\n1,.7,.3\n2,.4,.6\n", "in row order"),
        ("2.0e-01 8.0e-01\n7.0e-01 3.0e-01\n4.0e-01 6.0e-01\n", "in row order"),
        ("id,.pred_class,.pred_pos,.pred_neg\n7,pos,.8,.2\n3,neg,.3,.7\n11,pos,.6,.4\n", "by name"),
        (
            '{"labels": ["pos", "neg"], "scores": [0.8, 0.2]}\n{"labels": ["neg", "pos"], "scores": [0.7, 0.3]}\n'
            '{"labels": ["pos", "neg"], "scores": [0.6, 0.4]}\n',
            "in the order of column labels",
        ),
    ],
)
def test_every_form_of_scores_gives_the_same_probabilities(tmp_path, text, how):
    reading = read(tmp_path, text)
    assert reading.logits.ids == ROWS.ids and how in reading.description
    assert probabilities(reading)[:, 1] == pytest.approx([0.8, 0.3, 0.6], abs=1e-4)


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("7,pos\n3,neg\n11,pos\n", REVIEWS),
        ("key,guess\n7, POS\n3,Neg\n11,pos\n", REVIEWS),
        ("id,text,prediction\n7,so good,pos\n3,so bad,neg\n11,a fine one,pos\n", REVIEWS),
        ("id,label\n7,1\n3,0\n11,1\n", REVIEWS),
        ("id,label,predicted_class\n7,neg,pos\n3,neg,neg\n11,neg,pos\n", REVIEWS),
        ("index\tprediction\n0\tpos\n1\tneg\n2\tpos\n", REVIEWS),
        ("7,1.0\n3,0.0\n11,1.0\n", DIGITS),
        ("7,B\n3,A\n11,B\n", QUIZ),
    ],
)
def test_predicted_labels(tmp_path, text, task):
    reading = read(tmp_path, text, task)
    assert reading.logits.ids == ROWS.ids and "predicted labels" in reading.description
    assert reading.logits.values.argmax(axis=1).tolist() == [1, 0, 1]


def test_one_faulty_row_does_not_turn_probabilities_into_logits():
    scores = np.array([[0.2, 0.8]] * 8 + [[0.3, 0.3], [-np.inf, 0.4]])
    reading = read_member_file(scores, REVIEWS, None)
    assert probabilities(reading)[[0, 8, 9], 1] == pytest.approx([0.8, 0.5, np.nan], nan_ok=True)


def test_json_lines_with_a_list_for_each_rows_options(tmp_path):
    rows = [{"id": 7, "logits": [1, 2, 3]}, {"id": 3, "logits": [2, -1]}, {"id": 11, "logits": [0, 0.5, 0]}]
    reading = read(tmp_path, "\n".join(map(json.dumps, rows)), QUIZ, "member.jsonl")
    assert reading.logits.values.tolist() == [[1, 2, 3], [2, -1, -np.inf], [0, 0.5, 0]]


@pytest.mark.parametrize(
    ("text", "task", "message"),
    [
        ("7,1\n3,2\n11,0\n", DIGITS, "line 2 predicts '2'"),
        ("7,cat\n3,bird\n11,dog\n", TOPICS, "line 2 predicts 'bird'"),
        ("id,neg,pos\n7,.2,.8\n3,oops,.3\n11,.4,.6\n", REVIEWS, "line 3 has 'oops' in column neg"),
        ("id,ham,spam\n7,.2,.8\n3,.7,.3\n11,.4,.6\n", REVIEWS, "ham, spam, which do not fit the labels neg, pos"),
        ("id,logit_0,logit_1,logit_2\n7,1,2,3\n3,1,2,3\n11,1,2,3\n", DIGITS, "do not fit"),
        ("id,label,ham,spam\n7,pos,.2,.8\n3,neg,.7,.3\n11,pos,.4,.6\n", REVIEWS, "do not fit"),
        ("neg,pos\n0.2,0.8\n0.7,0.3\n", REVIEWS, "2 rows and no ids"),
    ],
)
def test_unreadable_files_name_the_place(tmp_path, text, task, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, task)


def test_arrays_are_read_in_row_order_and_never_unpickled(tmp_path):
    for array in ([[0.2, 0.8], [0.7, 0.3], [0.4, 0.6]], [0.8, 0.3, 0.6], [1, 0, 1], ["pos", "neg", "pos"]):
        np.save(tmp_path / "m.npy", np.array(array))
        reading = read_member_file(tmp_path / "m.npy", REVIEWS, ROWS)
        assert reading.logits.values.argmax(axis=1).tolist() == [1, 0, 1] and reading.logits.ids == ROWS.ids
    for array, message in ([np.array([{}] * 3), "not a plain array"], [np.ones((3, 4)), "4 columns"]):
        np.save(tmp_path / "m.npy", array)
        with pytest.raises(InputError, match=message):
            read_member_file(tmp_path / "m.npy", REVIEWS, ROWS)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Gold files and three members' answers in three forms. Returns the members' logits, and the labels."""
    monkeypatch.chdir(tmp_path)
    logits, labels = simulate([1.9, 1.7, 1.5], 200, 3)
    for split, part in (("dev", slice(100)), ("test", slice(100, 200))):
        ids, names = np.arange(200)[part] * 3, np.array(["A", "B", "C"])
        pd.Series(names[labels[part]], ids).to_csv(f"{split}_gold.csv", header=False)
        pd.DataFrame(logits[0, part], ids, names)[["C", "A", "B"]][::-1].to_csv(f"{split}_0.csv", index_label="id")
        np.save(f"{split}_1.npy", np.exp(log_softmax(logits[1, part])))
        pd.Series(names[logits[2, part].argmax(axis=1)], ids).to_csv(f"{split}_2.csv", header=False)
    return logits, labels


MEMBERS = ["--member", "a=dev_0.csv,test_0.csv", "--member", "b=dev_1.npy,test_1.npy", "c=dev_2.csv,test_2.csv"]
FLAGS = ["--dev-labels", "dev_gold.csv", "--out", "out", "--folds", "2", "--repeats", "1", "--skip", "de"]


def test_files_of_three_kinds_combine_without_a_run(files, tmp_path, capsys):
    logits, labels = files
    assert main([*FLAGS, *MEMBERS, "--test-labels", "test_gold.csv", "--answers-file", "answers.csv"]) == 0
    said, fitted = capsys.readouterr().err, Ensemble.open("out")
    right = logits.argmax(axis=-1) == labels
    assert [member.dev for member in fitted.members] == right[:, :100].mean(axis=1).tolist()
    assert [member.test for member in fitted.members] == right[:, 100:].mean(axis=1).tolist()
    assert "b on test: test_1.npy was read as probabilities in the order A, B, C, in row order" in said
    answers, gold = (pd.read_csv(path, header=None, index_col=0)[1] for path in ("out/answers.csv", "test_gold.csv"))
    assert (answers == gold).mean() == fitted.result.test
    with pytest.raises(InputError, match="came from another tool's files"):
        predict("out", "dev_gold.csv")


def test_without_test_labels_the_first_file_with_ids_gives_the_rows(files):
    members = {"b": ("dev_1.npy", "test_1.npy"), "c": (pd.read_csv("dev_2.csv", names=["id", "pred"]), "test_2.csv")}
    fitted, _ = quick_fit(members=members, dev_labels="dev_gold.csv", out="out")
    assert fitted.result.test is None
    assert pd.read_csv("out/test_predictions.csv")["id"].tolist() == list(range(300, 600, 3))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--member", "x=test_2.csv"], "The dev rows of x are not those of dev_gold.csv: they lack 100 ids ('0', '3',"),
        (["--member", "x=short.csv"], "they lack id '297', and repeat id '0'"),
        (["--member", "x=dev_0.csv,test_2.csv"], "scores in one file and bare labels in the other"),
        (["--member", "x=dev_0.csv", "--test-labels", "test_gold.csv"], "x has no test logits"),
        (["--member", "x=nowhere.csv"], "The member x: There is no file nowhere.csv"),
        (["--member", "dev_0.csv"], "needs a name and a file"),
        (["--member", "x=dev_0.csv", "x=dev_2.csv"], "Two members are called x"),
        ([*MEMBERS, "--answers-file", "test_2.csv", "--out", "."], "would overwrite test_2.csv"),
        ([*MEMBERS, "--answers-file", "ensemble.json"], "--answers-file"),
        ([*MEMBERS, "--classes", "A", "B"], "has the label 'C'"),
    ],
)
def test_members_that_do_not_line_up_are_refused(files, tmp_path, capsys, flags, message):
    lines = (tmp_path / "dev_2.csv").read_text().splitlines(keepends=True)
    (tmp_path / "short.csv").write_text("".join([*lines[:-1], lines[0]]))
    assert main([*FLAGS, *flags]) == 2
    assert message in capsys.readouterr().err


def test_a_file_joins_a_run_whose_rows_differ_in_their_options(tmp_path):
    run = simulated_run(tmp_path / "run", QUIZ)
    dev, test = (np.exp(log_softmax(run.member("m0").logits(split).values)) for split in ("dev", "test"))
    fitted, _ = quick_fit(run, members={"copy": (dev, test)})
    assert not fitted.left_out and fitted.members[3].test == fitted.members[0].test


def test_another_split_with_the_same_ids_is_caught_by_fingerprint_or_labels(tmp_path):
    run, other = simulated_run(tmp_path / "run"), simulated_run(tmp_path / "other", word="other")
    stored = other.member("m0").folder
    shutil.copy(stored / "test.parquet", tmp_path / "loose.parquet")
    for path, message in (
        (stored / "dev.parquet", "x was scored on other dev texts"),
        (stored / "test.parquet", "holds test rows, and was given for dev"),
        (tmp_path / "loose.parquet", "x has other dev labels than m0, at"),
    ):
        with pytest.raises(InputError, match=message):
            quick_fit(run, members={"x": path})


def test_file_names_may_hold_commas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("lr=1,dev.csv", "lr=1,test.csv"):
        (tmp_path / name).touch()
    assert parse_member_flags(["a=lr=1,dev.csv,lr=1,test.csv"]) == {"a": ("lr=1,dev.csv", "lr=1,test.csv")}


def test_official_answers_files_are_members(official_data, tmp_path):
    dev, test = (next((official_data / "comve").rglob(f"{name} Data/subtaskB*answers.csv")) for name in ("Dev", "Test"))
    fitted, _ = quick_fit(members={"gold": (dev, test)}, dev_labels=dev, test_labels=test, out=tmp_path)
    assert fitted.rows == {"dev": 997, "test": 1000} and fitted.result.test == 1
    with pytest.raises(InputError, match="dev rows of swapped"):
        quick_fit(members={"swapped": test}, dev_labels=dev, out=tmp_path)


@pytest.mark.parametrize("columns", ["id,label,llm_output,note", "id,label,answer,score"])
def test_the_right_labels_beside_a_members_own_never_become_the_member(tmp_path, columns):
    last = "0.9" if columns.endswith("score") else "none given"
    with pytest.raises(InputError, match="Rename the member's own column to prediction"):
        read(tmp_path, f"{columns}\n7,pos,neg,{last}\n3,neg,neg,{last}\n11,pos,pos,{last}\n")


def test_a_member_that_is_the_right_labels_is_warned_of(tmp_path):
    gold = pd.DataFrame({"id": range(40), "label": ["neg", "pos"] * 20})
    fair = gold.assign(label=["pos", *gold.label[1:]])
    _, said = quick_fit(dev_labels=gold, members={"copy": gold[::-1], "fair": fair}, out=tmp_path)
    assert "copy is right on every dev row" in said and "fair is right" not in said
