import runpy
import shutil

import lightgbm
import numpy as np
import pandas as pd
import pytest

from almen_runtime.errors import InputError
from almen_runtime.readout.long_sequences import Windowing
from almen_runtime.readout.tokenization import tokenize
from ensemble.distil import distil
from ensemble.evaluate import evaluate
from ensemble.export import export
from ensemble.fit import fit
from ensemble.members.kinds import MEMBER_KINDS
from ensemble.predict import Predictor
from reports.report_data import ReportData
from reports.sections.features import feature_blocks
from tests.ensemble.test_serve import ask, served
from tests.searches import thorough
from tests.tune_almen.features.tickets import FEATURES, tickets
from tests.tune_almen.tuning.conftest import _jobs_in_this_process
from tune_almen.quick.boosting import as_arrays
from tune_almen.quick.features import beside
from tune_almen.quick.relevance import stiffnesses
from tune_almen.search import search
from tune_almen.store.members import TREES
from tune_almen.training.linear import Features
from tune_almen.training.tokenizer import load_tokenizer

TEST = tickets(60, seed=2)
OPTIONS = {"learning_rates": [3e-3], "max_lengths": [96], "epochs": 1, "quick_members": True, "features": "auto"}


class _Unwatched:
    jobs = []  # noqa: RUF012
    hook = staticmethod(lambda job, report: None)


@pytest.fixture(scope="module")
def run(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tickets")
    tickets(300).to_csv(folder / "train.csv", index=False)
    rows = {"train": folder / "train.csv", "dev": None, "test": TEST}
    with _jobs_in_this_process(_Unwatched):
        found = search(out=folder / "run", notify=print, **base | rows | OPTIONS)
    fit(found, folds=2, repeats=1, method="best", skip=["de", "greedy"])
    return found


def assert_each_member_predicts_its_stored_logits(run):
    fitted = fit(run, folds=2, repeats=1, method="mean", skip=["de", "greedy"], out=run.folder.parent / "all")
    for member in run.all_members():
        origin = next((each for each in fitted.members if each.name == member.info.name), None)
        if origin is not None:
            model = MEMBER_KINDS[origin.kind].model(fitted, origin).load("cpu", print)
            assert model.logits(run.split("test"), None) == pytest.approx(
                member.logits("test").values, rel=1e-6, abs=2e-3
            )
    return fitted


def test_trees_as_arrays_answer_as_lightgbm_does():
    inputs = np.random.default_rng(0).normal(size=(300, 4)).round(1)
    labels = (inputs[:, 0] > 0).astype(int) + (inputs[:, 1] * inputs[:, 2] > 0)
    settings = {"objective": "multiclass", "num_class": 3, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(inputs, labels), 8)
    trees = as_arrays(booster.dump_model()["tree_info"], 3, 1.0)
    assert trees.outputs(inputs) == pytest.approx(booster.predict(inputs, raw_score=True))
    assert trees.first(3).outputs(inputs) == pytest.approx(booster.predict(inputs, raw_score=True, num_iteration=3))


def test_an_idle_column_gets_a_stronger_penalty_than_a_telling_one(load):
    task = load(tickets(300), features=["plan", "opened"])
    no_text = Features(np.zeros((len(task.train), 1), np.float32), np.ones(len(task.train), int))
    found = stiffnesses(task.info.features, beside(no_text, task.train, task.info), task.train.known_labels)
    assert found[0] == 1 and found[-1] > 10


@pytest.mark.parametrize("pair", [False, True])
def test_a_cut_text_keeps_its_features_whatever_rows_are_beside_it(load, base, pair):
    rows = tickets(60).assign(other=lambda rows: rows.text * 9, text=lambda rows: rows.text * 9)
    task = load(rows, features=["plan", "amount"], text=["text", "other"][: 1 + pair])
    tokenizer = load_tokenizer(base["backbones"][0])
    cut = tokenize(task.train, task.info, tokenizer).cut(64)
    assert cut.lengths.max() <= 64
    for row in range(3):
        own = cut.take(np.array([row])).token_ids
        words = tokenizer.decode(own, skip_special_tokens=True).split()
        assert (words[0], task.train.features[row][0].lower() in words[:3], "amount" in words) == ("plan", True, True)
        assert task.train.texts[row][0].split()[0] in words
        alone = tokenize(task.train.take(np.array([row])), task.info, tokenizer).cut(64)
        assert alone.token_ids.tolist() == own.tolist()


def test_each_window_has_the_features(load, base):
    task = load(tickets(60).assign(text=lambda rows: rows.text * 30), features=["plan", "amount"])
    tokenizer, row = load_tokenizer(base["backbones"][0]), task.train.take(np.array([0]))
    windows = tokenize(row, task.info, tokenizer).read(Windowing(64, 3))
    texts = [tokenizer.decode(each) for each in np.split(windows.token_ids, windows.sequence_starts[1:-1])]
    assert [("plan" in text, "amount" in text) for text in texts] == [(True, True)] * 3


def test_every_kind_of_member_reads_the_features(run):
    scores = {member.info.kind: member.info.dev_score for member in run.all_members()}
    assert scores.keys() == {"fine-tuned", "n-grams", "probe", "trees", "probe-trees"}
    assert min(scores["n-grams"], scores["trees"]) > 0.9  # The text alone allows 0.75.
    assert_each_member_predicts_its_stored_logits(run)


def test_rows_may_come_in_any_form(run, tmp_path):
    predictor, rows = Predictor.load(run), TEST[["text", *FEATURES]]
    expected = predictor.predict(rows)["prediction"].tolist()
    assert np.mean(expected == TEST.label) == evaluate(run, TEST).score > 0.9
    rows.to_csv(tmp_path / "new.csv", index=False)
    typed = rows.assign(
        amount=rows.amount.str.replace("[$,]", "", regex=True).astype(float),
        vip=rows.vip.map({"TRUE": True, "false": False}),
        opened=pd.to_datetime(rows.opened, dayfirst=True),
    )
    for source in (tmp_path / "new.csv", typed, typed.to_dict("records"), list(typed.itertuples(index=False))):
        assert predictor.predict(source)["prediction"].tolist() == expected
    renamed = rows.rename(columns={"plan": "tier"})
    assert predictor.predict(renamed, features=["tier", *FEATURES[1:]])["prediction"].tolist() == expected
    with pytest.raises(InputError, match="lacks 'plan', which the models read"):
        predictor.predict(renamed)
    with pytest.raises(InputError, match=r"has 1 value\. Give a tuple of 'text', 'plan'"):
        predictor.predict(["a text"])


def test_missing_unseen_and_unreadable_cells_get_an_answer(run):
    said = []
    rows = [("bad bad", "gold", 1e12, None, "", None), ("bad bad", "pro", "lots", "yes", "1999-01-01", "")]
    assert Predictor.load(run, notify=said.append).predict(rows)["prediction"].notna().all()
    assert said == [
        "Warning: the list, row 2 has 'lots' in 'amount', which is no number such as 12.5 (1 row in all). "
        "Such cells count as missing."
    ]


def test_both_exports_answer_as_the_run_does(run, tmp_path):
    linear = shutil.copytree(run.folder, tmp_path / "run", ignore=shutil.ignore_patterns("ensemble", "*-probe*"))
    fitted = fit(linear, folds=2, repeats=1, method="best", skip=["de", "greedy"])
    expected = Predictor.load(linear).predict(TEST, confidence=True)
    assert [member.kind for member in fitted.needed] == [TREES]
    pd.testing.assert_frame_equal(
        Predictor.load(export(linear, tmp_path / "torch")).predict(TEST, confidence=True), expected
    )
    script = runpy.run_path(str(export(linear, tmp_path / "onnx", format="onnx").folder / "predict.py"))["load"]()
    card = (tmp_path / "onnx" / "README.md").read_text(encoding="utf-8")
    assert "it lists the categories" in card and "can be rebuilt from the n-gram model" in card
    pd.testing.assert_frame_equal(pd.DataFrame(script.predict(TEST, confidence=True)), expected)


@thorough
def test_encoders_with_features_go_through_onnx(run, tmp_path):
    fitted = fit(run, folds=2, repeats=1, method="mean", skip=["de", "greedy"], out=tmp_path / "all")
    assert {"probe", "probe-trees"} <= {member.kind for member in fitted.needed}
    assert export(fitted.folder, tmp_path / "onnx", format="onnx").onnx.check.agreement == 1


def test_the_server_shows_the_features_and_takes_them(run):
    with served(Predictor.load(run)) as port:
        body = ask(port, path="/openapi.json")[1]["paths"]["/predict"]["post"]["requestBody"]["content"]
        example, schema = (body["application/json"][key] for key in ("example", "schema"))
        assert schema["properties"]["rows"]["items"]["anyOf"][-1]["required"] == list(example["rows"][0])
        assert list(example["rows"][0]) == ["text", *FEATURES]
        status, reply = ask(port, example)
        assert (status, reply["warnings"]) == (200, [])
        rows = [["bad bad", "pro", 2900.5, True, None, ""], ["good good", "free", 3, False, None, ""]]
        assert [each["prediction"] for each in ask(port, {"rows": rows})[1]["predictions"]] == ["high", "low"]
        status, reply = ask(port, {"rows": [{"text": "bad"}]})
        assert (status, "lacks 'plan', 'amount'" in reply["detail"]) == (422, True)


def test_the_report_says_what_each_column_adds(run):
    (table,) = feature_blocks(ReportData.open(run.folder))
    added = {row["column"]: float(row["accuracy that it adds"]) for row in table.content.rows}
    assert min(added.pop("plan"), added.pop("amount")) > 10 > max(added.values())


@thorough
def test_a_student_learns_from_the_features_too(run, base, tmp_path):
    options = {"learning_rates": [3e-3], "epochs": 1, "max_lengths": [96], "max_concurrent": 1, "cpus_per_trial": 1}
    unlabelled = tickets(20, seed=3).assign(text=TEST.text[0]).drop(columns="label")
    with _jobs_in_this_process(_Unwatched):
        result = distil(
            run, student=base["backbones"][0], unlabelled=unlabelled, out=tmp_path / "s", alone=False, **options
        )
    student = Predictor.load(result)
    assert (result.unlabelled_rows, student.task.features) == (20, run.task.features)
    assert student.predict(unlabelled, confidence=True)["confidence"].nunique() > 10


def test_an_automatic_search_fits_trees_and_makes_room_for_the_features(automatic):
    rows = {"train": tickets(120), "dev": tickets(40, seed=1), "test": None, "time_budget": "2m"}
    run = automatic(**rows, features=["plan", "amount"])
    assert {"trees", "probe-trees"} <= {member.info.kind for member in run.all_members()}
    assert run.record["automatic"]["max_length"] > 256
    with pytest.raises(InputError, match=r"feature_columns was \('plan', 'amount'\)"):
        automatic(**rows, features=["plan"])


def _as_choice(rows):
    rows = rows.assign(option_a="a film", option_b="a book", option_c=["", "a game"] * (len(rows) // 2))
    return rows.assign(label=rows.label.map({"high": "A", "low": "B"}))


OTHER_KINDS = {
    "regression": lambda rows: rows.assign(label=1e6 + 500.5 * (rows.label == "high") + np.arange(len(rows)) % 7),
    "multi-label": lambda rows: rows.assign(
        label=[[each, text.split()[-1]] for each, text in rows[["label", "text"]].values]
    ),
    "multiple-choice": _as_choice,
}


@pytest.mark.parametrize(
    "kind", [pytest.param("regression"), *(pytest.param(each, marks=thorough) for each in list(OTHER_KINDS)[1:])]
)
def test_other_kinds_in_folds(inline, kind):
    rows = {"train": OTHER_KINDS[kind](tickets(200)), "dev": None, "test": OTHER_KINDS[kind](TEST)}
    run = inline(**rows, **OPTIONS | {"features": ["plan", "amount"]}, kind=kind, folds=2, label="label")
    losses = {member.info.kind: member.info.dev_loss for member in run.all_members()}
    assert losses["trees"] < losses["n-grams"]
    assert_each_member_predicts_its_stored_logits(run)
