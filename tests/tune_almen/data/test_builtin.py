import csv
import shutil

import numpy as np
import pytest

from almen_runtime.errors import InputError
from almen_runtime.prediction.inputs import read_inputs
from almen_runtime.readout.templates import render
from tune_almen.data.builtin.tasks import TASKS


@pytest.fixture
def flat(write, tmp_path):
    """ComVE A's files in one folder, without the dev and test answers. The splits share ids, as the real ones do."""
    for name, ids in (("data_all", [1, 2, 3]), ("dev_data", [2, 1]), ("test_data", [3, 1])):
        write([["id", "sent0", "sent1"], *([n, f"{name} {n} a", f"{name} {n} b"] for n in ids)], f"subtaskA_{name}.csv")
    write("3,1\n1,0\n2,0\n", "subtaskA_answers_all.csv")
    return str(tmp_path)


def test_the_demo_has_no_statement_in_two_splits(load, said):
    task = load("demo")
    statements = [{text.lower() for pair in split.choices for text in pair} for split in task.splits.values()]
    assert len(set.union(*statements)) == sum(map(len, statements))
    assert all(len(task.splits[name]) >= least for name, least in (("train", 300), ("dev", 100), ("test", 100)))
    assert not [line for line in said if line.startswith("Warning")]


def test_a_flat_folder_tells_the_gold_files_apart_by_their_ids(load, flat, write):
    write("1,1\n3,0\n", "subtaskA_gold_answers.csv")
    with pytest.raises(InputError, match=r"no answers for subtaskA_dev_data.csv.*as subtaskA_dev_answers.csv"):
        load("comve-a", folder=flat)
    write("1,0\n2,1\n", "subtaskA_gold_answers (1).csv")
    task = load("comve-a", folder=flat)
    assert [split.labels.tolist() for split in task.splits.values()] == [[0, 0, 1], [1, 0], [0, 1]]


def test_predictions_are_never_taken_for_the_test_answers(load, flat, write, said):
    write("1,0\n2,1\n", "subtaskA_gold_answers.csv")
    write("1,1\n3,0\n", "subtaskA_answers.csv")
    assert load("comve-a", folder=flat).test.labels is None
    assert "test gets no scores" in said[0]


def test_a_missing_answer_or_file_is_named(load, flat, write):
    write("1,0\n", "subtaskA_gold_answers.csv")
    with pytest.raises(InputError, match=r"no answer for .*subtaskA_dev_data.csv, line 2"):
        load("comve-a", folder=flat)
    with pytest.raises(InputError, match=r"has no subtaskB_data_all.csv.*github.com"):
        load("comve-b", folder=flat)


@pytest.mark.parametrize(("name", "level"), [("comve-a", "comve"), ("comve-b", "comve/ALL data")])
def test_comve_has_the_gold_answers_by_id(load, official_data, name, level):
    task, subtask = load(name, folder=official_data / level), f"subtask{name[-1].upper()}"
    assert [len(split) for split in task.splits.values()] == [10_000, 997, 1_000]
    assert task.info.answers_file == f"{subtask}_answers.csv"
    for split, folder in ((task.dev, "Dev Data"), (task.test, "Test Data")):
        with (official_data / "comve/ALL data" / folder / f"{subtask}_gold_answers.csv").open() as file:
            gold = dict(csv.reader(file))
        assert {id_: task.info.labels[label] for id_, label in zip(split.ids, split.labels, strict=True)} == gold
    _, inputs = read_inputs(official_data / f"comve/ALL data/Test Data/{subtask}_test_data.csv", task.info)
    assert (inputs.ids, inputs.fingerprint) == (task.test.ids, task.test.fingerprint)
    if name == "comve-b":
        short = [id_ for id_, options in zip(task.train.ids, task.train.choices, strict=True) if len(options) == 2]
        assert short == ["5618", "7238", "9941"]


def test_the_counterfactual_task_holds_out_a_tenth(load, official_data, tmp_path):
    for path in (official_data / "counterfactual/Subtask-1").iterdir():
        shutil.copy(path, tmp_path)
    task = load("counterfactual", folder=tmp_path)
    counts = [np.bincount(split.labels).tolist() for split in task.splits.values()]
    assert counts == [[10_391, 1_309], [1_155, 145], [6_262, 738]]
    assert (task.info.metric, task.info.positive) == ("f1", 1)
    assert not set(task.train.texts) & set(task.dev.texts)


@pytest.mark.parametrize(
    ("name", "rows", "first"),
    [
        ("comve-a", "sent0,sent1\nIce is hot.,Ice is cold.", "If Ice is hot. is in common sense?"),
        (
            "comve-b",
            "FalseSent,OptionA,OptionB,OptionC\nIce is hot.,It froze,b,c",
            "Ice is hot. does not make sense because It froze",
        ),
    ],
)
def test_the_templates_are_the_papers(write, name, rows, first):
    info = TASKS[name].info
    assert next(render(read_inputs(write(rows), info)[1], info, info.template))[0] == (first,)
