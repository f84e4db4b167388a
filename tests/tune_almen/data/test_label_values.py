"""Spellings of a class, marks for a missing label, amounts and codes, and shares of votes."""

from dataclasses import replace

import pytest

from almen_runtime.errors import InputError
from search_spaces.schema import Data
from tests.tune_almen.data.test_annotation_tools import lines
from tests.tune_almen.data.test_other_kinds import values
from tune_almen.data.loading import load_task

SCORES = [n * 7 % 50 / 10 + n / 1000 for n in range(40)]
CODES = [f"{code}.{code % 9 + 1}" for code in range(201, 700, 21)]


@pytest.fixture
def labelled(write):
    def labelled(labels, column="label", name="train.csv"):
        return write([["text", column], *([f"row number {n}", label] for n, label in enumerate(labels))], name)

    return labelled


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("on time,on time,on-time,On_Time,OnTime,late,late,late.", ("late", "on time")),
        ("Y,N,TRUE,false,1,0,yes,no", ("no", "yes")),
        ("yes,no,Y,N,maybe", ("maybe", "no", "yes")),
        ("pos,neg,positive,negative,neutral", ("negative", "neutral", "positive")),
        ("T,F,N", ("F", "N", "T")),
        ("yes,no,n,m", ("m", "n", "no", "yes")),
        ("A,A-,A+,1-2,12", ("1-2", "12", "A", "A+", "A-")),
        ("a,b,null,unlabelled", ("a", "b")),
        ("0,1,2,-100,NaN", ("0", "1", "2")),
    ],
)
def test_only_real_classes_become_classes(load, labelled, labels, classes):
    assert load(train=labelled(labels.split(",") * 6)).info.labels == classes


def test_other_splits_and_flags_may_use_any_spelling(load, labelled):
    train, test = labelled(["on time", "too late"] * 9), labelled(["too-late", "ON_TIME"], name="test.csv")
    task = load(train=train, test=test, positive="on_time")
    assert (task.test.labels.tolist(), task.info.positive) == ([1, 0], 0)
    assert load(train=labelled(["re-sign", "resign"] * 9), keep_labels=["re-sign", "resign"]).info.labels == (
        "re-sign",
        "resign",
    )
    assert load(train=labelled(["yes", "no", "0"] * 9), drop_labels=["0"]).info.labels == ("no", "yes")
    assert load(train=labelled(["a b|c", "a-b", "c", "c|a_b", "a b"] * 9)).info.labels == ("a b", "c")


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("__label__a, __label__b so, it is\n__label__a one\n", [["a", "b"], ["a"]]),
        ("__label__a,__label__b so, it is\n__label__a one\n", [["a", "b"], ["a"]]),
        ("__label__a __label__b\tso, it is\n__label__a\tone\n", [["a", "b"], ["a"]]),
        ("__label__b , so, it is\n__label__a , one\n", ["b", "a"]),
    ],
)
def test_commas_and_tabs_are_no_part_of_fasttext_labels(load, write, content, labels):
    path = write(content * 4, "a.txt")
    assert values(load, path)[1][:2] == labels
    assert load(train=path, dev=path).train.texts[0] == ("so, it is",)


@pytest.mark.parametrize("mark", ["-999", "-1", "9999", "-99.9", "NA", "null"])
def test_marks_for_a_missing_number_are_left_out(load, labelled, said, mark):
    assert values(load, labelled(SCORES + [mark] * 10)) == ("regression", SCORES)
    assert any("left out 10 rows" in line for line in said)


@pytest.mark.parametrize("scores", [[-1, -0.5, *SCORES], [999, *(200 * each for each in SCORES)], [9, *SCORES]])
def test_real_numbers_that_look_like_marks_stay(load, labelled, scores):
    assert values(load, labelled(scores)) == ("regression", scores)


@pytest.mark.parametrize(
    ("column", "labels", "kind"),
    [
        ("score", list(range(101)) * 3, "regression"),
        ("unitPrice", list(range(5, 500, 15)) * 6, "regression"),
        ("rating", list(range(11)) * 6, "classification"),
        ("label", list(range(77)) * 3, "classification"),
        ("target", list(range(20)) * 3, "classification"),
        ("target", list(range(101)) * 3, None),
        ("label", list(range(5, 500, 15)) * 3, None),
        ("icd_code", CODES * 3, "classification"),
        ("label", ["038.9", *CODES] * 3, "classification"),
        ("label", CODES * 3, None),
    ],
)
def test_amounts_are_told_from_codes_or_the_user_is_asked(load, labelled, column, labels, kind):
    path = labelled(labels, column)
    if kind is None:
        with pytest.raises(InputError, match=r"--kind regression .* --kind classification"):
            load(train=path)
        assert values(load, path, kind="classification")[0] == "classification"
    else:
        assert values(load, path)[0] == kind


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([[0.2, 0.7, 0.1], [0.4, 0.4, 0.2], [0.67, 0, 0.34]], ("classification", ["1", "0"])),
        ([[1, 4, 0], [2, 2, 1], [3, 0, 2]], ("classification", ["1", "0"])),
        ([[0.9, 0.7, 0.1], [0, 0.2, 0.5]], ("multi-label", [["0", "1"], ["2"]])),
    ],
)
def test_lists_of_shares(load, write, cells, expected):
    kind, labels = values(
        load, write(lines({"text": f"row {n}", "label": y} for n, y in enumerate(cells * 4)), "a.jsonl")
    )
    assert (kind, labels) == (expected[0], expected[1] * 4)


def test_several_columns_are_shares_or_are_refused_with_the_way_on(load, write):
    def columns(*rows):
        return write([["text", "joy", "fear"], *([f"row number {n}", *row] for n, row in enumerate(rows * 4))])

    both = {"label": ["joy", "fear"]}
    assert values(load, columns([0.8, 0.6], [0.2, 0], [0.5, 0.4]), **both)[1][:3] == [["fear", "joy"], [], ["joy"]]
    assert values(load, columns([0.8, 0.2], [0.4, 0.6]), **both) == ("classification", ["joy", "fear"] * 4)
    for rows, flags in (([[3.5, 1], [2, 4.5]], {}), ([[0.8, 0.6], [0.2, 0]], {"kind": "regression"})):
        with pytest.raises(InputError, match="search once for each of 'joy', 'fear', as in --label 'joy'"):
            load(train=columns(*rows), **both, **flags)


def test_a_list_column_of_labels_is_offered_whatever_its_name(load, write):
    genres = ["science fiction", "romantic comedy", "historical drama", "documentary film", "animated feature"]
    rows = [{"plot": f"The plot of film {n}", "shelves": genres[n % 3 : n % 3 + 2 + n % 2]} for n in range(30)]
    assert values(load, write(lines(rows), "a.jsonl"))[0] == "multi-label"
    path = write(lines(row | {"year": 2000 + n % 3} for n, row in enumerate(rows)), "b.jsonl")
    with pytest.raises(InputError, match="it could be 'year', 'shelves'"):
        load(train=path)
    stored = load(train=path, label="year").info
    assert load_task(None, Data(train=path), stored=stored, notify=lambda _: None).info == stored
    assert load(train=path, kind="multi-label").info.label_column == "shelves"


@pytest.mark.parametrize(
    ("column", "labels", "first_read"),
    [
        ("label", ["a b", "a-b", "c", "null"] * 9, {"keep_labels": ["a b", "a-b", "null"]}),
        ("score", list(range(30)) * 3, {"kind": "classification"}),
        ("score", [*SCORES, -999], {"keep_labels": ["-999"]}),
    ],
)
def test_a_run_that_took_its_labels_as_they_stood_goes_on_so(load, labelled, column, labels, first_read):
    first = load(train=(path := labelled(labels, column)), **first_read)
    again = load_task(None, Data(train=path), stored=replace(first.info, kept_labels=None), notify=lambda _: None)
    assert again.info == first.info and again.train.labels.tolist() == first.train.labels.tolist()


def test_a_list_of_shares_with_a_gap_is_refused(load, write):
    cells = [[0.2, 0.7, 0.1], [0.4, None, 0.2], [0.6, 0, 0.4]] * 4
    with pytest.raises(InputError, match=r"line 2: .* lacks a number"):
        load(train=write(lines({"text": f"row {n}", "label": y} for n, y in enumerate(cells)), "a.jsonl"))
