"""A search that starts from an older run."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import almen
from almen_runtime.errors import InputError
from almen_runtime.readout.tokenization import tokenize
from ensemble.evaluate import evaluate
from search_spaces.schema import Space
from tests.ensemble.pools import quick_fit
from tests.made_up_rows import as_kind, messages
from tests.searches import ROOT, outcome, thorough, write_reviews
from tests.tune_almen.tuning.test_automatic import automatic, clock  # noqa: F401
from tune_almen.data.stored_rows import task_read_again
from tune_almen.search import main, plan, search
from tune_almen.store.members import PROBE, REFITTED
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.recipe import Head, Recipe
from tune_almen.training.scoring import Scorer, score_saved
from tune_almen.training.tokenizer import load_tokenizer
from tune_almen.tuning.inheriting import ancestry_for
from tune_almen.tuning.jobs import SurveyJob, TrainJob

OLD = {"dev": None, "learning_rates": [3e-3], "evals_per_epoch": 1}
RELEASE = ROOT / "tests" / "fixtures" / "release-6f92c68"


@pytest.fixture
def again(inline, base, tmp_path):
    """Starts from a run with a further file, and names nothing else."""
    more = write_reviews(tmp_path / "more.csv", 40, seed=5)

    def run(old, out="new", **options):
        silent = dict.fromkeys(base.keys() - {"max_concurrent", "cpus_per_trial"})
        return inline(out=tmp_path / out, **silent | {"from_run": old, "train": [base["train"], more]} | options)

    return run


@pytest.fixture
def starts(monkeypatch):
    """The folder from which each model is trained."""
    found = []

    def record(self, backbone, *rest, inner=FineTuner.__init__, **keywords):
        inner(self, backbone, *rest, **keywords)
        found.append(backbone)

    monkeypatch.setattr(FineTuner, "__init__", record)
    return found


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_continues_the_members_that_had_weight(inline, again, starts, tmp_path, base):
    old = inline(**OLD, seeds=[1, 2])
    weights = quick_fit(old, method="best", min_precision=0.6)[0].result.weights
    winner, before = max(weights, key=weights.get), files(old.folder)
    starts.clear()
    new = again(old)
    assert starts == [str(old.member(winner).model_folder)]
    (member,) = new.members()
    assert (member.info.name, member.info.backbone) == (winner, str(base["backbones"][0]))
    assert member.info.step == old.trials()[0].total_steps / 2
    assert member.info.dev_score > 0.9
    assert set(old.split("dev").texts) < set(new.split("dev").texts)
    assert new.split("test").ids == old.split("test").ids
    assert files(old.folder) == before

    assert f"tune-almen fit {new.place} --min-precision 0.6" in quick_fit(new)[1]
    said = []
    evaluate(new, base["test"], against=old, notify=said.append)
    assert any("the old model abstains" in line and "fit RUN --min-precision 0.6" in line for line in said)

    # The command that made the old run means the same, and the finished run needs the old one no more.
    same = again(old, "same", **{key: base[key] for key in ("backbones", "epochs")}, **OLD, seeds=[1, 2])
    assert outcome(same.folder) == outcome(new.folder)
    shutil.rmtree(old.folder)
    assert again(old).finished and not inline.jobs
    assert len(task_read_again(new, {}).train) == new.record["rows"]["train"]
    with pytest.raises(InputError, match="still needs the weights of"):
        again(old, refit=True)


def inheritance_of(run, tmp_path):
    return ancestry_for(Space(from_run=str(run)), tmp_path / "new", None).record


def test_a_member_of_another_run_does_not_lend_its_share(tmp_path):
    run, other = (shutil.copytree(RELEASE / "reviews", tmp_path / name) for name in ("run", "other"))
    path = run / "ensemble" / "ensemble.json"
    quick_fit(run, method="mean")
    before, record = inheritance_of(run, tmp_path).members, json.loads(path.read_text())
    record["runs"].append(record["runs"][0] | {"path": f"../../{other.name}"})
    record["members"].append(record["members"][0] | {"name": "theirs", "run": 1})
    record["shares"] = (record["shares"] or record["methods"]["mean"]["weights"]) | {"theirs": 0.123}
    path.write_text(json.dumps(record))
    assert inheritance_of(run, tmp_path).members == before


def test_a_found_column_is_told_from_a_named_one_along_a_chain(tmp_path):
    run = shutil.copytree(RELEASE / "reviews", tmp_path / "run")
    record = json.loads((run / "run.json").read_text())

    def stored():
        (run / "run.json").write_text(json.dumps(record))
        return inheritance_of(run, tmp_path)

    record["task"] |= {"group_column": "customer", "time_column": "created"}
    record["space"]["data"]["group"] = "customer"
    first = stored()
    assert first.found_columns == {"time": "created"}
    record["space"]["data"]["time"] = "created"
    assert stored().found_columns == {}
    record["inherited"] = replace(first, keeps_sides=False).to_json()
    assert stored().found_columns == {"time": "created"}


def test_the_old_head_is_kept_for_labels_in_another_order(inline):
    old = inline(**OLD, epochs=1)
    folder = old.members()[0].model_folder
    rows = tokenize(old.split("dev"), old.task, load_tokenizer(folder)).full
    recipe = Recipe(0, 1e-3, 8, 10, 1, head="keep", precision="fp32")
    tuner = FineTuner(str(folder), recipe, rows, np.arange(len(rows)), Head(2, old.task.labels[::-1]))
    tuner.prepare()
    np.testing.assert_allclose(tuner.logits(rows)[:, ::-1], score_saved(folder, rows, precision="fp32"), atol=1e-5)


def test_a_new_class_is_learnt_and_an_interrupted_run_resumes_from_a_moved_one(inline, again, base, tmp_path):
    old = inline(**OLD)
    train = [base["train"], write_reviews(tmp_path / "neutral.csv", 60, seed=6, classes=["neutral"])]
    calm = again(old, "calm", train=train)
    dev, neutral = calm.members()[0].logits("dev"), calm.task.labels.index("neutral")
    assert (dev.values.argmax(axis=1) == neutral)[dev.labels == neutral].mean() > 0.8
    assert "New labels: 'neutral'." in inline.said

    def interrupt(job, report):
        if report.step > 6:
            raise KeyboardInterrupt

    inline.hook = interrupt
    with pytest.raises(KeyboardInterrupt):
        again(old, train=train, checkpoint_every=1e-6)
    inline.hook = lambda job, report: None
    moved = old.folder.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="Give --from the place where that run is now"):
        again(None, train=train)
    with pytest.raises(InputError, match="began from another run"):
        again(calm, train=train)
    assert outcome(again(moved, train=train).folder) == outcome(calm.folder)


@thorough
def test_a_chain_remembers_rows_that_later_runs_lack(inline, again, base, starts, tmp_path):
    first = inline(**OLD, refit=True)
    second = again(first, "second", train=write_reviews(tmp_path / "second.csv", 120, seed=7))
    assert starts[-2:] == [str(first.members()[0].model_folder)] * 2  # The refit has learnt dev, so it is passed over.
    assert second.members(REFITTED)
    third = again(second, "third", train=write_reviews(tmp_path / "third.csv", 120, seed=8), test=base["train"])
    assert third.checks.overlaps["test"] == 160
    assert third.members()[0].info.setting["learning_rate"] == second.members()[0].info.setting["learning_rate"]
    quick_fit(third)
    assert evaluate(third, base["train"], notify=print).seen.rows == 160


def test_each_fold_goes_on_from_its_own_model(inline, again, starts):
    old = inline(**OLD, folds=2, epochs=1)
    starts.clear()
    assert again(old, time_budget="10m").finished
    model = old.members("folds")[0].model_folder
    assert starts == [str(model / "fold-1"), str(model / "fold-2")]


def test_without_weights_the_best_setting_is_trained_from_the_start(inline, again, base, starts):
    old = inline(**OLD | {"learning_rates": [3e-3, 1e-6]}, no_weights=True, epochs=2)
    starts.clear()
    new = again(old)
    assert starts == [str(base["backbones"][0])]
    assert new.members()[0].info.setting == old.members()[0].info.setting
    assert new.members()[0].model_folder.exists()
    assert set(old.split("dev").texts) < set(new.split("dev").texts)


@thorough
def test_other_named_choices_are_searched(inline, base, roberta, tmp_path):
    old = inline(**OLD, epochs=1)
    named = {"backbones": [*base["backbones"], roberta], "learning_rates": [1e-3, 2e-3], "seeds": [1, 3]}
    facts = plan(from_run=old, out=tmp_path / "new", notify=print, **named)
    continued, further = facts["space"]["backbones"]
    assert (continued["head"], continued["learning_rate"], continued["seeds"]) == (["keep"], [1e-3, 2e-3], [1, 3])
    assert (further["head"], facts["trials"]) == (["fresh"], 8)


def test_after_an_automatic_search_only_new_rows_are_encoded(automatic, inline, again, monkeypatch):  # noqa: F811
    old = automatic(dev=None, time_budget=60, folds=1)
    assert old.members() and old.members(PROBE)
    encoded = []

    def outputs(self, data, *rest, inner=Scorer.outputs):
        if not isinstance(inline.jobs[-1], TrainJob) and inline.jobs[-1].name.endswith("probe"):
            encoded.append(len(data))
        return inner(self, data, *rest)

    monkeypatch.setattr(Scorer, "outputs", outputs)
    new = again(old)
    assert sum(encoded) == 40
    assert not any(isinstance(job, SurveyJob) for job in inline.jobs)
    assert {each.info.name for each in new.all_members()} == {each.info.name for each in old.all_members()}
    old.members(PROBE)[0].known_vectors_file.write_bytes(b"damaged")
    anew, reused = (run.members(PROBE)[0].logits("dev").values for run in (again(old, "anew"), new))
    np.testing.assert_allclose(reused, anew, atol=0.2)


@pytest.mark.parametrize(
    "name",
    [
        "reviews",
        "folds",
        *(pytest.param(each, marks=thorough) for each in ("quiz", "regression", "tagging")),
    ],
)
def test_it_starts_from_a_run_of_the_release(name, inline, starts, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))
    if name == "reviews":  # The file has grown, and the run knows its train rows only by their fingerprint.
        rows = pd.read_csv("reviews.csv", dtype=str)
        added = rows[:12].assign(text=messages(12).text)
        pd.concat([rows, added.assign(id=added.id + "b") if "id" in rows else added]).to_csv("reviews.csv", index=False)
    inline.jobs = []
    assert main(["--from", name, "--max-concurrent", "1", "--cpus-per-trial", "1"]) == 0
    assert starts and all(f"/{name}/" in folder for folder in starts)
    assert json.loads((tmp_path / "release" / "runs" / f"{name}-2" / "run.json").read_text())["finished"]


@thorough
@pytest.mark.parametrize("kind", ["regression", "multi-label", "multiple-choice", "tagging"])
def test_every_kind_goes_on(kind, inline, again, starts):
    old = inline(**OLD, train=as_kind(messages(60), kind), test=None, kind=kind, epochs=1, quick_members=True)
    new = again(old, train=as_kind(pd.concat([messages(60), messages(20, seed=1)], ignore_index=True), kind))
    assert starts[-1] == str(old.members()[0].model_folder)
    assert len(new.all_members()) == 3


def test_changed_data_is_refused_in_two_lines_and_the_old_run_is_no_place_for_the_new(inline, again, base, tmp_path):
    old = inline(**OLD, epochs=1)
    with pytest.raises(InputError) as refusal:
        inline(**OLD, epochs=1, train=[base["train"], tmp_path / "more.csv"])
    assert str(refusal.value).splitlines() == [
        f"{old.folder} began with other data: the train data had 128 rows, and now has 160.",
        f"To start from what it has learnt, add --from {old.folder} and give a new --out.",
    ]
    for out, message in [("run", "holds a search already"), ("run/inner", "--out is inside")]:
        with pytest.raises(InputError, match=message):
            again(old, out)
    with pytest.raises(InputError, match="does not exist, so it is not a run"):
        search(from_run=tmp_path / "typo", out=tmp_path / "new")


@thorough
def test_a_run_of_the_release_without_its_train_file_gives_only_its_settings(again, starts, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))
    pd.read_csv("reviews.csv", dtype=str).sample(frac=0.9, random_state=0).to_csv("reviews.csv", index=False)
    new = again("reviews", train=None)
    assert not new.inheritance.keeps_sides
    assert set(starts) == {str(tmp_path / "release" / "bert")}


@thorough
def test_a_built_in_task_goes_on_with_more_of_its_rows(inline, again, starts, official_data):
    own = {"train": None, "test": None, "task": "comve-a", "data": official_data / "comve"}
    old = inline(**OLD, **own, max_train=100, max_eval=40, epochs=1)
    new = again(old, train=None, max_train=150)
    assert starts[-1] == str(old.members()[0].model_folder)
    assert (new.task.name, new.record["rows"]["train"]) == ("comve-a", 150)


@thorough
def test_a_model_in_python_can_be_started_from(inline, base, starts, tmp_path):
    rows, inline.jobs = pd.read_csv(base["train"]), []
    shared = {"cpus_per_trial": 1, "notify": print}
    old = almen.train(rows[:130], backbones=base["backbones"], learning_rates=3e-3, out=tmp_path / "old", **shared)
    assert almen.train([rows[:130], rows[130:]], from_run=old, out=tmp_path / "new", **shared).score > 0.8
    assert starts[-1].startswith(str(old.folder))
    with pytest.raises(InputError, match="There is no data to search on"):
        almen.train(from_run=old, out=tmp_path / "none")
