import json

import pandas as pd
import pytest

from benchmarks import papers
from tests.searches import ROOT
from tune_almen.store.run import Run


@pytest.mark.parametrize("task", [folder.name for folder in papers.RESULTS.iterdir()])
def test_the_stored_logits_give_the_published_table_and_predictions(official_data, tmp_path, task):
    ensemble = papers.fit_again(task, tmp_path)
    assert papers.table(ensemble) in (ROOT / "docs" / "reference" / "results.md").read_text(encoding="utf-8")
    again, stored = (pd.read_csv(folder / "test_predictions.csv") for folder in (tmp_path, papers.RESULTS / task))
    pd.testing.assert_frame_equal(again, stored, atol=1e-3)


@pytest.mark.parametrize("task", [folder.parent.name for folder in papers.RESULTS.glob("*/left-out")])
def test_no_member_that_is_left_out_would_improve_both_dev_score_and_loss(official_data, task):
    without, *with_each = papers.dev_with_left_out(task).values()
    assert with_each
    assert not [each for each in with_each if each.cv > without.cv and each.cv_log_loss < without.cv_log_loss]


def test_a_refit_is_kept_in_place_of_its_member(tmp_path, monkeypatch):
    monkeypatch.setattr(papers, "RESULTS", tmp_path)
    run = Run.open(ROOT / "tests" / "fixtures" / "release-6f92c68" / "regression")
    papers.keep(run, "kept")

    (member,) = run.members()
    folder = tmp_path / run.task.name
    kept = pd.read_csv(folder / "kept.test.csv", index_col="id").to_numpy()
    assert kept == pytest.approx(run.refit_of(member).logits("test").values)
    assert kept != pytest.approx(member.logits("test").values)
    assert json.loads((folder / "kept.json").read_text())["learnt_from_dev"]
