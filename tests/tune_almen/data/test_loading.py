import json

import numpy as np
import pandas as pd
import pytest

from almen_runtime import limits
from almen_runtime.errors import InputError
from almen_runtime.rows.task_info import TaskInfo
from tune_almen.store.records import validated


def reviews(labels, header=("text", "label"), start=0):
    return [header, *([f"review number {n}", label] for n, label in enumerate(labels, start))]


def quiz(labels, options=3):
    rows = [[f"question {n}?", *(f"answer {n} {k}" for k in range(options)), label] for n, label in enumerate(labels)]
    return [["question", *(f"option_{k + 1}" for k in range(options)), "answer"], *rows]


def names_of(task, split):
    return [task.info.labels[label] for label in split.labels]


@pytest.mark.parametrize(
    ("header", "text", "choices", "label", "id_"),
    [
        ("ID,Review Text,Sentiment,stars", ("Review Text",), (), "Sentiment", "ID"),
        ("review_id,Satz,Note", ("Satz",), (), "Note", "review_id"),
        ("idx,premise,gold_label,hypothesis", ("premise", "hypothesis"), (), "gold_label", "idx"),
        ("idx,sentence1,label,sentence2", ("sentence1", "sentence2"), (), "label", "idx"),
        ("id,sent0,label,sent1", (), ("sent0", "sent1"), "label", "id"),
        ("id,goal,label,sol2,sol1", ("goal",), ("sol1", "sol2"), "label", "id"),
        ("serial,title,label,text", ("text",), (), "label", None),
    ],
)
def test_columns_are_inferred_and_printed(load, write, said, header, text, choices, label, id_):
    header = header.split(",")
    rows = [[n, f"first text {n}", n % 2, f"second text {n}", f"third text {n}"][: len(header)] for n in range(30)]
    info = load(train=write([header, *rows])).info
    assert (info.text_columns, info.choice_columns, info.label_column, info.id_column) == (text, choices, label, id_)
    assert all(repr(name) in said[0] for name in header)
    assert validated(TaskInfo, json.loads(json.dumps(info.to_json()))) == info


def test_unclear_columns_are_listed_with_the_flags(load, write):
    path = write([["Frage", "Antwort", "Note"], *([f"eine Frage {n}", f"ein Satz {n}", n % 2] for n in range(30))])
    with pytest.raises(InputError, match=r"holds the text.*'Frage', 'Antwort', 'Note'.*--text"):
        load(train=path)
    assert load(train=path, text=["frage", "ANTWORT"]).info.text_columns == ("Frage", "Antwort")


@pytest.mark.parametrize("flags", [{}, {"label": 1}])
def test_a_first_row_of_data_is_not_lost_as_a_header(load, write, said, flags):
    rows = reviews([1, 0] * 15)[1:]
    task = load(train=write(rows), **flags)
    assert len(task.train) + len(task.dev) == 30
    assert "read as with --no-header" in said[0]
    with pytest.raises(InputError, match="Add --no-header"):
        load(train=write([["Splendid", 1], *rows]), **flags)


def test_a_header_that_shares_a_name_with_a_class_stays_a_header(load, write):
    path = write(reviews(["spam", "ham"] * 15, header=("What they wrote", "spam")))
    task = load(train=path, label="spam")
    assert (task.info.header, len(task.train) + len(task.dev)) == (True, 30)


@pytest.mark.parametrize(
    "options",
    [
        lambda n: [n if n % 3 else "none", n + 1, n + 2, n + 3 if n % 7 else "all"],
        lambda n: [f"{word}{'s' * (n % 3)}" for word in ("cat", "dog", "cow", "hen")],
    ],
)
def test_short_options_without_a_header_are_options(load, write, options):
    rows = [[f"What is number {n}?", *options(n), "ABCD"[n % 4]] for n in range(40)]
    info = load(train=write(rows, "a.tsv")).info
    assert (info.text_columns, info.choice_columns, info.label_column) == (("0",), ("1", "2", "3", "4"), "5")


@pytest.mark.parametrize(
    "row",
    [
        lambda n: [f"What is number {n}?", f"a{n}", f"b{n}", f"c{n}", f"d{n}", "ABC"[n % 3]],
        lambda n: [["news", "fiction"][n % 2], f"first text {n}", f"second text {n}", n % 3],
    ],
)
def test_unnamed_columns_are_not_guessed_at(load, write, row):
    with pytest.raises(InputError, match="Can't tell which column"):
        load(train=write([row(n) for n in range(40)], "a.tsv"), header=False, label=len(row(0)) - 1)


@pytest.mark.parametrize(
    ("fields", "context"),
    [
        ({"question": {"stem": "Q", "choices": [{"label": "A", "text": "x"}, {"label": "B", "text": "y"}]}}, ("Q",)),
        ({"question": "Q", "options": {"A": "x", "B": "y"}}, ("Q",)),
        ({"startphrase": "He sat. She", "sent1": "He sat.", "ending0": "x", "ending1": "y"}, ("He sat. She",)),
        ({"ctx_a": "He sat.", "ctx": "He sat. She", "endings": ["x", "y"]}, ("He sat. She",)),
        ({"premise": "He sat.", "question": "cause", "choice1": "x", "choice2": "y"}, ("He sat.", "cause")),
    ],
)
def test_published_layouts_of_multiple_choice(load, write, fields, context):
    path = write("".join(json.dumps({**fields, "label": label}) + "\n" for label in "ABAB"), "a.jsonl")
    train = load(train=path, dev=path).train
    assert (train.texts[0], train.choices[0], train.labels.tolist()) == (context, ("x", "y"), [0, 1, 0, 1])


@pytest.mark.parametrize("flags", [{}, {"header": False}, {"text": 0, "choices": [1, 2, 3, 4], "label": 5}])
def test_a_headerless_four_option_tsv(load, write, flags):
    rows = quiz("ABCD" * 8, options=4)[1:]
    task = load(train=write(rows, "a.tsv"), test=write([row[:-1] for row in rows[:2]], "b.tsv"), **flags)
    assert task.info.labels == ("A", "B", "C", "D")
    assert (task.test.texts[1], task.test.choices[1], task.test.labels) == (("question 1?",), tuple(rows[1][1:5]), None)
    assert all(label == int(id_) % 4 for id_, label in zip(task.train.ids, task.train.labels, strict=True))


def test_spellings_of_a_class_are_merged_and_numbers_sorted_by_size(load, write):
    task = load(train=write(reviews(["Good", " good", "Good", "NA", "na ", "NA"] * 5)))
    assert task.info.labels == ("Good", "NA")
    assert load(train=write(reviews(["10", "2.0", "2", "007"] * 5))).info.labels == ("2", "007", "10")


@pytest.mark.parametrize(
    ("labels", "base", "names"),
    [
        (["0", "2", "1.0"], None, ("0", "1", "2")),
        (["1", "3", "2"], None, ("1", "2", "3")),
        (["A", "(c)", "B."], None, ("A", "B", "C")),
        (["answer 0 0", "Answer 1 2 ", "answer 2 1"], None, ("A", "B", "C")),
        (["option_1", "option_3", "option_2"], None, ("option_1", "option_2", "option_3")),
        (["1", "3", "2"], 1, ("1", "2", "3")),
    ],
)
def test_each_way_to_name_the_right_option(load, write, labels, base, names):
    path = write(quiz(labels))
    task = load(train=path, dev=path, label_base=base)
    assert (task.info.labels, task.train.labels.tolist()) == (names, [0, 2, 1])
    assert task.info.labels_are_option_texts == labels[0].startswith("answer")


def test_an_unclear_base_needs_the_flag_whatever_the_test_labels_show(load, write):
    files = {"train": write(quiz([1, 2] * 5)), "test": write(quiz([0, 1]), "test.csv")}
    with pytest.raises(InputError, match="--label-base 0 or --label-base 1"):
        load(**files)
    assert set(load(**files, label_base=0).train.labels) == {1, 2}


def test_numbers_that_could_be_positions_or_texts_are_not_guessed(load, write):
    path = write([["question", "A", "B", "C", "answer"], *([f"sum {n}?", 2, 3, 1, n % 3 + 1] for n in range(9))])
    with pytest.raises(InputError, match="by position from 1 or by the option's text"):
        load(train=path)


@pytest.mark.parametrize("form", ["columns", "lists", "nested", "python", "numpy"])
def test_the_number_of_options_may_vary(load, write, form):
    options = [["yes", "no"], ["red", "it's green", "blue"]] * 3
    shaped = {
        "columns": lambda row: dict(zip("ABC", row, strict=False)),
        "lists": lambda row: {"choices": row},
        "nested": lambda row: {"choices": {"text": row}},
        "python": lambda row: {"options": str(row)},
        "numpy": lambda row: {"options": str(np.array(row))},
    }[form]
    rows = [{"question": f"which {n}?", **shaped(row), "label": len(row) - 1} for n, row in enumerate(options)]
    path = write("\n".join(map(json.dumps, rows)), "a.jsonl")
    task = load(train=path, dev=path, label_base=0)
    assert (task.train.choices, task.train.labels.tolist()) == ([tuple(row) for row in options], [1, 2] * 3)


GOOD = reviews(["a", "b"] * 5)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train": reviews(["a", "b", " ", "a"])}, r"train.csv, line 4 has no label"),
        ({"train": reviews([0, 1, "#REF!", 1, "#REF!"])}, r"train.csv, line 4: the label '#REF!' is no number"),
        ({"train": reviews(["a"] * 5)}, r"train.csv has a single class.*line 2 to line 6"),
        ({"train": reviews(list(range(30)))}, r"30 different values in 30 rows"),
        ({"train": GOOD, "dev": reviews(["a", "c"])}, r"dev.csv, line 3: the label 'c' is not in train"),
        ({"train": GOOD, "dev": reviews(["a", "a"])}, r"dev.csv has a single class"),
        ({"train": GOOD, "dev": [["text"], ["hello"]]}, r"dev.csv has no column 'label'"),
        ({"train": GOOD, "test": reviews(["a", ""])}, r"test.csv, line 3 has no label"),
        ({"train": GOOD, "test": [["body"], ["hello"]]}, r"test.csv has no column 'text'"),
        ({"train": "id,text,label\n1,x y,a\n2,y z,b\n1,z x,a\n"}, r"line 4 repeats the id '1' of line 2"),
        ({"train": quiz(["A", "B", "D"])}, r"line 4: the label 'D' names none of the row's 3 options"),
        ({"train": [*quiz("AB"), ["q?", "x", "y", "", "C"]]}, r"line 4: the label 'C' names none of the row's 2"),
        ({"train": [*quiz("AB"), ["q?", "x", "", "z", "A"]]}, r"line 4 has an empty option before a filled one"),
        ({"train": [*quiz("AB"), ["q?", "x", "", "", "A"]]}, r"line 4 has fewer than two options"),
        ({"train": quiz("ABC"), "test": quiz("ABC", options=4)}, r"test.csv has the option column 'option_4'"),
        ({"train": reviews("ab")}, r"too few different rows"),
    ],
)
def test_faults_name_the_file_and_row(load, write, files, message):
    with pytest.raises(InputError, match=message):
        load(**{split: write(rows, f"{split}.csv") for split, rows in files.items()})


def test_classes_and_options_have_limits(load, write):
    with pytest.raises(InputError, match="more than 1,000 classes"):
        load(train=write(reviews(list(range(limits.CLASSES + 1)) * 2)))
    with pytest.raises(InputError, match=r"101 option columns. The limit is 100"):
        load(train=write(quiz([0, 1], options=limits.OPTIONS + 1)))


@pytest.mark.parametrize(
    ("labels", "flags", "metric", "positive"),
    [
        (["no", "yes"] * 20, {}, "accuracy", 1),
        (["ham"] * 30 + ["junk"] * 10, {}, "f1", 1),
        (["fraud"] * 10 + ["ok"] * 30, {}, "f1", 0),
        (["1"] * 30 + ["0"] * 10, {}, "macro-f1", 1),
        (["fraud"] * 10 + ["ok"] * 30, {"positive": "OK"}, "f1", 1),
        (list("abc") * 10, {}, "accuracy", None),
        (list("aaabc") * 10, {}, "macro-f1", None),
        (list("abc") * 10, {"metric": "ROC_AUC"}, "roc-auc", None),
    ],
)
def test_the_metric_suits_the_balance(load, write, labels, flags, metric, positive):
    info = load(train=write(reviews(labels)), **flags).info
    assert (info.metric, info.positive) == (metric, positive)


def test_the_majority_baseline_is_printed(load, write, said):
    load(train=write(reviews("aaabb" * 20)))
    assert "Metric: accuracy. The majority baseline scores 60.0 on dev." in said


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (reviews("abc" * 5), {"metric": "f1"}, "Use macro-f1"),
        (quiz("AB" * 5, options=2), {"metric": "f1"}, "is multiple choice. Use macro-f1"),
        (GOOD, {"positive": "c"}, "the classes are 'a', 'b'"),
        (GOOD, {"label_base": 0}, "is for multiple choice"),
        (GOOD, {"text": "label", "label": "label"}, "named twice"),
        (GOOD, {"task": "demo"}, "--train can't go with it"),
        (GOOD, {"task": "comve"}, "Use one of demo, comve-a"),
        (GOOD, {"folder": "."}, "Add --task"),
        (reviews("abc" * 5), {"max_train": 2}, "each of the 3 classes"),
    ],
)
def test_settings_that_do_not_suit_the_task_are_refused(load, write, rows, flags, message):
    with pytest.raises(InputError, match=message):
        load(train=write(rows), **flags)


def test_test_labels_change_nothing_else(load, write):
    train = write(reviews("aab" * 30))
    tasks = [
        load(train=train, test=write(reviews(labels, start=100), "test.csv"), max_eval=10)
        for labels in ("ab" * 20, "b" * 39 + "a", [""] * 40, [-1] * 40)
    ]
    assert len({(task.info, *(tuple(split.ids) for split in task.splits.values())) for task in tasks}) == 1
    assert [task.test.labels is None for task in tasks] == [False, False, True, True]


def test_max_train_leaves_the_dev_split_as_it_is(load, write):
    path = write(reviews("aaab" * 50))
    whole, small, other = load(train=path), load(train=path, max_train=20), load(train=path, seed=1)
    assert small.dev.ids == whole.dev.ids != other.dev.ids
    assert np.bincount(small.train.labels).tolist() == [15, 5]
    assert set(small.train.ids) < set(whole.train.ids)


def test_what_may_spoil_the_scores_is_warned_of(load, write, said):
    train = [*GOOD, ["review number 0", "b"], ["", "a"], ["odd one", "bb"]]
    task = load(train=write(train), dev=write([GOOD[0], ["Review  NUMBER 3", "b"], ["new", "a"]], "dev.csv"))
    warnings = "\n".join(line for line in said if line.startswith("Warning: "))
    assert len(task.train) == 13
    for part in (
        "dev shares the text of 1 row with train",
        "dev has only 2 rows",
        "repeats a text with another label in 1 row (first: ids '0', '10')",
        "line 13 has an empty text",
        "line 14 is the only row of the class 'bb'",
    ):
        assert part in warnings


def test_a_dataframe_gives_the_task_of_its_file(load, write):
    path = write(reviews([0, 1] * 10))
    from_file, from_frame = load(train=path), load(tables={"train": pd.read_csv(path, dtype={"label": float})})
    assert (from_frame.info, from_frame.dev.fingerprint) == (from_file.info, from_file.dev.fingerprint)
    assert names_of(from_frame, from_frame.dev) == names_of(from_file, from_file.dev)


@pytest.mark.parametrize(("has_ids", "job"), [(False, "label"), (True, "id")])
def test_a_headerless_test_file_in_another_layout_is_refused(load, write, has_ids, job):
    rows = [[f"r{n}", f"review number {n}", n % 2] for n in range(30)]
    train = [row if has_ids else row[1:] for row in rows]
    test = [row[1:] if has_ids else row[:2] for row in rows]
    with pytest.raises(InputError, match=rf"holds texts where train's layout .* has the {job}"):
        load(train=write(train), test=write(test, "test.csv"))


def test_short_texts_may_have_long_class_names(load, write):
    rows = [[f"word{n}", ["is a noun", "is a verb"][n % 2]] for n in range(30)]
    assert load(train=write(rows), header=False, text=0, label=1).info.labels == ("is a noun", "is a verb")
