"""Members beside the plain ones: sets of folds, refits and quick members, from the search to an export."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from almen_runtime.errors import InputError
from almen_runtime.rows.split import Split
from ensemble.export import export
from ensemble.predict import Predictor
from reports.page import report
from tests.ensemble.pools import quick_fit
from tests.searches import write_reviews
from tune_almen.data.splitting import assign_folds
from tune_almen.training.finetuner import FineTuner

ONE = {"learning_rates": [1e-2]}
FOLDS = ONE | {"dev": None, "folds": 3}


def plain_logits(folder, texts):
    inputs = AutoTokenizer.from_pretrained(folder)(list(texts), padding=True, return_tensors="pt")
    with torch.no_grad():
        return AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits.numpy()


@pytest.fixture
def trained_on(monkeypatch):
    """The rows of each model that is trained."""
    seen, build = [], FineTuner.__init__

    def watched(self, backbone, recipe, train, rows, *rest, **more):
        seen.append(set(rows.tolist()))
        build(self, backbone, recipe, train, rows, *rest, **more)

    monkeypatch.setattr(FineTuner, "__init__", watched)
    return seen


def test_folds_share_out_each_class_and_keep_repeats_together():
    texts = [(f"text {row % 45}",) for row in range(50)]
    labels = np.arange(50) % 45 % 3
    folds = assign_folds(Split(list(map(str, range(50))), texts, None, labels), 4, 0, "train.csv")
    assert folds[:5].tolist() == folds[45:].tolist()
    assert np.ptp([np.bincount(labels[folds == fold]) for fold in range(4)], axis=0).max() <= 1


def test_each_row_is_scored_by_the_model_that_has_not_seen_it(inline, base, trained_on):
    run = inline(**FOLDS)
    (member,), train, test = run.all_members(), pd.read_csv(base["train"]), pd.read_csv(base["test"])
    assert (run.members(), member.info.kind, member.logits("dev").ids) == ([], "folds", train["id"].tolist())
    held_out = [sorted(set(range(160)) - rows) for rows in trained_on]
    assert sorted(row for rows in held_out for row in rows) == list(range(160))
    models = [run.folder / "fold-members" / "bert-seed1" / "model" / f"fold-{fold}" for fold in (1, 2, 3)]
    for model, rows in zip(models, held_out, strict=True):
        np.testing.assert_allclose(
            member.logits("dev").values[rows], plain_logits(model, train["text"][rows]), atol=1e-4
        )
    mean = np.mean([plain_logits(model, test["text"]) for model in models], axis=0)
    np.testing.assert_allclose(member.logits("test").values, mean, atol=1e-4)


def test_folds_resume_from_their_checkpoints(inline, tmp_path):
    whole = inline(**FOLDS, out=tmp_path / "whole").all_members()[0]

    def interrupt(job, report):
        if report.step > 12:
            raise KeyboardInterrupt

    inline.hook = interrupt
    with pytest.raises(KeyboardInterrupt):
        inline(**FOLDS, checkpoint_every=1e-9)
    steps = []
    inline.hook = lambda job, report: steps.append(report.step)
    resumed = inline(**FOLDS).all_members()[0]
    assert steps[0] > 8
    assert np.array_equal(resumed.logits("dev").values, whole.logits("dev").values)
    with pytest.raises(InputError, match="folds was 3, and is now 4"):
        inline(**FOLDS | {"folds": 4})


@pytest.mark.parametrize(
    ("options", "other"), [({}, "the dev split"), ({"dev": None, "dev_share": 0.2}, "--dev-share")]
)
def test_folds_and_a_dev_split_are_refused_together(inline, options, other):
    with pytest.raises(InputError, match=f"--folds 3 takes the place of {other}"):
        inline(folds=3, **options)


@pytest.mark.parametrize(("options", "rows"), [(ONE, 220), (FOLDS, 160)])
def test_a_refit_learns_from_all_rows_and_answers_test_alone(inline, base, trained_on, options, rows):
    run = inline(**options)
    (first,) = run.all_members()
    quick_fit(run)
    (refit,) = inline(**options, refit=True).all_members()
    assert ([job.name for job in inline.jobs], trained_on[-1]) == (["bert-seed1-refit"], set(range(rows)))
    assert run.ensemble_is_stale()
    assert np.array_equal(refit.logits("dev").values, first.logits("dev").values)
    on_test = plain_logits(run.folder / "refitted-members" / "bert-seed1" / "model", pd.read_csv(base["test"])["text"])
    np.testing.assert_allclose(refit.logits("test").values, on_test, atol=1e-4)
    assert not np.allclose(first.logits("test").values, on_test, atol=1e-2)
    quick_fit(run)
    assert "Refitted on train and dev together: bert-seed1." in report(run).read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [FOLDS, ONE | {"refit": True}])
def test_every_kind_predicts_from_an_export_as_it_did_on_test(inline, base, tmp_path, options):
    run = inline(**options, quick_members=True)
    fitted, _ = quick_fit(run, method="mean")
    assert [member.kind for member in fitted.needed][1:] == ["n-grams", "probe"]
    exported = export(fitted, tmp_path / "export")
    stored = pd.read_csv(fitted.folder / "test_predictions.csv")
    assert "The floor to beat" in report(run).read_text(encoding="utf-8")
    run.folder.rename(tmp_path / "gone")
    pd.testing.assert_frame_equal(Predictor.load(exported).predict(base["test"])[stored.columns], stored, atol=1e-4)
    suffixes = {path.suffix for path in exported.folder.rglob("*") if path.is_file()}
    assert suffixes == {".json", ".md", ".npy", ".safetensors"}
    assert not (exported.folder / "members").exists()


def test_named_settings_get_no_quick_members_unless_asked(inline):
    assert [member.info.name for member in inline(**ONE).all_members()] == ["bert-seed1"]
    run = inline(**ONE, quick_members=True)
    assert [member.info.name for member in run.all_members()] == ["bert-seed1", "n-grams", "bert-probe"]
    assert ([job.name for job in inline.jobs], len(run.members())) == (["n-grams", "bert-probe"], 1)


@pytest.mark.parametrize("options", [FOLDS, ONE | {"dev": None}])
def test_a_quick_members_dev_logits_are_of_rows_that_it_had_not_seen(inline, tmp_path, options):
    """The labels are random, so only a leak could make them predictable."""
    rows = pd.read_csv(write_reviews(tmp_path / "noise.csv", 600))
    rows.assign(label=rows["label"].sample(frac=1, random_state=0).to_numpy()).to_csv(
        tmp_path / "noise.csv", index=False
    )
    run = inline({"probes": []}, **options, train=tmp_path / "noise.csv", backbones=None, quick_members=True)
    (member,) = run.all_members()
    assert member.info.learnt_from_dev and member.info.dev_score < 0.6


def test_a_winner_under_the_floor_or_still_improving_is_pointed_out(inline):
    run = inline(learning_rates=[1e-5], epochs=1, quick_members=True)
    assert any("bert-seed1, is under the floor" in line for line in inline.said)
    assert [each.name for each in quick_fit(run)[0].left_out] == ["bert-seed1"]
    assert "is under the floor" in report(run).read_text(encoding="utf-8")
    inline(out=run.folder.with_name("short"), learning_rates=[3e-3], evaluations=2, epochs=4)
    assert any("bert-seed1 was probably still improving" in line for line in inline.said)


def test_a_run_from_before_the_data_checks_stays_without_their_key(inline):
    run = inline(learning_rates=[1e-2], epochs=1)
    del run.record["data_checks"]
    (run.folder / "run.json").write_text(json.dumps(run.record))
    assert "data_checks" not in inline(learning_rates=[1e-2], epochs=1).record


def test_hard_sampling_keeps_the_lookalikes_in_each_fold_and_in_the_refit(inline, tmp_path, trained_on):
    rows = pd.read_csv(write_reviews(tmp_path / "rare.csv", 160, classes=("positive", *["negative"] * 7)))
    lookalikes = {1, 42, 83}
    rows.loc[list(lookalikes), "text"] = rows["text"].str.replace(r"\w+ bad", "good good", regex=True)
    rows.to_csv(tmp_path / "rare.csv", index=False)
    inline(**FOLDS, train=tmp_path / "rare.csv", sampling=["hard"], refit=True, epochs=1)
    *folds, refit = trained_on
    assert len(refit) == 40 and lookalikes <= refit
    assert [sum(row in each for each in folds) for row in lookalikes] == [2, 2, 2]
