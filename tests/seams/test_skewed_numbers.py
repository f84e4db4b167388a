"""Prices and counts get a log scale, which every later step must undo."""

import json
import re
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from transformers import pipeline

from almen_runtime.errors import InputError
from ensemble.distil import distil
from ensemble.evaluate import evaluate
from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import Predictor
from reports.page import report
from search_spaces.schema import Data
from tests.seams.kind_rows import FILLER
from tests.searches import thorough
from tune_almen.data.loading import load_task

SIZES = {"bad": 0, "old": 0, "dog": 0, "fine": 1, "cat": 1, "good": 2}
ANSWER = ["interval_low", "prediction", "interval_high"]
QUICK = {"folds": 2, "repeats": 1, "skip": ["de"]}
LABELS = {
    "prices": lambda size, noise: 1e6 * np.exp(1.7 * size + 0.25 * noise),
    "counts": lambda size, noise: np.floor(np.exp(2 * size + noise)),
    "skewed, with even errors": lambda size, noise: np.abs(25 + 100 * (size == 2) + 9 * noise),
    "ratings": lambda size, noise: (2.5 + 0.3 * size + 1.5 * noise).clip(0, 5),
    "profits": lambda size, noise: np.exp(2 * size + noise) - 2,
}


def rows_of(name, count):
    random = np.random.default_rng(count)
    words = random.choice(list(SIZES), count)
    texts = [" ".join([*random.choice(FILLER, 4), word, word]) for word in words]
    sizes = np.array([SIZES[word] for word in words])
    return pd.DataFrame({"text": texts, "price": LABELS[name](sizes, random.normal(size=count))})


def loaded(rows, stored=None, test=None, **flags):
    data, tables = Data(kind="regression", label="price", **flags), {"train": rows, "test": test}
    return load_task(None, data, tables=tables, stored=stored, notify=lambda _: None).info


def searched(inline, folder, **options):
    for name, count in (("train", 300), ("test", 100)):
        rows_of("prices", count).to_csv(folder / f"{name}.csv", index=False)
    files = {"train": folder / "train.csv", "dev": None, "test": folder / "test.csv", "max_train": 200}
    return inline(**files | {"learning_rates": [5e-3], "epochs": 6, "max_lengths": [20]} | options)


def assert_suits_prices(answers, labels):
    low, answer, high = answers[ANSWER].to_numpy().T
    assert (low > 0).all() and (low < answer).all() and (answer < high).all()
    assert high / low == pytest.approx(high[0] / low[0]) and high[0] / low[0] < 4
    assert np.median(np.abs(np.log(answer / labels))) < 0.3
    assert ((low <= labels) & (labels <= high)).mean() > 0.75


@pytest.mark.parametrize("folds", [None, 3])
def test_the_scale_suits_the_errors_and_not_just_the_skew(folds):
    found = {name: loaded(rows_of(name, 300), folds=folds) for name in LABELS}
    assert [name for name, info in found.items() if info.log_shift is not None] == ["prices", "counts"]
    assert found["prices"].log_shift == 0 and found["counts"].log_shift > 0
    assert [name for name, info in found.items() if info.least_label is None] == ["profits"]


def test_test_labels_take_no_part_and_a_run_keeps_its_scale():
    prices = rows_of("prices", 200)
    chosen = loaded(prices)
    assert loaded(prices, test=rows_of("profits", 50)) == chosen
    older = replace(chosen, least_label=None, log_shift=None, largest_label=None)
    assert loaded(prices, older) == older
    assert loaded(prices, scale="plain").log_shift is None and loaded(rows_of("ratings", 99), scale="log").log_shift
    with pytest.raises(InputError, match="began on another scale than log"):
        loaded(prices, older, scale="log")
    with pytest.raises(InputError, match="takes no negative numbers"):
        loaded(rows_of("profits", 99), scale="log")


def test_every_member_learns_the_logarithm_and_scores_stay_in_the_unit(inline, tmp_path):
    run, test = searched(inline, tmp_path, quick_members=True), rows_of("prices", 100)
    assert len(run.all_members()) == 3
    for member in run.all_members():
        dev = member.logits("dev")
        assert np.median(np.abs(dev.values[:, 0] - np.log(dev.labels))) < 0.4
        numbers = np.exp(dev.values[:, 0]).clip(max=run.task.largest_label)
        assert member.info.dev_score == pytest.approx(np.mean((numbers - dev.labels) ** 2) ** 0.5, 1e-4)
    (member,) = run.members()
    (plain,) = pipeline("text-classification", model=str(member.model_folder))(test["text"][0])
    assert plain == {"label": "log(price)", "score": pytest.approx(member.logits("test").values[0, 0], abs=1e-4)}

    fitted = fit(run, method="mean", **QUICK)
    answers = Predictor.load(export(fitted, tmp_path / "export")).predict(test[["text"]])
    assert_suits_prices(answers, test["price"])
    assert fitted.result.test == pytest.approx(np.mean((answers["prediction"] - test["price"]) ** 2) ** 0.5, 1e-3)
    assert fitted.result.untuned.test == pytest.approx(fitted.result.test, 0.5)
    assert evaluate(fitted, test).score == pytest.approx(fitted.result.test, 1e-3)
    cheap = test["price"].idxmin()
    test.loc[cheap, "price"] /= 100
    assert pd.read_csv(evaluate(fitted, test, out=tmp_path / "suspects.csv").suspects_file)["id"][0] == cheap
    assert "widens with the answer" in report(fitted).read_text(encoding="utf-8")

    record = json.loads((member.folder / "member.json").read_text())
    record["task"]["log_shift"] = -1
    (member.folder / "member.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="make no scale"):
        Predictor.load(run)


def test_runs_on_different_scales_combine_and_the_card_gives_what_predict_gives(inline, tmp_path, monkeypatch):
    log, plain = (searched(inline, tmp_path, out=tmp_path / name, scale=name) for name in ("log", "plain"))
    test = rows_of("prices", 100)
    for first, second in ((log, plain), (plain, log)):
        fitted = fit(first, second, method="mean", out=tmp_path / "both", **QUICK)
        answers, stored = Predictor.load(fitted).predict(test), pd.read_csv(fitted.folder / "test_predictions.csv")
        assert len(fitted.needed) == 2 and fitted.result.test < test["price"].std() / 2
        assert answers[ANSWER].to_numpy() == pytest.approx(stored[ANSWER].to_numpy(), rel=1e-3, abs=100)
    assert answers["interval_low"].min() == 0

    monkeypatch.chdir(export(fit(log, **QUICK), tmp_path / "export").folder)
    code = re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)[1]
    exec(code.replace("a text", "good good"), given := {})
    assert given["prediction"] == pytest.approx(Predictor.load(log).records(["good good"])[0]["prediction"], 1e-4)


@pytest.mark.parametrize(("metric", "summary"), [("rmse", np.mean), ("mae", np.median)])
def test_other_tools_answer_in_the_unit_and_an_answer_is_what_the_metric_wants(tmp_path, metric, summary):
    random = np.random.default_rng(0)
    typical = np.exp(random.normal(10, 1.5, 6000))
    labels, other = typical * np.exp(random.normal(0, 0.8, 6000)), typical - 500
    other[-1] = 1e12
    assert other.min() < 0
    gold = {"dev_labels": pd.DataFrame({"label": labels[:3000]}), "test_labels": pd.DataFrame({"label": labels[3000:]})}
    fit(members={"other": (other[:3000], other[3000:])}, out=tmp_path, metric=metric, **gold, **QUICK)
    answers = pd.read_csv(tmp_path / "test_predictions.csv")
    assert answers["interval_low"].min() > 0 and answers["prediction"].max() == pytest.approx(labels[:3000].max(), 0.1)
    assert summary(labels[3000:] / answers["prediction"]) == pytest.approx(1, abs=0.07)
    assert answers["interval_low"].le(labels[3000:]).mean() == pytest.approx(0.95, abs=0.02)


@thorough
def test_an_onnx_export_and_a_student_keep_the_scale(inline, base, tmp_path):
    run, test = searched(inline, tmp_path, quick_members=True, refit=True), rows_of("prices", 100)
    fitted = fit(run, method="mean", **QUICK)
    exported = export(fitted, tmp_path / "onnx", format="onnx")
    script = runpy.run_path(str(exported.folder / "predict.py"))["load"]()
    expected = Predictor.load(fitted).predict(test)[ANSWER].to_numpy()
    for answers in (Predictor.load(exported).predict(test), pd.DataFrame(script.predict(list(test["text"])))):
        assert answers[ANSWER].to_numpy() == pytest.approx(expected, rel=1e-3)

    options = {"learning_rates": [5e-3], "epochs": 10, "max_lengths": [20], "max_concurrent": 1, "cpus_per_trial": 1}
    unlabelled = rows_of("prices", 150)[["text"]]
    student = distil(
        run, student=base["backbones"][0], unlabelled=unlabelled, alone=False, out=tmp_path / "student", **options
    )
    assert_suits_prices(Predictor.load(student).predict(test), test["price"])
