from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from almen_runtime.errors import InputError
from almen_runtime.prediction.inputs import Inputs, read_inputs
from almen_runtime.prediction.reading import Reading
from almen_runtime.tables import blocks
from tune_almen.data.builtin.tasks import TASKS

INFO = TASKS["counterfactual"].info
ONE_TEXT = replace(INFO, id_column=None, text_columns=("text",))
HEADERLESS = replace(
    INFO, header=False, id_column="0", label_column="1", text_columns=("2",), file_columns=("0", "1", "2")
)


def test_every_row_is_kept_whatever_its_label_id_or_text(write):
    _, split = read_inputs(write("Sentence,gold_label,sentenceID\nb,junk,007\n,,8\nb,1,007\n"), INFO)
    assert (split.ids, split.texts, split.labels) == (["007", "8", "007"], [("b",), ("",), ("b",)], None)


def test_the_empty_rows_of_a_dataframe_keep_their_places():
    _, split = read_inputs(pd.DataFrame({"sentence": ["a", None, "c"], "note": None}), INFO)
    assert (split.ids, split.texts) == (["0", "1", "2"], [("a",), ("",), ("c",)])


@pytest.mark.parametrize(("info", "header"), [(HEADERLESS, None), (INFO, False)])
@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("7\t1\tIf so, yes\n8\t0\tNo\n", ["7", "8"]),
        ("7\t\tIf so, yes\n8\t\tNo\n", ["7", "8"]),
        ("7\tIf so, yes\n8\tNo\n", ["7", "8"]),
        ("7\tIf so, yes\t\n8\tNo\t\n", ["7", "8"]),
        ("If so, yes\nNo\n", ["0", "1"]),
    ],
)
def test_a_headerless_file_may_lack_the_label_and_the_id(write, info, header, content, ids):
    _, split = read_inputs(write(content, "new.tsv"), info, header=header)
    assert (split.ids, split.texts) == (ids, [("If so, yes",), ("No",)])


def test_other_columns_can_be_named(write):
    path = write("key,body\nk1,hello\n")
    with pytest.raises(InputError, match=r"no column 'sentence'.*'key', 'body'.*--text"):
        read_inputs(path, INFO)
    _, split = read_inputs(path, INFO, text=["body"], id="key")
    assert (split.ids, split.texts) == (["k1"], [("hello",)])
    assert read_inputs(write("a,b,c,d,e\n"), HEADERLESS, text="4")[1].texts == [("e",)]


def test_rows_of_another_shape_are_refused(write):
    path = write("a,b,c\nx,y,z\n")
    with pytest.raises(InputError, match="trained on 1"):
        read_inputs(path, INFO, text=["a", "b"])
    with pytest.raises(InputError, match="line 2 has 3 options, but the task has at most 2"):
        read_inputs(path, TASKS["demo"].info, choices=["a", "b", "c"])
    with pytest.raises(InputError, match="5 columns and no header"):
        read_inputs(write("a,b,c,d,e\n"), HEADERLESS)


def test_a_series_an_array_tokens_and_options_in_one_list():
    for source in (pd.Series(["a", None], dtype="string"), np.array(["a", ""])):
        assert read_inputs(source, INFO)[1].texts == [("a",), ("",)]
    quiz = replace(INFO, kind="choice", labels=("A", "B", "C"), choice_columns=("options",))
    assert read_inputs([("q", "a", "b"), ("q", ["a", "b", "c"])], quiz)[1].choices == [("a", "b"), ("a", "b", "c")]
    tags = replace(INFO, kind="tagging", labels=("O", "B-X", "I-X"))
    assert read_inputs([("a", "b"), ["c"]], tags)[1].texts == [("a b",), ("c",)]
    for source, info, options, message in [
        (["a b", ["a", "b"]], tags, {}, "Row 1 of the list is a text, and row 2 is tokens"),
        ("A fine film.", INFO, {}, "give it in a list"),
    ]:
        with pytest.raises(InputError, match=message):
            read_inputs(source, info, **options)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("texts", [["", "A lamp", "", "", "A desk", ""], ["A lamp", "", "A desk"]])
def test_one_row_in_is_one_row_out(tmp_path, suffix, texts):
    frame, path = pd.DataFrame({"text": texts}), tmp_path / f"rows.{suffix}"
    {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}[suffix](path, index=False)
    rows = read_inputs(path, ONE_TEXT)[1]
    assert (rows.ids, rows.texts) == ([str(n) for n in range(len(texts))], [(text,) for text in texts])


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("text\nA lamp\n\nA desk\n\n\n", ["A lamp", "", "A desk"]),
        ("text,shop\nA lamp,1\n\n,\nA desk,2\n,\n", ["A lamp", "", "A desk"]),
        ("text\n" + 'A lamp\n""\n\n' * 9, ["A lamp", "", ""] * 8 + ["A lamp", ""]),
    ],
)
@pytest.mark.parametrize("is_large", [False, True])
def test_which_blank_lines_are_rows(tmp_path, monkeypatch, content, texts, is_large):
    if is_large:
        monkeypatch.setattr(blocks, "LARGE_BYTES", 8)
        monkeypatch.setattr(blocks, "BLOCK_ROWS", 2)
    (path := tmp_path / "rows.csv").write_text(content)
    parts = [rows for _, rows in Inputs(path, ONE_TEXT, Reading())]
    assert [text for rows in parts for (text,) in rows.texts] == texts
    assert [each for rows in parts for each in rows.ids] == [str(n) for n in range(len(texts))]
