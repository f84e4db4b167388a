"""A file that is read in blocks gives what it gives when it is read whole."""

import gzip
import json
from dataclasses import replace

import pandas as pd
import pytest

from almen_runtime.errors import InputError
from almen_runtime.prediction import inputs, reading
from almen_runtime.prediction.inputs import Inputs, read_inputs
from almen_runtime.prediction.reading import Reading
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import blocks

INFO = TaskInfo(
    "custom",
    "classification",
    ("a", "b"),
    "accuracy",
    1,
    text_columns=("text",),
    label_column="label",
    file_columns=("text", "label"),
)
TAGS = replace(INFO, kind="tagging", labels=("O", "B-X", "I-X"), text_columns=("tokens",), by_line=True)
PLAIN = [f"row number {row}" for row in range(100)]
FRAME = pd.DataFrame(
    {"text": [*PLAIN, 'a "late" one,\nin two lines', "café crème brûlée, déjà vu", "", "NA"], "label": "a"}
)
CSV = FRAME.to_csv(index=False)
FILES = {
    "plain.csv": CSV,
    "excel.csv": ("\ufeffsep=;\n" + FRAME.to_csv(sep=";", index=False)).replace("\n", "\r\n"),
    "titled.csv": "My export\n\n" + CSV + "\n" * 60,
    "mac.csv": CSV.replace("\n", "\r"),
    "windows.csv": CSV.encode("cp1252"),
    "unicode.txt": FRAME.to_csv(sep="\t", index=False).encode("utf-16"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "indexed.csv": FRAME.rename_axis("id").to_csv(),
    "bare.tsv": "text\tlabel\n" + "".join(f"{text}\ta\n" for text in [*PLAIN, '"open', "and", 'shut"']),
    "bare.csv": "text,label\n" + "".join(f"{text},a\n" for text in [*PLAIN, '"Yes" she said']),
    "late-key.jsonl": "".join(
        json.dumps({"text": text} | ({"more": {"x": 1}} if "99" in text else {})) + "\n" for text in PLAIN
    ),
    "early-bare.tsv": "text\tlabel\n" + "".join(f"{text}\ta\n" for text in ['"open', 'shut"', *PLAIN, *['"a, b"'] * 9]),
    "null-first.jsonl": "".join(
        json.dumps({"text": text, "more": None} if "9" not in text[-2] else {"Text": text, "more": {"x": 1}}) + "\n"
        for text in [*PLAIN[:90], *PLAIN[:10], *PLAIN[90:] * 2]
    ),
    "emoji.csv": ("text\n" + "😀" * 300 + "\n" + "\n".join(PLAIN)).encode("utf-16-le"),
    "untagged.conll": "A\nstart\n\n" + "Word\ngets\naround\n\n" * 49 + "-DOCSTART-\n",
    "rows.parquet": FRAME.to_parquet(),
    "fasttext.txt": "".join(f"__label__a {text}\n" for text in PLAIN),
    "lines.txt": "\r\n".join([*PLAIN[:50], *[""] * 30, "a\rb", *PLAIN[50:], "", ""]),
    "words.conll": "".join(f"row\tO\n{row}\tB-X\n.\tO\n\n" for row in range(100)),
}
INFOS = {"lines.txt": replace(INFO, by_line=True), "words.conll": TAGS, "untagged.conll": TAGS}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "LARGE_BYTES", 500)
    for module in (blocks, inputs):
        monkeypatch.setattr(module, "BLOCK_ROWS", 25)


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_the_same_rows_cells_places_and_notes(name, tmp_path, monkeypatch):
    path, info = saved(tmp_path, name, FILES[name]), INFOS.get(name, INFO)
    whole, rows = read_inputs(path, info)
    monkeypatch.delattr(reading, "read_table")
    found = Inputs(path, info, Reading())
    tables, splits = zip(*found, strict=True)
    assert len(tables) >= 4 and found.rows == len(rows) and found.notes[: len(whole.notes)] == list(whole.notes)
    assert [each for split in splits for each in zip(split.ids, split.texts, strict=True)] == list(
        zip(rows.ids, rows.texts, strict=True)
    )
    assert {tuple(table.columns) for table in tables} == {tuple(whole.columns)}
    assert [[cell for table in tables for cell in table.column(name)] for name in whole.columns] == whole.cells
    assert [place for table in tables for place in table.places] == list(whole.places)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ragged.csv", CSV + "one,two,three\n"),
        ("open.csv", FRAME.to_csv(index=False, quoting=1) + '"never closed,a\n'),
        ("joined.csv", CSV + CSV),
        ("stray.csv", ("text\n" + "é déjà\n" * 200).encode() + b"\xff\n"),
        ("nul.csv", CSV + "a\0b,a\n"),
        ("cut.jsonl", FILES["late-key.jsonl"] + '{"text": "cut\n'),
        ("cut.csv.gz", FILES["packed.csv.gz"][:-20]),
        ("wide.conll", FILES["words.conll"] + "one two three\n"),
    ],
)
def test_a_late_fault_is_refused_at_the_start_and_alike(name, content, tmp_path):
    path, info = saved(tmp_path, name, content), TAGS if "conll" in name else INFO
    with pytest.raises(InputError) as whole:
        read_inputs(path, info)
    with pytest.raises(InputError) as in_blocks:
        Inputs(path, info, Reading())
    assert str(in_blocks.value) == str(whole.value)


@pytest.mark.parametrize(
    ("name", "content"), [("list.json", FRAME.to_json(orient="records", indent=1)), ("one.json", FRAME.to_json())]
)
def test_what_must_be_read_whole_is_still_answered_in_blocks(name, content, tmp_path):
    assert [len(rows) for _, rows in Inputs(saved(tmp_path, name, content), INFO, Reading())] == [25, 25, 25, 25, 4]
