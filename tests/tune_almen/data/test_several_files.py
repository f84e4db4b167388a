import json

import pandas as pd
import pytest

from almen_runtime.errors import InputError
from search_spaces.loading import load_space
from tune_almen.data.sources import input_paths
from tune_almen.kinds import kind_of

OLD = [("id", "text", "label"), *((row, f"old text {row}", "ab"[row % 2]) for row in range(6))]


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def train(load, write):
    """The first file is dev too, so that train keeps all its rows."""

    def train(first, later, suffixes=(".csv", ".csv"), **data):
        files = [write(rows, f"{name}{end}") for rows, name, end in zip((first, later), "ab", suffixes, strict=True)]
        task = load(train=files, dev=files[0], **data)
        return task.train, kind_of(task.info).label_values(task.info, task.train.labels)

    return train


def test_later_files_may_have_another_format_order_and_class(train, said):
    rows, labels = train(
        OLD, lines({"Label": "c", "note": "a long remark", "text": "new", "id": 9}), (".csv", ".jsonl")
    )
    assert (rows.ids, rows.texts[-1], labels[-2:]) == ([*"0123459"], ("new",), ["b", "c"])
    assert any("not read: 'note'" in each for each in said) and any("lacks: 'c'" in each for each in said)


@pytest.mark.parametrize(
    ("first", "later", "ids"),
    [
        (OLD, [OLD[0], (5, "x", "a"), (6, "y", "b")], ["5", "2:5", "2:6"]),
        (OLD, [OLD[0][1:], ("x", "a"), ("y", "b")], ["5", "2:0", "2:1"]),
        ([row[1:] for row in OLD], [OLD[0], (0, "x", "a"), (1, "y", "b")], ["5", "6", "7"]),
    ],
)
def test_the_first_file_keeps_its_ids_and_none_collide(train, first, later, ids):
    assert train(first, later)[0].ids[-3:] == ids


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ([OLD[0], (7, "x", "a"), (8, "y", "")], r"line 3 of \S*b.csv has no label"),
        ([OLD[0], (7, "x", "a"), (7, "y", "b")], r"line 3 of \S*b.csv repeats the id '7'"),
        ([("body", "label"), ("x", "a")], r"b.csv has no column 'text'"),
        ([("text", "team"), ("x", "a")], r"b.csv has no column 'label'"),
        ([("text", "model_guess", "label"), ("x", "a", "")], r"No row of \S*b.csv has a label"),
    ],
)
def test_a_fault_names_its_file(train, later, message):
    with pytest.raises(InputError, match=message):
        train(OLD, later)


def test_a_file_is_not_taken_twice(load, write):
    with pytest.raises(InputError, match="given twice"):
        load(train=[write(OLD), write(OLD)])


def test_suggested_rows_lose_their_guesses_and_escapes_even_as_the_first_file(load, write):
    new = [("text", "model_guess", "model_doubt", "label"), ("'@help me", "b", 0.9, "b"), ("'tis", "a", 0.8, "a")]
    old, new = write(OLD), write([*new, ("not filled in", "a", 0.1, "")], "new.csv")
    task = load(train=[new, old], dev=old, features=["auto"])
    assert task.train.texts[-2:] == [("@help me",), ("'tis",)] and task.info.file_columns == OLD[0]
    assert load(train=new, dev=old, features=["auto"]).info.file_columns == ("text", "label")


def test_suggested_rows_have_a_header_where_train_has_none(train):
    _, labels = train([row[1:] for row in OLD[1:]], [("0", "model_guess", "1"), ("new text", "b", "a")], header=False)
    assert labels == [*"abababa"]


@pytest.mark.parametrize(
    ("first", "column"),
    [
        ([("text", "label"), ("one", "x|z"), ("two", "x"), ("three", "z")], "label"),
        ([("text", "label"), ("one", '["x", "z"]'), ("two", '["x"]'), ("three", '["z"]')], "label"),
        ([("text", "x", "z"), ("one", 1, 1), ("two", 1, 0), ("three", 0, 1)], "x, z"),
    ],
)
def test_among_several_labels_an_empty_cell_is_unfilled_and_an_empty_list_is_none(train, first, column):
    filled = [(f"new {row}", "[]", cell) for row, cell in enumerate(["[]", "", "x, z", '["z"]'])]
    assert train(first, [("text", "model_guess", column), *filled])[1][3:] == [[], ["x", "z"], ["z"]]


def test_spans_join_tagged_tokens(train):
    first = lines(*[{"tokens": ["a", "big", "dog"], "tags": ["O", "B-PET", "I-PET"]}] * 2)
    rows, labels = train(first, lines({"tokens": "my old cat!", "tags": [[3, 10, "PET"]]}), (".jsonl", ".jsonl"))
    assert (rows.texts[-1], labels[-1]) == (("my old cat !",), ["O", "B-PET", "I-PET", "O"])


def test_each_file_may_have_a_split_column_or_none(load, write):
    def rows(name):
        splits = ["train"] * 4 + ["test"] * 2
        return [("text", "label", "split"), *((f"{name} {n}", "ab"[n % 2], each) for n, each in enumerate(splits))]

    task = load(train=[write(rows("one")), write(rows("two"), "b.csv"), write(OLD, "c.csv")])
    assert [text for (text,) in task.test.texts] == ["one 4", "one 5", "two 4", "two 5"]
    assert len(task.train) + len(task.dev) == 14


def test_a_space_finds_its_files_beside_it_and_frames_may_stand_among_them(load, write):
    files = [write(OLD), write(OLD, "b.csv")]
    data = load_space(write('[data]\ntrain = ["train.csv", "b.csv"]', "space.toml")).data
    assert list(map(str, input_paths(data))) == files
    assert len(load(tables={"train": [files[0], pd.read_csv(files[1])], "dev": files[0]}).train) == 12
