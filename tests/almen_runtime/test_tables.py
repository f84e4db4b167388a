import csv
import gzip
import io
import json
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from openpyxl import Workbook

from almen_runtime import limits
from almen_runtime.errors import InputError
from almen_runtime.tables import label_key, read_table

HEADER = ["id", "text", "label"]
ROWS = [
    ["007", 'The café was "fine", I guess; €5', "NA"],
    ["8", "None", "null"],
    ["9", "two\nlines", "NA"],
    ["10", "=1+1", "null"],
]
FRAME = pd.DataFrame(ROWS, columns=HEADER)


def delimited(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def saved(method, **options):
    content = io.BytesIO()
    getattr(FRAME, method)(content, index=False, **options)
    return content.getvalue()


def rows_of(table, columns=None):
    return [list(row) for row in zip(*(table.column(name) for name in columns or table.columns), strict=True)]


FORMS = {
    "plain.csv": delimited(),
    "semicolons.csv": delimited(delimiter=";"),
    "tabs.csv": delimited(delimiter="\t"),
    "pipes.txt": delimited(delimiter="|"),
    "all-quoted.tsv": delimited(delimiter="\t", quoting=csv.QUOTE_ALL),
    "separator-hint.csv": "sep=;\n" + delimited(delimiter=";"),
    "bom.csv": delimited().encode("utf-8-sig"),
    "utf-16.txt": delimited(delimiter="\t").encode("utf-16"),
    "utf-16-without-mark.csv": delimited().encode("utf-16-be"),
    "windows-1252.csv": delimited().encode("cp1252"),
    "crlf.csv": delimited().replace("\n", "\r\n"),
    "cr.csv": delimited().replace("\n", "\r"),
    "blank-rows.csv": delimited([[], HEADER, ["", "", ""], *ROWS[:2], [" "], *ROWS[2:], []]),
    "title.csv": delimited([["Reviews"], [], HEADER, *ROWS]),
    "padded-title.csv": delimited([["Export", "", ""], ["By", "Ann", ""], HEADER, *ROWS], delimiter=";"),
    "title-with-commas.csv": "Reviews, May, 2024\n" + delimited(),
    "sloppy-header.csv": delimited([[" ID", "Text ", "LABEL\u00a0"], *ROWS]),
    "trailing-separator.csv": delimited([[*row, ""] for row in (HEADER, *ROWS)]),
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True),
    "lines.jsonl.gz": gzip.compress(FRAME.to_json(orient="records", lines=True).encode()),
    "lines-misnamed.txt": FRAME.to_json(orient="records", lines=True),
    **{f"{orient}.json": FRAME.to_json(orient=orient, indent=1) for orient in ("records", "columns", "split", "table")},
    "lists.json": json.dumps([HEADER, *ROWS]),
    "column-lists.json": json.dumps(FRAME.to_dict("list")),
    "table.parquet": saved("to_parquet"),
    "sheet.xlsx": saved("to_excel", engine="openpyxl"),
    "offset-sheet.xlsx": saved("to_excel", engine="openpyxl", startrow=2, startcol=1),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_rows_of_the_clean_file(write, name):
    assert rows_of(read_table(write(FORMS[name], name)), HEADER) == ROWS


cells = st.text(st.characters(codec="utf-8", exclude_characters="\0\r") | st.sampled_from('",;|\t\n '), max_size=12)


@given(st.lists(cells, min_size=1, max_size=6), st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-16"]))
@example(['"a"', "b\tc", 'd\n"'], "\t", "utf-8")
@example(["a;b;c", "d;e;f"], ",", "utf-8")
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, texts, separator, encoding):
    rows = [[str(n), text, "x"] for n, text in enumerate(texts)]
    path = tmp_path_factory.mktemp("written") / "rows.csv"
    path.write_bytes(delimited([HEADER, *rows], delimiter=separator).encode(encoding))
    assert [cell.strip() for cell in read_table(path).column("text")] == [text.strip() for text in texts]


@given(
    st.binary(max_size=40) | st.text('ab1,;\t"\n{}[]: ', max_size=40).map(str.encode),
    st.sampled_from([True, False, None]),
)
def test_any_bytes_give_a_table_or_a_message(tmp_path_factory, content, header):
    for name in ("rows.csv", "rows.json"):
        path = tmp_path_factory.mktemp("noise") / name
        path.write_bytes(content)
        try:
            table = read_table(path, header=header)
        except InputError as error:
            assert name in str(error)
        else:
            assert {len(table.column(column)) for column in table.columns} == {len(table)}


@pytest.mark.parametrize(
    "texts",
    [
        ['"Never again', "a plain row", 'that is all"'],
        ['"Great" is too kind', 'a 5" nail', "plain"],
        ['"All of it quoted"', "plain", "plain too"],
        ['"', "plain", "plain too"],
    ],
)
def test_bare_quotation_marks_in_a_tsv_are_text(write, texts):
    content = "text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts)
    assert read_table(write(content, "rows.tsv")).column("text") == texts


def test_a_single_column_keeps_its_commas(write):
    texts = ["Well, yes", "No, never", "Maybe, later"]
    assert read_table(write("\n".join(["text", *texts]))).column("text") == texts


def test_a_title_above_unfamiliar_names_is_skipped_and_told(write):
    table = read_table(write("Umfrage 2024\nSatz;Note\ngut, sehr gut;1\nnaja;2\n"))
    assert (table.columns, table.column("satz")) == (["Satz", "Note"], ["gut, sehr gut", "naja"])
    assert "line 1: skipped the title 'Umfrage 2024'" in table.notes[0]


def test_where_counts_the_lines_of_the_file(write):
    assert read_table(write('text,label\n\n"a\nb",1\nc,0\n')).where(1).endswith("train.csv, line 5")


@pytest.mark.parametrize(
    ("content", "has_header", "rows"),
    [
        ("id,logit_0,logit_1\n1363,0.5,-1\n", True, 1),
        ("1363,0\n392,1\n", False, 2),
        ("1363,C\n392,A\n", False, 2),
        ("0,1\n1,0\n2,1\n", False, 3),
        ("0,1\n0.25,0.75\n0.5,0.5\n", True, 2),
        (",0,1\n0,0.25,0.75\n", True, 1),
        ("q1,question\nq2,statement\nq3,question\n", False, 3),
        ("item,guess\nq1,A\nq2,B\n", True, 2),
        ("a;0,25;0,75\nb;0,5;0,5\n", False, 2),
        ("Results,\n,\n1363,0\n392,1\n", False, 2),
    ],
)
def test_a_header_is_detected(write, content, has_header, rows):
    table = read_table(write(content), header=None)
    assert (table.has_header, len(table)) == (has_header, rows)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\na,1\nb,c,0\nd,1\n", r"a.csv, line 3 has 3 cells, but the header has 2"),
        ("a.csv", "text,label\na,1\nb\nd,1\n", r"line 3 has 1 cell,"),
        ("a.csv", "text,label\na,b,1\nc,d,0\n", r"line 2 has 3 cells"),
        ("a.tsv", 'text\tlabel\n"a" b\t1\nc\n', r"line 3 has 1 cell,"),
        ("a.csv", 'text,label\n"a, b",1\n"open,0\nc,1\n', r"line 3: a cell opens with a quotation mark"),
        ("a.csv", "text,label\na,1\ntext,label\nb,0\n", r"line 3 repeats the header"),
        ("a.csv", "text,text,label\na,b,1\n", r"2 columns are named 'text'"),
        ("a.csv", "text,label\n", r"no rows"),
        ("a.csv", "", r"is empty"),
        ("a.csv", "label,text\n1, плохой фильм\n".encode("cp1251"), r"line 2 is not valid UTF-8.*Save it as UTF-8"),
        ("a.csv", "text,label\ncafé,1\n".encode() + b"caf\xe9,0\n", r"line 3 is not valid UTF-8"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b"\n{"text": "c"}\n', r"line 2 is not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n7\n', r"line 2 is not an object"),
        ("a.csv.gz", gzip.compress(b"text,label\n" * 99, mtime=0)[:-9], r"damaged gzip"),
        ("a.parquet", saved("to_parquet")[:-20], r"damaged Parquet"),
        ("a.xlsx", saved("to_excel", engine="openpyxl")[:-50], r"no readable xlsx"),
        ("a.xls", b"\xd0\xcf\x11\xe0" + bytes(60), r"Save it as plain xlsx"),
    ],
)
def test_a_faulty_file_is_named_with_its_line(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write(content, name))


@pytest.mark.parametrize("name", ["plain.csv", "lines.jsonl", "table.parquet", "sheet.xlsx", "packed.csv.gz"])
@pytest.mark.parametrize(("limit", "value"), [("ROWS", 3), ("COLUMNS", 2), ("CELL_CHARACTERS", 20), ("FILE_BYTES", 50)])
def test_limits_hold_in_every_format(write, monkeypatch, name, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"more than {value} .*the limit"):
        read_table(write(FORMS[name], name))


def test_a_cell_beyond_the_csv_modules_own_limit_is_read(write):
    assert len(read_table(write([["text", "label"], ["a" * 200_000, 1]])).column("text")[0]) == 200_000


def test_typed_cells_become_the_text_of_a_csv_file():
    frame = pd.DataFrame(
        {"n": [1.0, None], "p": [0.1, 1e-30], "list": [["a", "b"], None], 7: ["\ud83d", "NA"]}, dtype=object
    )
    assert rows_of(read_table(frame)) == [["1", "0.1", '["a", "b"]', "\ufffd"], ["", "1e-30", "", "NA"]]


def test_a_workbook_gives_its_data_sheet_as_it_is_shown(tmp_path):
    book = Workbook()
    book.active.append(["See the next sheet"])
    sheet = book.create_sheet("Rows")
    for row in (["id", "text"], [7, "a"]):
        sheet.append(row)
    sheet["A2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx")
    assert rows_of(table) == [["007", "a"]]
    assert "'Rows'" in table.notes[0]


def test_an_unknown_column_lists_the_others():
    with pytest.raises(InputError, match=r"no column 'body'. Its columns are 'id', 'text', 'label'"):
        read_table(FRAME).column("body")


@pytest.mark.parametrize(
    ("one", "other"), [("1.0", "1"), (" Very  Good", "very good"), ("1.000e+00", "+1"), ("É", "e\u0301")]
)
def test_spellings_of_one_label_are_equal(one, other):
    assert label_key(one) == label_key(other)


@pytest.mark.parametrize(("one", "other"), [("007", "7"), ("1.10", "1.1"), ("-1", "1"), ("1e3", "1000"), ("NA", "")])
def test_different_labels_stay_apart(one, other):
    assert label_key(one) != label_key(other)


def test_loading_a_csv_task_imports_no_heavy_library():
    code = (
        "import sys; from tune_almen.data import loading; from search_spaces.schema import Data;"
        "from almen_runtime.readout import tokenization;"
        "loading.load_task('demo', Data());"
        "print(sorted({'torch', 'ray', 'datasets', 'transformers', 'openpyxl', 'simplemma'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
