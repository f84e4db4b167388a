"""A program written against 6f92c68: the names, keywords and flags that its docs added to those of 78c066f."""

import inspect
import re
from pathlib import Path

import optuna
import pandas as pd
import pytest
from fastapi import FastAPI
from ray import tune

from ensemble.distil import distil
from ensemble.evaluate import evaluate
from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import Predictor, predict, predict_to_file
from ensemble.serve import app, serve
from search_spaces.errors import InputError
from tests.release.released import assert_keeps, only_release, stored_json, stored_lines
from tests.searches import thorough
from tune_almen.search import plan, search
from tune_almen.store.run import Run

pytestmark = only_release("6f92c68")

FUNCTIONS = {
    "tune_almen.search": [search, plan],
    "ensemble.fit": [fit],
    "ensemble.predict": [predict, predict_to_file],
    "ensemble.export": [export],
    "ensemble.evaluate": [evaluate],
    "ensemble.distil": [distil],
    "ensemble.serve": [serve],
}
NO_KEYWORD = {"--help", "--json", "--dry-run", "--estimate"}
OTHER_KEYWORD = {"--no-alone": "alone", "--member": "members", "--no-header": "header"}
ONE_CPU = {"precision": "fp32", "max_concurrent": 1, "cpus_per_trial": 1}


def test_each_command_keeps_its_flags(release, command):
    for module, flags in stored_json("flags.json").items():
        assert set(flags) - set(re.findall(r"--[a-z0-9-]+", command(module, "--help"))) == set(), module


def test_each_flag_is_a_keyword_of_its_function(release):
    """A function with `**options` binds any keyword, so the tests below also make real calls."""
    for module, functions in FUNCTIONS.items():
        other = {} if module == "tune_almen.search" else OTHER_KEYWORD
        flags = set(stored_json("flags.json")[module]) - NO_KEYWORD
        keywords = {other.get(flag, flag.removeprefix("--").replace("-", "_")) for flag in flags}
        for function in functions:
            inspect.signature(function).bind_partial(**dict.fromkeys(keywords))


def test_the_added_keywords_of_a_search(release):
    rows = pd.read_csv("classes-train.csv")
    rows[["id", "text"]].to_csv("texts.csv", sep=";", index=False, encoding="cp1250")
    rows["label"].to_csv("labels.txt", header=False, index=False)
    reading = {"encoding": "cp1250", "separator": ";", "kind": "classification", "drop_labels": ["neutral"]}
    training = {"cooldown": [0.5], "head": ["probe"], "loss": ["cross-entropy"], "selective_backprop": 0.25}
    more = {"folds": 3, "quick_members": True, "refit": True, "wait_for_nodes": "2m", "lora_rank": [0]}
    facts = plan(train="texts.csv", train_labels="labels.txt", backbones=["small"], **reading, **training, **more)
    space = {
        "data": reading | {"folds": 3},
        "grid": {"cooldown": [0.5], "head": ["probe"]},
        "training": {"selective_backprop": 0.25},
        "search": {"quick_members": True, "refit": True},
        "resources": {"wait_for_nodes": 120},
    }
    assert_keeps(facts, {"labels": ["negative", "positive"], "space": space})


def test_a_predictor(release):
    released = stored_lines("answers/automatic.jsonl")
    texts, labels = [row["text"] for row in released], [row["prediction"] for row in released]
    for folder in ("automatic", "automatic/ensemble", "automatic-export", "automatic-onnx"):
        predictor = Predictor.load(folder, device="cpu", precision=None if folder == "automatic-onnx" else "fp32")
        assert predictor.predict(texts)["prediction"].tolist() == labels
    assert [row["prediction"] for row in predictor.records([{"text": text} for text in texts])] == labels
    predictor.write("classes-test.csv", "written.jsonl")
    assert_keeps(stored_lines("written.jsonl"), released, ignore=["confidence"], within=1e-4)

    routed = predictor.predict(texts, top_k=2, abstain_below=1)
    assert routed["top_1"].tolist() == labels
    assert routed["abstained"].all()
    assert routed["confidence"].tolist() == pytest.approx([row["confidence"] for row in released], abs=1e-4)
    options = {"encoding": "utf-8", "separator": ",", "precision": "fp32", "address": "local"}
    assert predict_to_file("automatic", "classes-test.csv", "all.csv", **options) == len(texts)

    scores, before = stored_json("answers/automatic-scores.json"), set(Path().iterdir())
    found = evaluate(predictor, pd.read_csv("classes-test.csv"), label=["label"], text=["text"])
    assert all(hasattr(found, key) for key in scores)
    assert found.score == pytest.approx(scores["score"])
    assert set(Path().iterdir()) == before
    evaluate("automatic", "classes-test.csv", out="suspects.csv")
    assert len(pd.read_csv("suspects.csv")) == scores["suspects"]

    quiz, row = Predictor.load("quiz-export"), pd.read_csv("quiz-predictions.csv").iloc[0]
    answers = quiz.predict([(row["question"], row["option_a"], row["option_b"])])
    assert answers["prediction"].tolist() == [row["prediction"]]


def test_a_fit_under_a_limit_on_cost(release):
    members = stored_json("automatic/ensemble/ensemble.json")["members"]
    cheapest = min(members, key=lambda member: member["flops_per_row"])
    limit = 1.5 * cheapest["flops_per_row"] / 1e9
    ensemble = fit(Run.open("automatic"), max_cost=limit, skip=["de"], out="cheap")
    weights = ensemble.methods[ensemble.chosen].weights
    assert [name for name, weight in weights.items() if weight] == [cheapest["name"]]
    assert Path(ensemble.folder).resolve() == Path("cheap").resolve()


def test_the_server(release):
    application = app("automatic-onnx", max_rows=8, max_bytes=1000, max_queue=16, max_batch=4)
    assert isinstance(application, FastAPI)
    assert {"/predict", "/health"} <= application.openapi()["paths"].keys()
    with pytest.raises(InputError, match="port"):
        serve("automatic-onnx", host="127.0.0.1", port=70_000)


def test_a_callback_follows_a_further_seed_of_a_run_with_folds(release):
    seen = []

    class Announce(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            seen.append((trial.config["seed"], result["step"], result["dev_score"]))

    options = stored_json("added-searches.json")["folds"] | {"seeds": [1, 2]}
    run = search(out="folds", callbacks=[Announce()], **options)
    assert [member.info.name for member in run.all_members()] == ["small-seed1", "small-seed2"]
    assert Path(run.place) == run.folder
    assert {seed for seed, _, _ in seen} == {2}
    best_scores = run.trials_dataframe().set_index("seed")["best_score"]
    assert max(score for _, _, score in seen) == pytest.approx(best_scores[2])


def test_a_student_stands_for_its_run(release):
    """The stored student is finished, so the same call trains nothing."""
    training = {"learning_rates": [2e-2], "max_lengths": [24], "epochs": 6}
    result = distil("automatic", out="student", student="small", unlabelled=None, alone=False, **training, **ONE_CPU)
    released = stored_json("student/distillation.json")
    assert all(hasattr(result, key) for key in released)
    expected = [row["prediction"] for row in stored_lines("answers/student.jsonl")]
    assert predict(result, "classes-test.csv")["prediction"].tolist() == expected


@thorough
def test_a_sampler(release):
    rates, sampler = {"low": 1e-3, "high": 3e-2, "log": True}, optuna.samplers.RandomSampler(seed=0)
    options = {"train": "classes-train.csv", "backbones": ["small"], "epochs": 1, **ONE_CPU}
    table = search(out="sampled", learning_rates=rates, trials=2, sampler=sampler, **options).trials_dataframe()
    assert table["learning_rate"].between(1e-3, 3e-2).tolist() == [True, True]
