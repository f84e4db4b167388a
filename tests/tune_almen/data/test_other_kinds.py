"""Reading several labels, numbers and tags, and telling them from classes."""

import json
import random

import datasets
import numpy as np
import pytest

from almen_runtime.errors import InputError
from almen_runtime.prediction.inputs import read_inputs
from almen_runtime.readout.words import words_of
from tests.tune_almen.data.test_annotation_tools import lines
from tune_almen.kinds import kind_of

TOPICS = ("rain", "sun", "wind")
SETS = [(f"The forecast for day {n}", [name for bit, name in enumerate(TOPICS) if n >> bit & 1]) for n in range(32)]


def values(load, path, **options):
    """The kind, and each row's label as it would be written."""
    task = load(train=path, dev=path, **options)
    return task.info.kind, kind_of(task.info).label_values(task.info, task.train.labels)


def studio(rows):
    return json.dumps([{"data": {"text": text}, "annotations": [{"result": result}]} for text, result in rows])


SET_FILES = {
    "lists.jsonl": lines({"text": t, "labels": y} for t, y in SETS),
    "tags.jsonl": lines({"text": t, "tags": y} for t, y in SETS),
    "python.csv": [["text", "label"], *([t, repr(y)] for t, y in SETS)],
    **{
        f"joined-{n}.csv": [["text", "label"], *([t, glue.join(y)] for t, y in SETS)]
        for n, glue in enumerate([", ", "|", ";", "#"])
    },
    "tuples.csv": [["text", "label"], *([t, repr(tuple(y))] for t, y in SETS)],
    "sets.csv": [["text", "label"], *([t, repr(set(y))] for t, y in SETS)],
    "doccano.csv": [["id", "text", "label", "Comments"], *([n, t, "#".join(y), ""] for n, (t, y) in enumerate(SETS))],
    "columns.csv": [["text", *TOPICS], *([t, *(int(name in y) for name in TOPICS)] for t, y in SETS)],
    "fasttext.txt": "".join(" ".join([*(f"__label__{name}" for name in y), t]) + "\n" for t, y in SETS),
    "spacy.jsonl": lines({"text": t, "cats": {name: name in y for name in TOPICS}} for t, y in SETS),
    "prodigy.jsonl": lines(
        [
            *({"text": t, "accept": y, "answer": "accept"} for t, y in SETS),
            {"text": "x", "accept": [], "answer": "ignore"},
        ]
    ),
    "studio.json": studio((t, [{"from_name": "a", "value": {"choices": y}}] * bool(y)) for t, y in SETS),
}


@pytest.mark.parametrize("name", SET_FILES)
def test_each_form_of_several_labels(load, write, name):
    assert values(load, write(SET_FILES[name], name)) == ("multi-label", [labels for _, labels in SETS])


def test_flags_name_the_columns_the_separator_or_a_label_to_drop(load, write):
    two = [[name for name in labels if name != "sun"] for _, labels in SETS]
    assert values(load, write(SET_FILES["columns.csv"]), label=["rain", "wind"])[1] == two
    spaced = write([["text", "label"], *([t, " ".join(y)] for t, y in SETS)])
    assert values(load, spaced, label_separator=" ", drop_labels=["sun"])[1] == two


@pytest.mark.parametrize(
    ("labels", "kind", "other"),
    [
        (["1", "2", "3", "4", "5"], "classification", "regression"),
        (["0.5", "1", "1.5", "2"], "classification", "regression"),
        (["Food, drink", "Travel", "Home, garden"], "classification", "multi-label"),
        (["Sport;Golf", "Sport;Polo", "Art;Film", "Art;Song"], "classification", "multi-label"),
        (["[10, 15]", "[15, 20]", "[20, 25]"], "classification", "multi-label"),
        ([f"1.{n}" for n in range(1, 13)], "classification", "regression"),
        ([f"{n // 4 + 1}.{n % 4 + 1}" for n in range(24)], "classification", "regression"),
        (["Yes", "No", "Yes, but", "No, but"], "classification", "multi-label"),
        (["[true, false, true]", "[false, true, false]"], "multi-label", "classification"),
        ([f"{n / 5:.1f}" for n in range(26)], "regression", "classification"),
        ([f"{n / 5:.1f}".replace(".", ",") for n in range(26)], "regression", "classification"),
        (["0", "0,1", "1", "1,2", "2"], "multi-label", "classification"),
        (["[1, 0, 1]", "[0, 0, 1]", "[0, 1, 0]"], "multi-label", "classification"),
    ],
)
def test_in_doubt_labels_stay_classes_and_a_flag_gives_the_other_reading(load, write, said, labels, kind, other):
    path = write([["text", "label"], *([f"row number {n}", label] for n, label in enumerate(labels * 5))])
    assert values(load, path)[0] == kind
    assert any(f"--kind {other if kind == 'classification' else 'names another'}" in line for line in said)
    assert values(load, path, kind=other)[0] == other


def test_scored_pairs_without_a_header(load, write):
    rows = [[f"The first text of row {n}", f"The second text of row {n}", n / 7] for n in range(30)]
    task = load(train=(path := write(rows)), dev=path)
    assert task.train.texts[0] == tuple(rows[0][:2]) and task.train.labels.tolist() == [row[2] for row in rows]


@pytest.mark.parametrize(
    ("cell", "message"), [("high", "line 7: the score 'high' is no number"), ("inf", "line 7"), ("1,250", "thousands")]
)
def test_a_score_that_is_no_number_names_its_row(load, write, cell, message):
    with pytest.raises(InputError, match=message):
        load(train=write([["text", "score"], *([f"row number {n}", cell if n == 5 else n / 7] for n in range(30))]))


TOKENS = ["Ada", "King", "Bo", "left", "New", "York", "for", "us", "."]
TAGS = {
    "iob2": "B-PER I-PER B-PER O B-LOC I-LOC O O O",
    "iob1": "I-PER I-PER B-PER O I-LOC I-LOC O O O",
    "bioes": "B-PER E-PER S-PER O B-LOC E-LOC O O O",
    "bilou": "B-PER L-PER U-PER O B-LOC L-LOC O O O",
}
RIGHT = TAGS["iob2"].split()
TEXT, SPANS = "Ada King  Bo left\nNew York for us.", [[0, 8, "PER"], [10, 12, "PER"], [18, 26, "LOC"]]


def conll(tags, between=" ", gap="\n"):
    return ("".join(f"{token}{between}{tag}\n" for token, tag in zip(TOKENS, tags.split(), strict=True)) + gap) * 3


def objects(*keys):
    return [dict(zip(keys, span, strict=True)) for span in SPANS]


TAG_FILES = {
    **{f"{name}.txt": conll(tags) for name, tags in TAGS.items()},
    "tabs.conll": conll(TAGS["iob2"], "\t", "\t\n").replace("\n", "\r\n"),
    "2003.txt": "-DOCSTART- -X- -X- O\n\n" + conll(TAGS["iob1"], " NNP I-NP "),
    "header.tsv": "word\ttag\n" + conll(TAGS["iob2"], "\t"),
    "numbered.tsv": (
        "# id = 1\n" + "".join(f"{n}\t{w}\t{t}\t-\n" for n, (w, t) in enumerate(zip(TOKENS, RIGHT, strict=True))) + "\n"
    )
    * 3,
    "by-token.csv": [
        ["Sentence #", "Word", "Tag"],
        *([f"S{s}" * (w == "Ada"), w, t] for s in range(3) for w, t in zip(TOKENS, RIGHT, strict=True)),
    ],
    "token-spans.jsonl": lines([{"tokens": TOKENS, "entities": [[0, 2, "PER"], [2, 3, "PER"], [4, 6, "LOC"]]}] * 3),
    "lists.jsonl": lines([{"tokens": TOKENS, "pos_tags": ["X"] * 9, "ner_tags": RIGHT}] * 3),
    "strings.csv": [["text", "label"], *[[" ".join(TOKENS), TAGS["iob2"]]] * 3],
    "doccano.jsonl": lines([{"text": TEXT, "label": SPANS[::-1]}] * 3),
    "relations.jsonl": lines(
        [{"text": TEXT, "entities": objects("start_offset", "end_offset", "label"), "relations": []}] * 3
    ),
    "prodigy.jsonl": lines(
        [{"text": TEXT, "spans": objects("start", "end", "label"), "tokens": [{"text": "Ada"}], "answer": "accept"}] * 3
    ),
    "spacy.json": json.dumps([[TEXT, {"entities": SPANS}]] * 3),
    "studio.json": studio([(TEXT, [{"value": {"start": a, "end": b, "labels": [c]}} for a, b, c in SPANS])] * 3),
}


@pytest.mark.parametrize("name", TAG_FILES)
def test_each_form_of_tags_and_spans(load, write, name):
    assert values(load, write(TAG_FILES[name], name)) == ("tagging", [RIGHT] * 3)


def test_tags_as_class_labels(load):
    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    features = {
        "tokens": datasets.List(datasets.Value("string")),
        "ner_tags": datasets.List(datasets.ClassLabel(names=names)),
    }
    rows = datasets.Dataset.from_dict(
        {"tokens": [TOKENS], "ner_tags": [list(map(names.index, RIGHT))]}, datasets.Features(features)
    )
    task = load(tables={"train": rows, "dev": rows})
    assert kind_of(task.info).label_values(task.info, task.train.labels) == [RIGHT]


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ({"tokens": TOKENS, "tags": RIGHT}, {"tags": RIGHT[1:]}, "has 9 tokens and 8 tags"),
        ({"text": TEXT, "label": SPANS}, {"label": [[30, 99, "PER"]]}, "30 to 99, which holds nothing"),
        ({"text": TEXT, "label": SPANS}, {"label": [["a", 2, "PER"]]}, "no list of spans"),
    ],
)
def test_bad_tags_name_their_row(load, write, good, bad, message):
    with pytest.raises(InputError, match=f"line 3 .*{message}"):
        load(train=write(lines([good, good, good | bad]), "a.jsonl"))


def test_a_line_without_its_tag_is_named(load, write):
    with pytest.raises(InputError, match="line 4 has 1 fields"):
        load(train=write(conll(TAGS["iob2"]).replace("left O", "left", 1), "a.conll"))


def test_a_tagger_takes_tokens_or_plain_text_as_it_is(load, write):
    info = load(train=(path := write(TAG_FILES["iob2.txt"], "a.txt")), dev=path).info
    for source in (path, [TOKENS], write("\n".join([*TOKENS, "", *TOKENS]), "bare.txt")):
        rows = read_inputs(source, info)[1]
        assert rows.is_tokenized and rows.texts[0] == (" ".join(TOKENS),)
    for source in (
        [" Cafe\u0301, Paris"],
        write(lines([{"text": " Cafe\u0301, Paris"}]), "b.jsonl"),
        write(" Cafe\u0301, Paris\n", "b.txt"),
    ):
        rows = read_inputs(source, info)[1]
        assert next(words_of(rows)).tolist() == [[1, 6], [6, 7], [8, 13]]


def test_a_held_out_split_keeps_the_share_of_rare_labels_and_of_each_range(load, write):
    draw = random.Random(0)
    rows = [
        {"text": f"row {n}", "label": ["common"] * (draw.random() < 0.5) + [f"rare{n % 8}"] * (n < 40)}
        for n in range(500)
    ]
    task = load(train=write(lines(rows), "a.jsonl"))
    assert task.dev.labels[:, 1:].sum(axis=0).tolist() == [1] * 8
    task = load(train=write(lines({"text": f"row {n}", "label": n**3 / 7} for n in range(500)), "b.jsonl"))
    assert np.histogram(np.cbrt(7 * task.dev.labels), 10, (-0.5, 499.5))[0].tolist() == [10] * 10


def test_the_public_sets_need_no_flag(load, official_data):
    if not (official_data / "wnut17").exists():
        pytest.skip("the folder lacks the benchmark's sets")
    sets = {"goemotions/dev.tsv": ("multi-label", 5426), "stsb/stsb-en-dev.csv": ("regression", 1500)}
    for name, expected in (sets | {"wnut17/wnut17train.conll": ("tagging", 3394)}).items():
        task = load(train=official_data / name)
        assert (task.info.kind, len(task.train) + len(task.dev)) == expected


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["c#,java", "java", "c#", "sql,c#", "java,sql"], ("c#", "java", "sql")),
        (["[0 2]", "[1]", "[2]"], ("0", "1", "2")),
    ],
)
def test_labels_are_not_cut_at_their_own_signs(load, write, labels, names):
    assert (
        load(train=write([["text", "label"], *([f"row number {n}", y] for n, y in enumerate(labels * 6))])).info.labels
        == names
    )


def test_a_column_of_classes_is_not_passed_over_for_spans_or_flags(load, write):
    path = write(lines({"text": TEXT, "intent": "ab"[n % 2], "entities": SPANS} for n in range(9)), "a.jsonl")
    assert (values(load, path)[0], values(load, path, kind="tagging")[0]) == ("classification", "tagging")
    flags = write(
        [["text", "stance", "shared", "verified"], *([f"row {n}", "xyz"[n % 3], n % 2, n // 2 % 2] for n in range(30))]
    )
    with pytest.raises(InputError, match="it could be 'stance', 'shared', 'verified'"):
        load(train=flags)
    assert (
        values(load, write([["text", "lang", "score"], *([f"row {n}", "en", n / 7] for n in range(30))]))[0]
        == "regression"
    )


def test_bare_tags_and_a_type_to_drop(load, write):
    assert values(load, write(conll("B I B O B I O O O"), "a.txt"))[1][0][:3] == ["B-entity", "I-entity", "B-entity"]
    assert (
        values(load, write(conll("PER PER O O LOC LOC O O O", "\t"), "a.tsv"), kind="tagging")[1][0][4:6] == RIGHT[4:6]
    )
    for name in ("iob2.txt", "doccano.jsonl"):
        assert values(load, write(TAG_FILES[name], name), drop_labels=["LOC"])[1][0] == [*RIGHT[:4], *"OOOOO"]
