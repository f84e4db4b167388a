"""Texts whose deciding words lie beyond the max length, from a search to what is shipped."""

import json
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from transformers import AutoTokenizer

from almen_runtime.errors import InputError
from almen_runtime.readout.long_sequences import Windowing
from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import Predictor
from reports.page import report
from tests.seams.kind_rows import FILLER, WORDS, is_right
from tests.searches import thorough
from tests.tiny_models import tiny_backbone
from tests.tune_almen.tuning.test_automatic import STUBBORN, UNNAMED, automatic, clock, is_repeat, logits  # noqa: F401
from tune_almen.quick import reading
from tune_almen.search import plan, search

OPTIONS = ("option_a", "option_b", "option_c")
LABELS = {
    "classification": lambda word: {"label": word},
    "regression": lambda word: {"label": 2000 + WORDS[word]},
    "multi-label": lambda word: {"label": ["any", word] if word == "good" else [word]},
    "choice": lambda word: dict(zip(OPTIONS, WORDS, strict=True)) | {"label": "ABC"[list(WORDS).index(word)]},
}


def documents(folder, words, places, kind="classification", rows=120):
    """Sentences of six words. One, between the two shares of the text, decides."""
    draw, files = random.Random(0), {}
    for name, count in {"train": rows, "dev": 40, "test": 20}.items():
        table = []
        for word in draw.choices(list(WORDS), k=count):
            sentences = [" ".join(draw.choices([*FILLER, "cat", "dog", "car", "sun"], k=6)) for _ in range(words // 6)]
            sentences.insert(round(draw.uniform(*places) * len(sentences)), f"{word} {word} {word}")
            table.append({"text": ". ".join(sentences), "plan": draw.choice("xy"), **LABELS[kind](word)})
        files[name] = folder / f"{name}.jsonl"
        files[name].write_text("".join(json.dumps(row) + "\n" for row in table))
    return files | {"allow_label_in_text": True}


@pytest.mark.parametrize(
    ("kind", "formats", "options"),
    [
        ("classification", ["torch", "onnx"], {"refit": True, "features": ["plan"], "max_lengths": [20]}),
        pytest.param("regression", ["torch"], {"kind": "regression"}, marks=thorough),
        pytest.param("multi-label", ["onnx"], {"folds": 2, "dev": None, "epochs": 30}, marks=thorough),
        pytest.param("choice", ["torch", "onnx"], {"text": ["text"], "choices": OPTIONS}, marks=thorough),
    ],
)
def test_windows_find_the_deciding_words_in_training_and_in_each_back_end(inline, tmp_path, kind, formats, options):
    files = documents(tmp_path, 36, (0.5, 1), kind)
    run = inline(**files | {"max_lengths": [16], "windows": [5], "learning_rates": [5e-3], "epochs": 8} | options)
    (member,), test = run.all_members(), pd.read_json(files["test"], lines=True)
    assert member.info.share_read == 1 and not (run.folder / "members").exists()
    fitted = fit(run, folds=2, repeats=1, method="mean", skip=["de"])
    stored = pd.read_csv(fitted.folder / "test_predictions.csv").select_dtypes(float)
    for format in formats:
        exported = export(run, tmp_path / format, format=format)
        answers = Predictor.load(exported).predict(test.drop(columns="label"))
        pd.testing.assert_frame_equal(answers[stored.columns], stored, atol=2e-3, rtol=0)
        assert "AutoModel" not in (exported.folder / "README.md").read_text()
    assert kind == "choice" or np.mean(list(map(is_right, answers["prediction"], test["label"]))) >= 0.9


def test_windows_are_the_default_only_for_long_texts_and_no_max_length(base, tmp_path):
    def grid(**options):
        facts = plan(out=tmp_path / "run", **base | options)
        return facts["space"]["backbones"][0]["windows"], *facts["max_lengths"][0]["share_read"].values()

    files = documents(tmp_path, 300, (0, 1), rows=30)
    assert grid(max_lengths=None) == ([1], 1)
    assert grid(**files, max_lengths=None) == ([16], 1)
    assert grid(**files, max_lengths=[37]) == ([1], pytest.approx(0.1, abs=0.01))


def test_a_run_keeps_its_windows_and_a_probe_has_those_of_its_backbone(inline, base, tmp_path):
    run = inline(learning_rates=[1e-2], epochs=1, max_lengths=[16], windows=[2], quick_members=True)
    assert run.member("bert-probe", "probe").info.setting["windows"] == 2
    run = inline(learning_rates=[1e-2], epochs=1, max_lengths=[16, 20], quick_members=True)
    assert [each["grid"]["windows"] for each in run.record["backbones"].values()] == [[2]]


def test_a_run_whose_members_are_plain_takes_no_windows(inline):
    inline(learning_rates=[1e-2], epochs=1)
    with pytest.raises(InputError, match="windows was 1 in all its trials"):
        inline(learning_rates=[1e-2], epochs=1, windows=[1, 2])


@pytest.mark.parametrize(
    ("places", "finding", "windows"),
    [((0, 0.05), "on the first 64 tokens", 1), ((0.95, 1), "the first and the last 64", 2), ((0, 1), "the whole", 9)],
)
def test_an_automatic_search_finds_where_the_labels_are_decided(base, tmp_path, places, finding, windows):
    files = documents(tmp_path, 360, places, rows=100)
    facts = plan(out=tmp_path / "run", **files, candidates=base["backbones"], time_budget="10h")
    assert finding in "".join(facts["automatic"]["reasons"]) and facts["automatic"]["windows"] == windows


def test_an_automatic_search_reads_a_late_sentence_and_says_how_much_it_reads(automatic, inline, tmp_path):  # noqa: F811
    run = automatic(**documents(tmp_path, 360, (0.95, 1), rows=100), time_budget=150)
    members = {member.info.name: member.info for member in run.all_members()}
    assert members["passage-n-grams"].dev_score == members["bert-probe"].dev_score == 1
    assert members["bert-probe"].setting["windows"] == 2 and 0.2 < members["bert-probe"].share_read < 0.7
    fitted = fit(run, folds=2, repeats=1, method="mean", skip=["de"])
    answers = Predictor.load(run).predict(pd.read_json(tmp_path / "test.jsonl", lines=True)[["text"]])
    stored = pd.read_csv(fitted.folder / "test_predictions.csv").select_dtypes(float)
    pd.testing.assert_frame_equal(answers[stored.columns], stored, atol=2e-3, rtol=0)
    assert "text read" in report(run).read_text(encoding="utf-8")
    again = inline(run.space_file, out=tmp_path / "again", **UNNAMED, train=None, dev=None, test=None)
    assert is_repeat(again, run)


def test_a_machine_that_is_slower_than_was_guessed_reads_less_or_gives_up_early(automatic, inline, clock, tmp_path):  # noqa: F811
    clock.speed *= 100
    files = documents(tmp_path, 360, (0, 1), rows=100)
    run = automatic(**files, time_budget=60, out=tmp_path / "less")
    assert 0.2 < run.member("bert-probe", "probe").info.share_read < 0.7 and automatic.seconds < 66
    run = automatic(**files, time_budget=20)
    assert list(logits(run)) == ["n-grams", "passage-n-grams"] and automatic.seconds < 10
    assert "reads these texts too slowly" in "".join(inline.said)


@thorough
def test_workers_on_ray_learn_that_an_automatic_search_has_come_to_read_windows(base, tmp_path, monkeypatch):
    monkeypatch.setattr("tune_almen.tuning.strategies.automatic.chooser.fitted_prior", lambda: STUBBORN)
    files = documents(tmp_path, 360, (0.95, 1), rows=100)
    run = search(out=tmp_path / "run", **files, candidates=base["backbones"], time_budget=45, notify=print)
    assert run.members("windowed")


@thorough
def test_a_long_context_encoder_reads_a_text_at_once(automatic, tmp_path):  # noqa: F811
    long = tiny_backbone(tmp_path / "long", "modernbert", max_position_embeddings=2048)
    AutoTokenizer.from_pretrained(long, model_max_length=2048).save_pretrained(long)
    run = automatic(**documents(tmp_path, 360, (0, 1), rows=100), candidates=[long], time_budget=1500)
    encoders = [member.info for member in run.all_members() if member.info.backbone]
    assert {info.kind for info in encoders} == {"windowed", "probe"}
    assert all((info.setting["max_length"], info.share_read) == (9 * 64, 1) for info in encoders)


def test_time_decides_how_much_is_read_of_the_part_that_matters():
    lengths = reading.TextLengths(np.full(9, 1000), 9)
    steps = reading.ladder(lengths, 256, lengths.whole(128, "peak"))

    def chosen(needed, tuned_tokens, probed_tokens):
        def allows(tokens):
            return lambda each: each.max_length * each.windows <= tokens

        return reading.for_long_texts(reading.Need(steps, needed, ""), allows(tuned_tokens), allows(probed_tokens))

    assert chosen(Windowing(64, 2), 300, 9999) == Windowing(128, 2)
    assert chosen(Windowing(64), 9999, 9999) == Windowing(256)
    assert chosen(steps[-1], 0, 9999) == Windowing(128, 10)
    assert chosen(steps[-1], 0, 700) == Windowing(128, 5)
    assert reading.with_context(steps[-1], 2048) == replace(steps[-1], max_length=1280, windows=2)
