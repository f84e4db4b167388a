"""What a release stored opens, predicts the same, fits the same and can be extended."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import predict
from reports.page import report
from search_spaces.errors import InputError
from tests.release.released import assert_keeps, stored_json
from tests.searches import thorough
from tune_almen.search import plan, search
from tune_almen.store.run import Run

each_task = pytest.mark.parametrize("name", ["reviews", "quiz"])


def assert_predicts_as_released(ensemble, name):
    predict(ensemble, f"{name}-test.csv", out="now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv(f"{name}-predictions.csv"), atol=1e-4)


@each_task
def test_a_run_opens_whole(release, name):
    run, table = Run.open(name), pd.read_csv(f"{name}/trials.csv")
    assert run.finished
    assert [trial.status for trial in run.trials()] == table["status"].tolist()
    assert [trial.setting["learning_rate"] for trial in run.trials()] == table["learning_rate"].tolist()
    assert [member.info.name for member in run.members()] == ["bert-seed1", "bert-seed2"]
    for member in run.members():
        for split in ("dev", "test"):
            stored, logits = pd.read_parquet(member.model_folder.parent / f"{split}.parquet"), member.logits(split)
            assert (logits.ids, logits.labels.tolist()) == (stored["id"].tolist(), stored["label"].tolist())
            np.testing.assert_array_equal(logits.values, stored.filter(like="logit_"))


@each_task
def test_an_ensemble_and_its_exports_predict_the_same(release, name):
    assert_predicts_as_released(name, name)
    export(name, "of-the-run")
    shutil.rmtree(name)
    export(f"{name}-export", "of-the-export")
    for folder in (f"{name}-export", "of-the-run", "of-the-export"):
        assert_predicts_as_released(folder, name)


@pytest.mark.parametrize(
    ("run", "folder", "members"),
    [
        ("reviews", "reviews/ensemble", None),
        ("quiz", "quiz/ensemble", None),
        ("reviews", "with-svm", {"svm": ("svm-dev.csv", "svm-test.csv")}),
    ],
)
def test_a_new_fit_gives_the_same_figures_and_files(release, run, folder, members):
    def contents():
        return pd.read_csv(f"{folder}/test_predictions.csv"), pd.read_parquet(f"{folder}/dev_answers.parquet")

    record, tables = stored_json(f"{folder}/ensemble.json"), contents()
    fit(run, members=members, method="mean", out=folder)
    # Differential evolution magnifies the last bits of a matrix product, which differ between CPUs.
    assert_keeps(stored_json(f"{folder}/ensemble.json"), record, ignore=["de", "read_as", "leader", "near_ties"])
    for now, released in zip(contents(), tables, strict=True):
        columns = released.columns.drop("method:de", errors="ignore")
        pd.testing.assert_frame_equal(now[columns], released[columns], atol=1e-5)


def test_an_outside_member_is_still_known_to_have_no_model(release):
    with pytest.raises(InputError, match="svm came from another tool"):
        predict("with-svm", "reviews-test.csv")


@pytest.mark.parametrize("folder", ["reviews", "quiz", "with-svm", "quiz-export", "interrupted"])
def test_each_folder_gets_a_report(release, folder):
    page = report(folder).read_text(encoding="utf-8")
    assert ("bert-seed1" in page) == (folder != "interrupted")
    assert "stale" not in page


@pytest.mark.parametrize("name", ["reviews", "quiz", "interrupted"])
def test_the_same_options_give_the_same_plan(release, name):
    facts = plan(out="new", **stored_json("searches.json")[name])
    assert_keeps(facts, stored_json("plans.json")[name], ignore=["gpus_per_trial"])


@each_task
@pytest.mark.parametrize("release", ["release-78c066f", pytest.param("release-6f92c68", marks=thorough)], indirect=True)
def test_a_search_is_extended_and_nothing_is_trained_again(release, name):
    kept = [path for folder in ("members", "trials") for path in Path(name, folder).rglob("*") if path.is_file()]
    before = {path: path.read_bytes() for path in kept}
    run = search(out=name, **stored_json("searches.json")[name] | {"seeds": [1, 2, 3]})
    assert {path: path.read_bytes() for path in kept} == before
    assert len(run.trials()) == stored_json("plans.json")[name]["trials"] * 3 // 2
    assert run.finished
    assert_predicts_as_released(name, name)
    fitted = fit(run)
    assert sorted(member.name for member in [*fitted.members, *fitted.left_out]) == [f"bert-seed{n}" for n in (1, 2, 3)]


def test_an_interrupted_search_goes_on_from_its_checkpoint(release):
    said = []
    run = search(out="interrupted", notify=said.append, **stored_json("searches.json")["interrupted"])
    assert [(trial.name, trial.status) for trial in run.trials()] == [("bert-seed1-lr1e-2-len24", "completed")]
    assert not any("checkpoint" in line for line in said)
    assert run.members()[0].info.dev_score > 0.7
