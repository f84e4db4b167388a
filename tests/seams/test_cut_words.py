"""Entities inside words go through the search, the fit, both exports and `evaluate` as they were given."""

import json
import random

import pytest

from ensemble.evaluate import evaluate
from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import Predictor
from reports.page import report
from tests.seams.kind_rows import is_right

OPENINGS = ("เขาอยู่ที่", "เราเดินทางถึง", "แม่ชอบ", "ฝนตกใน")
TOWNS = ("ลำปาง", "น่าน", "ตรัง", "ระยอง")
ENDINGS = ("มานานแล้ว", "เมื่อวาน", "มากเลย", "ทุกวัน")


def write(path, count, openings=OPENINGS, towns=TOWNS, endings=ENDINGS):
    draw, rows = random.Random(count), []
    for number in range(count):
        opening, town, ending = f"{number} {draw.choice(openings)}", draw.choice(towns), draw.choice(endings)
        rows.append({"text": opening + town + ending, "label": [[len(opening), len(opening + town), "TOWN"]]})
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


def test_a_script_without_spaces(inline, tmp_path):
    write(tmp_path / "train.jsonl", 80)
    rows = write(tmp_path / "test.jsonl", 10)
    files = {"train": tmp_path / "train.jsonl", "dev": None, "test": tmp_path / "test.jsonl", "max_train": None}
    run = inline(**files, learning_rates=[5e-3], epochs=1, max_lengths=[20], quick_members=True)
    fitted = fit(run, folds=2, repeats=1)
    assert run.task.word_cuts == ("THAI",) and fitted.result.test == 1
    assert report(fitted).exists()
    for name in ("torch", "onnx"):
        exported = export(run, tmp_path / name, format=name)
        answers = Predictor.load(exported).predict([row["text"] for row in rows])["prediction"]
        assert all(is_right(answer, row["label"]) for answer, row in zip(answers, rows, strict=True))
    inside_a_word = {"text": "Oslobanen", "label": [[0, 4, "TOWN"]]}
    (tmp_path / "new.jsonl").write_text("".join(json.dumps(row) + "\n" for row in [inside_a_word, *rows]))
    assert evaluate(exported, tmp_path / "new.jsonl").score == pytest.approx(20 / 21)


def test_an_encoder_whose_tokens_hold_several_characters(inline, tmp_path):
    parts = (("we saw the ", "the "), ("dog", "he", "elephant"), ("ssa in the park", "lle at home"))
    write(tmp_path / "train.jsonl", 200, *parts)
    rows = write(tmp_path / "test.jsonl", 20, *parts)
    files = {"train": tmp_path / "train.jsonl", "dev": None, "test": None, "max_train": None}
    run = inline(**files, learning_rates=[5e-3], epochs=6, max_lengths=[20])
    fit(run, folds=2, repeats=1)
    answers = Predictor.load(run).predict([row["text"] for row in rows])["prediction"]
    assert run.task.word_cuts == ("LATIN",)
    assert all(is_right(answer, row["label"]) for answer, row in zip(answers, rows, strict=True))


def test_a_run_goes_on_with_the_kind_that_it_began_with(inline, tmp_path):
    path = tmp_path / "train.csv"
    path.write_text("text,score\n" + "".join(f"the film {n},{n % 12}\n" for n in range(96)))
    files = {"train": path, "dev": None, "test": None, "max_train": None, "epochs": 1}
    inline(**files, kind="classification")
    assert inline(**files).task.kind == "classification"
