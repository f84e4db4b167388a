"""What 6f92c68 added to the formats: automatic runs, quick members, folds, refits, kinds of task, ONNX and students."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import predict_to_file
from reports.page import report
from tests.release.released import assert_keeps, only_release, stored_json, stored_lines
from tune_almen.search import plan, search
from tune_almen.store.run import Run

pytestmark = only_release("6f92c68")

RUNS = ["automatic", "folds", "tagging", "multi-label", "regression"]
MADE_FROM = {
    "automatic-export": "automatic",
    "automatic-onnx": "automatic",
    "tagging-onnx": "tagging",
    "folds-int8": "folds",
    "reviews-int8": "reviews",
    "student": "automatic",
}


def options_of(folder):
    searches = stored_json("searches.json") | stored_json("added-searches.json")
    return searches[MADE_FROM.get(folder, folder)]


def assert_answers_as(folder, released, within=1e-4):
    rows = stored_lines(f"answers/{released}.jsonl")
    predict_to_file(folder, options_of(released)["test"], f"{folder}.jsonl", confidence="confidence" in rows[0])
    assert_keeps(stored_lines(f"{folder}.jsonl"), rows, within=within)


@pytest.mark.parametrize("name", [*RUNS, "student"])
def test_a_run_opens_whole(release, name):
    run, table = Run.open(name), pd.read_csv(f"{name}/trials.csv")
    assert run.finished
    assert list(run.task.labels) == stored_json(f"{name}/run.json")["task"]["labels"]
    assert sorted(trial.name for trial in run.trials()) == sorted(table["trial"])
    assert set(run.trials_dataframe()) >= set(table)
    for trial in run.trials():
        stored = stored_json(f"{name}/trials/{trial.name}.json")
        assert (trial.status, len(trial.evaluations)) == (stored["status"], len(stored["evaluations"]))
        assert_keeps(trial.setting, stored["setting"])

    fitted = stored_json(f"{name}/ensemble/ensemble.json")
    members = run.all_members()
    assert len(members) == len(fitted["members"]) + len(fitted["left_out"])
    assert {(each.info.name, each.info.kind) for each in members} >= {
        (each["name"], each["kind"]) for each in fitted["members"]
    }
    for member in members:
        for split in ("dev", "test"):
            stored, logits = pd.read_parquet(member.model_folder.parent / f"{split}.parquet"), member.logits(split)
            assert logits.ids == stored["id"].tolist()
            np.testing.assert_array_equal(logits.values, stored.filter(like="logit_"))


@pytest.mark.parametrize("folder", [*RUNS, *MADE_FROM])
def test_each_folder_gives_the_same_answers_and_scores(release, command, folder):
    if folder in MADE_FROM:
        shutil.rmtree(MADE_FROM[folder])
    # In int8, the last bit of an input can move it to the next of 256 steps.
    within = 1e-2 if folder == "reviews-int8" else 1e-4
    assert_answers_as(folder, folder, within)
    scores = command("ensemble.evaluate", f"{folder} {options_of(folder)['test']} --json")
    # The bounds of abstention are rounded, and fall between confidences that are nearly equal.
    released, ignore = stored_json(f"answers/{folder}-scores.json"), ["suspects_file", "abstention"]
    assert_keeps(scores, released, ignore=ignore, within=within)


@pytest.mark.parametrize("name", RUNS)
def test_a_new_fit_gives_the_same_figures_and_answers(release, name):
    record = stored_json(f"{name}/ensemble/ensemble.json")
    fit(name, method=record["chosen"])
    # Differential evolution magnifies the last bits of a matrix product, which differ between CPUs.
    ignore = ["de", "leader", "near_ties"]
    assert_keeps(stored_json(f"{name}/ensemble/ensemble.json"), record, ignore=ignore, within=1e-4)
    assert_answers_as(name, name)


@pytest.mark.parametrize("folder", [*RUNS, "automatic-export"])
def test_a_new_torch_export_gives_the_same_answers(release, folder):
    export(folder, "again")
    shutil.rmtree(folder)
    assert_answers_as("again", folder)


@pytest.mark.parametrize(("folder", "check"), [("automatic-export", "classes-test.csv"), ("tagging", None)])
def test_a_new_onnx_export_gives_the_same_answers(release, folder, check):
    export(folder, "again", format="onnx", check=check)
    shutil.rmtree(folder)
    assert_answers_as("again", folder)


@pytest.mark.parametrize("folder", [*RUNS, "tagging-onnx"])
def test_each_folder_gets_a_report(release, folder):
    page = report(folder).read_text(encoding="utf-8")
    [record] = Path(folder).glob("**/ensemble.json")
    assert all(member["name"] in page for member in stored_json(record)["members"])
    assert "stale" not in page


@pytest.mark.parametrize("name", RUNS)
def test_the_same_options_give_the_same_plan(release, name):
    facts = plan(out="new", **options_of(name))
    released = stored_json("added-plans.json")[name]
    decided = ["automatic", "backbones", "grid_points", "trials", "groups", "max_lengths", "disk_bytes"]
    assert facts.keys() >= released.keys()
    assert_keeps(facts, released, ignore=["gpus_per_trial", *(decided if released.get("automatic") else ())])


@pytest.mark.parametrize("name", RUNS)
def test_the_same_search_on_a_finished_run_trains_nothing(release, name):
    def contents():
        files = [*Path(name).glob("*members/**/*"), *Path(name).glob("trials/*")]
        return {path: path.read_bytes() for path in files if path.is_file()}

    before = contents()
    assert search(out=name, **options_of(name)).finished
    assert contents() == before


def test_the_space_of_an_automatic_run_repeats_its_trials(release):
    assert plan("automatic/space.toml", out="again")["trials"] == len(pd.read_csv("automatic/trials.csv"))
