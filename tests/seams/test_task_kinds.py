"""The contract of a kind of task. A new kind adds its rows to `kind_rows.py`."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from transformers import AutoConfig, pipeline

from almen_runtime.errors import InputError
from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import Predictor
from reports.page import report
from tests.seams import rating_kind
from tests.seams.kind_rows import is_right, write
from tests.searches import ROOT, outcome
from tests.tiny_models import tiny_backbone
from tune_almen.kinds import KINDS, kind_of, metric_of

LATER_KINDS = [kind for kind in KINDS if kind not in ("classification", "choice")]
"""The tests of the search and of the ensemble do all this for the first two."""


def searched(inline, folder, kind, **options):
    _, test = write(folder / "train.jsonl", kind, 300), write(folder / "test.jsonl", kind, 40)
    files = {"train": folder / "train.jsonl", "dev": None, "test": folder / "test.jsonl", "max_train": 200}
    return inline(**files | {"learning_rates": [5e-3], "epochs": 6, "max_lengths": [20]} | options), test


def check_predictions(fitted, test, folder):
    """An export answers as the fit did, and rightly."""
    predicted = Predictor.load(export(fitted, folder / "export")).predict(test.iloc[:, :-1], out=folder / "new.csv")
    written, stored = (pd.read_csv(path) for path in (folder / "new.csv", fitted.folder / "test_predictions.csv"))
    for table in (written, stored):
        table["prediction"] = table["prediction"].replace(r', "probability": [\d.]+', "", regex=True)
    pd.testing.assert_frame_equal(written[stored.columns], stored, atol=1e-3, rtol=0)
    assert np.mean(list(map(is_right, predicted["prediction"], test.iloc[:, -1]))) >= 0.9


@pytest.mark.parametrize("kind", [*KINDS, "rating"])
def test_from_a_file_to_predictions(kind, inline, tmp_path, monkeypatch):
    rating_kind.register(monkeypatch)
    run, test = searched(inline, tmp_path, kind, seeds=[1, 2])
    task, metric = run.task, metric_of(run.task)
    assert task.kind == kind
    for member in run.members():
        config, head = AutoConfig.from_pretrained(member.model_folder), kind_of(task).head(task)
        assert (config.num_labels, config.problem_type) == (head.outputs, head.problem_type)
    searched(inline, tmp_path, kind, seeds=[1, 2])
    assert inline.jobs == []

    fitted = fit(run, folds=2, repeats=1)
    labels = run.members()[0].logits("test").labels
    baseline = metric.score(kind_of(task).baseline(task, labels, len(labels)), labels)
    assert all(metric.sign * (each.test - baseline) > 0.3 for each in fitted.methods.values())
    assert {"mean", "best"} | ({"de"} if kind != "rating" else set()) <= fitted.methods.keys()
    assert fitted.rows["test"] == 40
    check_predictions(fitted, test, tmp_path)
    assert re.search("Its answers on test.*<h3>", report(fitted).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("kind", LATER_KINDS)
@pytest.mark.parametrize("more", [{"folds": 2}, {"refit": True, "head": ["probe"], "frozen_layers": [1]}])
def test_with_quick_members_and_folds_or_a_refit(kind, more, inline, tmp_path):
    run, test = searched(inline, tmp_path, kind, quick_members=True, **more)
    fitted = fit(run, folds=2, repeats=1, method="mean")
    assert len(fitted.needed) == 3
    check_predictions(fitted, test, tmp_path)


@pytest.mark.parametrize("kind", LATER_KINDS)
@pytest.mark.usefixtures("clock")
def test_an_automatic_search(kind, inline, base, tmp_path):
    automatic = dict.fromkeys(("backbones", "learning_rates", "max_lengths", "epochs", "max_train"))
    run, test = searched(inline, tmp_path, kind, **automatic, candidates=base["backbones"], time_budget=200, folds=1)
    assert run.is_automatic and run.members()
    assert pd.read_csv(run.folder / "trials.csv")["evaluations"].dtype == int
    check_predictions(fit(run, folds=2, repeats=1), test, tmp_path)


@pytest.mark.parametrize("kind", LATER_KINDS)
def test_an_interrupted_search_ends_as_an_undisturbed_one(kind, inline, tmp_path):
    options = {"epochs": 2, "checkpoint_every": 1e-6}
    whole, _ = searched(inline, tmp_path, kind, **options, out=tmp_path / "whole")

    def interrupt(job, report):
        if report.step > 15:
            raise KeyboardInterrupt

    inline.hook = interrupt
    with pytest.raises(KeyboardInterrupt):
        searched(inline, tmp_path, kind, **options)
    inline.hook = lambda job, report: None
    assert outcome(searched(inline, tmp_path, kind, **options)[0]) == outcome(whole)


@pytest.mark.parametrize("kind", LATER_KINDS)
def test_its_own_predictions_serve_as_an_outside_member(kind, inline, tmp_path):
    dev = write(tmp_path / "dev.jsonl", kind, 60)
    run, _ = searched(inline, tmp_path, kind, dev=tmp_path / "dev.jsonl")
    alone = fit(run, folds=2, repeats=1, skip=["de"])
    Predictor.load(alone).predict(dev.iloc[:, :-1]).drop(columns=dev.columns[:-1]).to_json(
        tmp_path / "a.json", orient="records"
    )
    files = {"file": (tmp_path / "a.json", alone.folder / "test_predictions.csv")}
    fitted = fit(run, members=files, folds=2, repeats=1, out=tmp_path / "both")
    again = fit(run, test_labels=tmp_path / "test.jsonl", folds=2, repeats=1, skip=["de"], out=tmp_path / "again")
    assert again.result.test == alone.result.test
    assert fitted.members[1].untuned.test == pytest.approx(alone.result.test, abs=0.03)


@pytest.mark.parametrize(
    ("kind", "task"),
    [
        ("regression", "text-classification"),
        ("multi-label", "text-classification"),
        ("tagging", "token-classification"),
    ],
)
def test_a_member_runs_in_its_pipeline_and_the_card_gives_what_predict_gives(kind, task, inline, tmp_path, monkeypatch):
    run, test = searched(inline, tmp_path, kind, max_lengths=[64])
    (member,) = run.members()
    options = {"aggregation_strategy": "none", "ignore_labels": []} if kind == "tagging" else {"top_k": None}
    (found,) = pipeline(task, model=str(member.model_folder), **options)([test["text"][0]])
    logits = member.logits("test").values
    if kind == "tagging":
        assert [each["entity"] for each in found] == [run.task.labels[tag] for tag in logits[: len(found)].argmax(1)]
    else:
        expected = expit(logits[0]) if kind == "multi-label" else logits[0]
        assert {each["label"]: each["score"] for each in found} == pytest.approx(
            dict(zip(run.task.labels, expected, strict=True)), abs=1e-3
        )

    monkeypatch.chdir(export(fit(run, folds=2, repeats=1), tmp_path / "export").folder)
    code = re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)[1]
    exec(code.replace("a text", "good good dog"), given := {})
    answer = Predictor.load(".").predict(["good good dog"])["prediction"][0]
    if kind == "tagging":
        assert [(each["start"], each["entity_group"]) for each in given["entities"]][-1] == (10, answer[-1]["label"])
    else:
        assert given["prediction"] == pytest.approx(answer, abs=1e-3)


def test_a_method_or_a_loss_of_another_kind_is_refused(inline, tmp_path, monkeypatch):
    rating_kind.register(monkeypatch)
    with pytest.raises(InputError, match=r"no loss 'squared'.*cross-entropy"):
        inline(loss=["squared"])
    write(tmp_path / "train.jsonl", "rating", 60)
    run = inline(train=tmp_path / "train.jsonl", dev=None, test=None, learning_rates=[5e-3], epochs=1)
    with pytest.raises(InputError, match="only the methods mean, stack, best"):
        fit(run, method="vote")


def test_only_the_definitions_ask_for_a_kind_or_a_number_of_outputs():
    asking = re.compile(
        r"\.kind (==|!=|in|not in) \(?\"(classification|choice|multi-label|regression|tagging)|\boutputs (==|!=|>) 1"
    )
    sources = [path for package in ("tune_almen", "ensemble", "reports") for path in (ROOT / package).rglob("*.py")]
    assert len(sources) > 100
    assert [path for path in sources if "kinds" not in path.parts and asking.search(path.read_text())] == []


def test_taggers_with_different_tokenizers_are_combined_by_word(inline, base, tmp_path):
    spelling = tiny_backbone(tmp_path / "spelling")
    stored = json.loads((spelling / "tokenizer.json").read_text())
    stored["model"]["vocab"] = {
        f"{piece}~" if piece in ("film", "dog", "very") else piece: at for piece, at in stored["model"]["vocab"].items()
    }
    (spelling / "tokenizer.json").write_text(json.dumps(stored))
    run, test = searched(inline, tmp_path, "tagging", backbones=[*base["backbones"], spelling], epochs=10)
    check_predictions(fit(run, folds=2, repeats=1, method="mean"), test, tmp_path)
    text = "the film was too. " * 200 + "the  cake, too."
    (last,) = Predictor.load(run).predict([text])["prediction"][0]
    assert (last["start"], last["text"], last["label"]) == (text.index("cake"), "cake", "FOOD")
