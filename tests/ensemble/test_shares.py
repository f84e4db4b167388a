"""Each member's share of the answer, and where the result stands in what a user reads."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from ensemble.display.headline import headline
from ensemble.display.summary import summary
from ensemble.export import export
from ensemble.fit import main
from ensemble.kinds import objective_of
from ensemble.members.external_files import ExternalFiles
from ensemble.members.gathering import gather
from ensemble.members.shares import shares_of
from ensemble.methods.combiners import COMBINERS
from ensemble.methods.sample import Sample
from ensemble.record import Ensemble
from tests.ensemble.pools import QUIZ, REVIEWS, TOPICS, quick_fit, simulate, simulated_run, store_run
from tests.searches import ROOT
from tune_almen.store.run import Run

RELEASED = ROOT / "tests" / "fixtures" / "release-6f92c68"
RUNS = ["reviews", "quiz", "multi-label", "regression", "tagging"]


def noisy_sample(name):
    """Three members for a stored run's task: its best one, with more and more noise."""
    pool = gather([Run.open(RELEASED / name)], ExternalFiles(), None, None, lambda _: None)
    first, random = pool.dev.values[0], np.random.default_rng(0)
    noise = first[np.isfinite(first)].std() * random.normal(size=(3, *first.shape))
    logits = first + np.array([0.1, 0.2, 0.3])[:, None, None] * noise
    return Sample(logits, pool.dev.labels, objective_of(pool.task))


@pytest.mark.parametrize("name", RUNS)
def test_the_same_answers_from_rescaled_logits_give_the_same_shares(name):
    sample, weights, scales = noisy_sample(name), np.array([0.5, 0.3, 0.2]), np.array([1, 0.01, 20])
    stack = COMBINERS["stack"]
    shares = stack.shares(sample.objective, sample.logits, weights)
    rescaled = sample.logits * scales[:, None, None]
    assert stack.shares(sample.objective, rescaled, weights / scales) == pytest.approx(shares)
    assert shares == pytest.approx(weights, abs=0.15)
    for combiner in COMBINERS.values():
        own = combiner.shares(sample.objective, sample.logits, np.array([0.5, 0, 0.5]))
        assert own.sum() == pytest.approx(1) and own[1] == 0 and own[0] > 0


@pytest.mark.parametrize("task", [REVIEWS, TOPICS, QUIZ])
@pytest.mark.parametrize("method", ["stack", "best", "vote"])
def test_a_fit_to_rescaled_logits_has_the_same_shares(tmp_path, task, method):
    logits, labels = simulate((1.8, 1.6, 1.5), 400, len(task.labels), ragged=task.kind == "choice")
    fits = [
        quick_fit(store_run(tmp_path / name, task, values, labels), method=method, skip=["de", "greedy"])[0]
        for name, values in {"plain": logits, "small": logits * np.array([1, 1, 0.05])[:, None, None]}.items()
    ]
    assert fits[1].shares == pytest.approx(fits[0].shares, abs=1e-3)
    if method == "stack":
        assert fits[1].result.weights["m2"] > 2 * fits[0].result.weights["m2"] > 0


def test_shares_are_what_each_merge_takes_from_a_member():
    sure, unsure = np.array([[4.0, 0], [0, 4], [4, 0], [0, 1]]), np.array([[1.0, 0], [0, 1], [1, 0], [0, 2]])
    objective = objective_of(REVIEWS)

    def shares(method, *members):
        return COMBINERS[method].shares(objective, np.array(members), np.array([0.5, 0.5])).tolist()

    assert shares("mean", sure, sure / 3 + [[7], [0], [1], [2]]) == pytest.approx([0.75, 0.25])
    assert shares("most-confident", sure, unsure) == [0.75, 0.25]
    assert shares("vote", sure, unsure) == [0.5, 0.5]
    constant = np.tile([3.0, 0], (4, 1))
    assert shares("max", sure, constant) == pytest.approx([1, 0])
    assert shares("mean", constant, constant) == [0.5, 0.5]


@pytest.mark.parametrize("name", ["automatic", *RUNS])
def test_an_older_ensemble_gets_the_shares_that_a_fit_stores(tmp_path, name):
    old = Ensemble.open(RELEASED / name)
    assert old.shares is None
    new, _ = quick_fit(RELEASED / name, method=old.chosen, out=tmp_path, skip=["de", "greedy"])
    assert shares_of(old) == pytest.approx(new.shares, abs=1e-3)


def test_an_older_export_shows_shares_if_it_has_logits_and_otherwise_says_weight(tmp_path):
    run, exported, onnx = (Ensemble.open(RELEASED / f"automatic{end}") for end in ("", "-export", "-onnx"))
    assert shares_of(exported) == pytest.approx(shares_of(run))
    assert shares_of(onnx) is None
    assert " weight " in summary(onnx) and " share " not in summary(onnx)
    again = export(RELEASED / "automatic", tmp_path / "again")
    assert Ensemble.open(again).shares == shares_of(run)
    assert f"| {max(again.shares.values()):.1%} |" in (again.folder / "README.md").read_text()


def test_shares_are_not_made_up_from_a_lost_or_changed_member(tmp_path):
    run = simulated_run(tmp_path / "run")
    old = quick_fit(run, method="mean", out=tmp_path / "kept")[0].model_copy(update={"shares": None})
    assert shares_of(old) is not None
    member = run.member("m1")
    member.write_logits("dev", replace(member.logits("dev"), values=member.logits("dev").values * 2))
    assert shares_of(old) is None
    shutil.rmtree(run.folder)
    assert shares_of(old) is None


@pytest.mark.parametrize("test_labels", [True, False])
def test_fit_prints_the_result_first_and_the_methods_on_request(tmp_path, capsys, test_labels):
    run = simulated_run(tmp_path / "run", test_labels=test_labels)
    flags = [str(run.folder), "--folds", "2", "--repeats", "1", "--skip", "de"]
    assert main(flags) == 0
    printed, fitted = capsys.readouterr().out, Ensemble.open(run)
    score, chosen, _, title, _, first_member, *_ = printed.splitlines()
    low, high = fitted.result.test_interval or fitted.expected_interval
    assert [score, chosen] == headline(fitted)
    assert f"accuracy: {100 * (fitted.result.test or fitted.result.cv):.1f}" in score
    assert f"{100 * low:.1f} to {100 * high:.1f}" in score and chosen.startswith(f"Chosen: {fitted.chosen}")
    assert title.startswith("Members") and f"{max(fitted.shares.values()):.1%}" in first_member
    assert "Methods" not in printed
    assert main([*flags, "--details"]) == 0
    assert "Methods" in capsys.readouterr().out


def test_what_fit_returns_prints_and_displays_its_result_first(tmp_path):
    fitted, _ = quick_fit(simulated_run(tmp_path / "run"))
    assert str(fitted).splitlines()[:2] == headline(fitted)
    html = fitted._repr_html_()
    assert html.index(headline(fitted)[0]) < html.index("<table>")
    assert json.loads(fitted.model_dump_json()) == Ensemble.open(fitted).model_dump(mode="json")
