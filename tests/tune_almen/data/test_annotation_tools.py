"""Files as annotation tools and public sets have them."""

import json

import datasets
import pandas as pd
import pytest

from almen_runtime.errors import InputError
from almen_runtime.prediction.inputs import read_inputs
from almen_runtime.tables import read_table
from tune_almen.data.sources import local_source

CLASSES = ("cold", "mild", "warm")
ROWS = [
    (f"The forecast for day {row}, as we read it.", None if row % 8 == 7 else CLASSES[row % 3]) for row in range(24)
]
LABELLED = {text: label for text, label in ROWS if label}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def read(task):
    splits = (task.train, task.dev)
    return {
        text: task.info.labels[label] for each in splits for (text,), label in zip(each.texts, each.labels, strict=True)
    }


def choice(label, name="weather", **more):
    return {"result": [{"from_name": name, "type": "choices", "value": {"choices": [label]}}] if label else [], **more}


def label_studio(annotations, key="annotations"):
    guess = [choice("cold")]
    return [
        {"id": n, key: annotations(label), "predictions": guess, "data": {"body": text, "page": n % 2}}
        for n, (text, label) in enumerate(ROWS)
    ]


def prodigy(n, text, label):
    offered = [{"id": name, "text": name} for name in CLASSES]
    answer = "accept" if label else ["ignore", "reject"][n % 16 == 7]
    return {
        "text": text,
        "options": offered,
        "accept": [label or "cold"],
        "answer": answer,
        "_input_hash": n,
        "_view_id": "choice",
    }


def cats(label):
    return {name: float(name == label) for name in CLASSES}


NUMBERED = [(n, text, label) for n, (text, label) in enumerate(ROWS)]
FLAT_NOTES = {"annotator": 1, "created_at": "2024-05-01", "lead_time": 2.5}
EXPORTS = {
    "doccano.jsonl": lines({"id": n, "text": t, "label": [y] * bool(y), "Comments": []} for n, t, y in NUMBERED),
    "doccano-data.jsonl": lines({"id": n, "data": t, "label": [y] * bool(y)} for n, t, y in NUMBERED),
    "doccano-first.jsonl": lines({"text": t, "annotations": [{"label": y, "user": 1}] * bool(y)} for t, y in ROWS),
    "doccano.csv": [["id", "text", "label", "Comments"], *([n, t, y, ""] for n, t, y in NUMBERED)],
    "doccano-fasttext.txt": "".join(f"__label__{y} {t}\n" if y else f"{t}\n" for t, y in ROWS),
    "lists-by-pandas.csv": [["text", "label"], *([t, repr([y] * bool(y))] for t, y in ROWS)],
    "studio.json": json.dumps(label_studio(lambda y: [choice(y)] * bool(y))),
    "studio-old.json": json.dumps(label_studio(lambda y: [choice(y)], "completions")),
    "studio-cancelled.json": json.dumps(label_studio(lambda y: [choice("warm", was_cancelled=True), choice(y)])),
    "studio-votes.json": json.dumps(label_studio(lambda y: [choice("mild"), choice(y or "cold"), choice(y)])),
    "studio-truth.json": json.dumps(label_studio(lambda y: [choice("mild"), choice(y, ground_truth=True)])),
    "studio-min.json": json.dumps(
        [{"text": t, "id": n, "weather": y, "annotation_id": n, **FLAT_NOTES} for n, t, y in NUMBERED * 2]
    ),
    "prodigy.jsonl": lines(prodigy(*row) for row in NUMBERED),
    "prodigy-binary.jsonl": lines(
        {"text": t, "label": name, "answer": "accept" if name == y else "reject", "_input_hash": n}
        for n, t, y in NUMBERED
        for name in CLASSES
    ),
    "spacy.jsonl": lines({"text": t, "cats": cats(y)} for t, y in ROWS),
    "spacy-pairs.json": json.dumps([[t, {"cats": cats(y)}] for t, y in ROWS]),
    "spacy-2.json": json.dumps(
        [
            {"id": n, "paragraphs": [{"raw": t, "cats": [{"label": k, "value": v} for k, v in cats(y).items()]}]}
            for n, t, y in NUMBERED
        ]
    ),
    "dash.jsonl": lines({"text": t, "gold_label": y or "-"} for t, y in ROWS),
    "question-mark.csv": [["text", "label"], *([t, y or "?"] for t, y in ROWS)],
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_gives_the_labelled_rows_and_counts_the_others(load, write, said, name):
    task = load(train=write(EXPORTS[name], name))
    assert read(task) == LABELLED and task.info.labels == CLASSES
    assert any("left out 3 rows" in line for line in said)


@pytest.mark.parametrize("name", ["studio.json", "prodigy.jsonl", "spacy.jsonl", "doccano.jsonl"])
def test_prediction_reads_every_row_of_an_export_or_of_a_plain_file(load, write, name):
    info = load(train=(path := write(EXPORTS[name], name))).info
    assert read_inputs(path, info)[1].texts == [(text,) for text, _ in ROWS]
    assert read_inputs(write(f"{info.text_columns[0].removeprefix('data.')}\nRain.\n"), info)[1].texts == [("Rain.",)]


@pytest.mark.parametrize(
    "path",
    [
        "annotations.0.result.0.value.choices.0",
        "annotations[0].result[0].value.choices",
        "annotations.result.value.choices",
    ],
)
def test_a_dotted_path_reaches_any_nested_field(load, write, path):
    assert read(load(train=write(EXPORTS["studio.json"], "a.json"), label=path, text="data.body")) == LABELLED


def test_a_path_to_the_text_is_used_again_in_prediction(load, write):
    path = write(lines({"turns": [{"said": "Hello."}, {"said": t}], "y": y} for t, y in LABELLED.items()), "a.jsonl")
    task = load(train=path, text="turns.-1.said")
    assert read(task) == LABELLED and read_inputs(path, task.info)[1].texts[0] == ROWS[0][:1]
    with pytest.raises(InputError, match=r"no column 'turns\.0\.sad'"):
        load(train=path, text="turns.0.sad")


def test_label_studio_with_two_questions_asks_which(load, write):
    both = label_studio(lambda y: [{"result": choice(y)["result"] + choice("yes", "windy")["result"]}])
    path = write(json.dumps(both), "a.json")
    with pytest.raises(InputError, match=r"'weather', 'windy'. Name one with --label"):
        load(train=path)
    assert read(load(train=path, label="weather")) == LABELLED


def test_prodigy_with_one_label_has_its_rejections_as_the_other_class(load, write):
    rows = [{"text": t, "label": "COLD", "answer": "accept" if y == "cold" else "reject"} for t, y in LABELLED.items()]
    expected = {text: "COLD" if label == "cold" else "not COLD" for text, label in LABELLED.items()}
    assert read(load(train=write(lines(rows), "a.jsonl"))) == expected


@pytest.mark.parametrize(
    ("labels", "options", "classes", "is_warned"),
    [
        ("+ - 0", {}, ("+", "-", "0"), False),
        ("a b -", {"keep_labels": ["-"]}, ("-", "a", "b"), False),
        ("-1 0 1", {}, ("-1", "0", "1"), False),
        ("-2 -1 0 1", {}, ("-2", "-1", "0", "1"), False),
        ("-1 0 1 2", {}, ("-1", "0", "1", "2"), True),
        ("-1 0 0 0 1 1 1", {}, ("-1", "0", "1"), True),
        ("-1.0 0 1 2", {"drop_labels": [-1]}, ("0", "1", "2"), False),
        ("a b n/a", {}, ("a", "b", "n/a"), True),
        ("a b none", {}, ("a", "b", "none"), False),
    ],
)
def test_a_mark_for_no_label_is_told_from_a_class(load, write, said, labels, options, classes, is_warned):
    rows = [["text", "label"], *([f"row number {n}", label] for n, label in enumerate(labels.split() * 8))]
    assert load(train=write(rows), **options).info.labels == classes
    assert any("add --drop-labels" in line for line in said) == is_warned


def test_rows_keep_their_numbers_when_others_are_left_out(load, write):
    path = write([["text", "label"], *ROWS])
    with pytest.raises(InputError, match=r"line 9 has no label.* --drop-labels ''"):
        load(train=path)
    assert load(train=path, test=path, drop_labels=[""]).test.ids[6:8] == ["6", "8"]


@pytest.mark.parametrize("as_row", [list, lambda row: {"text": row[0], "label": row[1]}])
def test_splits_in_one_json_file(load, write, said, as_row):
    rows = list(map(as_row, LABELLED.items()))
    path = write(json.dumps({"train": rows[:12], "val": rows[12:17], "test": rows[17:], "extra": rows[:3]}), "a.json")
    task = load(train=path)
    assert read(task) == dict(list(LABELLED.items())[:17]) and (len(task.dev), len(task.test)) == (5, 4)
    assert any("also has 'extra'" in line for line in said)
    assert len(read_inputs(f"{path}/test", task.info)[1]) == 4
    with pytest.raises(InputError, match=r"has the splits 'train', 'val'.* FILE/SPLIT"):
        read_inputs(path, task.info)


@pytest.mark.parametrize("splits", [[""], ["train/", "test/"]])
def test_a_folder_for_each_class(load, write, tmp_path, splits):
    for split in splits:
        for n, (text, label) in enumerate(LABELLED.items()):
            write(text + "\r\n", f"data/{split}{label}/{n}.txt")
        write(b"\0\1", f"data/{split}cold/.DS_Store")
    write("About these files.", "data/README")
    task = load(train=tmp_path / "data")
    assert read(task) == LABELLED and (task.test is None) == (len(splits) == 1)
    assert "cold/0.txt" in task.train.ids + task.dev.ids


def test_texts_and_labels_in_two_files(load, write, tmp_path):
    odd = {'"Quoted", he said': "cold", "a\ttab, and a\rstray return": "mild", "text": "warm"} | LABELLED
    texts, labels = "\n".join(odd) + "\n", "\n".join(odd.values()) + "\n\n"
    for name, content in {"train_text": texts, "train_labels": labels, "test_text": "Rain, hail\nSun, wind\n"}.items():
        write(content, f"data/{name}.txt")
    named = {"train": write(texts, "x.txt"), "train_labels": write(labels, "y.txt")}
    for sources in ({"train": tmp_path / "data"}, {"train": tmp_path / "data/train_text.txt"}, named):
        assert read(task := load(**sources)) == odd
    assert load(train=tmp_path / "data").test.texts == [("Rain, hail",), ("Sun, wind",)]
    assert read_inputs(write("One, two\n\nThree, four\n", "new.txt"), task.info)[1].texts == [
        ("One, two",),
        ("",),
        ("Three, four",),
    ]
    rows = write(lines({"sentence": text} for text in LABELLED), "rows.jsonl")
    assert read(load(train=rows, train_labels=write("\n".join(LABELLED.values()), "rows.lst"))) == LABELLED
    with pytest.raises(InputError, match=r"x.txt has 24 lines, and .*rows.lst has 21"):
        load(train=named["train"], train_labels=tmp_path / "rows.lst")


@pytest.mark.parametrize("nested", [True, False])
def test_a_rows_own_keys_say_which_option_is_right(load, write, nested):
    keys, rows = ["ABC", "ABC", "123", "CAB"] * 3, []
    for n, own in enumerate(keys):
        texts = [f"option {n} {place}" for place in range(3)]
        options = (
            [{"text": t, "label": k} for t, k in zip(texts, own, strict=True)]
            if nested
            else {"text": texts, "label": list(own)}
        )
        rows.append({"question": f"Question number {n}?", "choices": options, "answerKey": own[n % 3]})
    task = load(train=(path := write(lines(rows), "a.jsonl")), dev=path)
    assert task.train.labels.tolist() == [0, 1, 2] * 4 and task.info.labels == ("A", "B", "C")


def test_a_first_row_without_spaces_is_data(load, write):
    task = load(train=write("".join(f"明天第{n}区会下大雨\t{n % 2}\n" for n in range(20)), "a.txt"))
    assert len(task.train) + len(task.dev) == 20


@pytest.mark.parametrize(
    ("text", "code_page"),
    [
        ("Jutro będzie słonecznie, śnieg już stopniał.", "cp1250"),
        ("Zítra bude pršet, večer přijde bouřka.", "cp1250"),
        ("Holnap erős szél és hűvös idő várható.", "cp1250"),
        ("Yar\u0131n hava güneşli, akşam yağmur yağacak.", "cp1254"),
        ("Rytoj bus šalta, naktį pūs stiprus vėjas.", "cp1257"),
    ],
)
def test_another_latin_code_page_is_refused_or_its_wrong_letters_are_shown(write, text, code_page):
    path = write(("text;label\n" + f"{text};a\n" * 5).encode(code_page))
    try:
        (message,) = read_table(path).notes
        assert message.startswith("Warning: ") and text.encode(code_page).decode("cp1252")[:12] in message
    except InputError as error:
        message = str(error)
    assert "--encoding" in message
    assert read_table(path, encoding=code_page).column("text")[0] == text


def test_a_data_set_with_lists_of_classes_a_picture_and_withheld_labels(load, tmp_path):
    names = datasets.ClassLabel(names=CLASSES)
    features = {
        "text": datasets.Value("string"),
        "label": datasets.List(names),
        "one": names,
        "image": datasets.Image(decode=False),
    }
    columns = {
        "text": [text for text, _ in ROWS],
        "label": [[CLASSES.index(y)] if y else [] for _, y in ROWS],
        "one": [CLASSES.index(y) if y else -1 for _, y in ROWS],
        "image": [{"bytes": b"\xff" * (2_000_000 if n == 0 else 1), "path": None} for n in range(24)],
    }
    rows = datasets.Dataset.from_dict(columns, datasets.Features(features))
    assert read(load(tables={"train": rows})) == read(load(tables={"train": rows}, label="one")) == LABELLED
    rows.to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").columns == ["text", "label", "one"]
    datasets.DatasetDict({"train": rows, "test": rows}).save_to_disk(tmp_path / "saved")
    assert len(local_source(f"{tmp_path}/saved/train[:25%]+test[-2:]")) == 8


@pytest.mark.parametrize("depth", [900, 5000])
@pytest.mark.parametrize(("opening", "closing"), ["[]", ('{"a":', "}")])
def test_deep_nesting_is_refused_in_words(write, depth, opening, closing):
    with pytest.raises(InputError, match=r"line 1 .*nested"):
        read_table(write(f'{{"text": {opening * depth}1{closing * depth}}}\n' * 2, "a.jsonl"))


def test_an_export_in_a_dataframe_reads_as_its_file_does(load):
    assert read(load(tables={"train": pd.DataFrame(json.loads(EXPORTS["studio.json"]))})) == LABELLED


@pytest.mark.parametrize("options", [2, 3])
def test_marks_of_right_and_wrong_are_no_keys(load, write, options):
    def row(n):
        choices = [{"text": f"option {n} {place}", "label": int(place == n % options)} for place in range(options)]
        return {"question": f"Question number {n}?", "choices": choices, "label": n % options}

    task = load(train=(path := write(lines(map(row, range(12))), "a.jsonl")), dev=path)
    assert task.train.labels.tolist() == [n % options for n in range(12)]


FRAME = pd.DataFrame({"text": list(LABELLED), "label": list(LABELLED.values()), "valid": True})
ORDINARY = {
    "pandas.json": FRAME.to_json(),
    "notes.json": json.dumps({"data": FRAME.to_dict("records"), "training": {"epochs": 3}}),
    "train_text.txt": FRAME.to_csv(sep="\t", index=False),
    "cats.csv": FRAME.rename(columns={"label": "category"}).assign(cats='{"a": 1, "b": 0}').to_csv(index=False),
    "tasks.json": json.dumps([{"annotations": [], "data": row} for row in FRAME.to_dict("records")]),
    "taxonomy.json": json.dumps(
        [
            {"text": t, "id": n, "topic": [{"taxonomy": [[y]]}], "annotation_id": n, **FLAT_NOTES}
            for n, t, y in NUMBERED
            if y
        ]
    ),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_a_file_that_only_resembles_another_form(load, write, name):
    write("cold\nmild\nwarm\n", "train_labels.txt")
    assert read(load(train=write(ORDINARY[name], name))) == LABELLED


def test_two_files_of_lines_may_have_headers(load, write):
    write("\n".join(["label", *LABELLED.values()]), "labels.txt")
    task = load(train=write("\n".join(["text", *LABELLED]), "text.txt"))
    assert read(task) == LABELLED
    assert read_inputs(write("id\ttext\na\tRain, hail\n", "new.txt"), task.info)[1].texts == [("Rain, hail",)]


@pytest.mark.parametrize("text", ["It is nº 4 of 5 m wide", "A tank of 3 m³"])
def test_windows_1252_with_few_signs_is_still_read(write, text):
    assert read_table(write(("text;label\n" + f"{text};a\n" * 9).encode("cp1252"))).column("text")[0] == text
