"""The promise of `fit --min-precision`, on simulated members whose true precision is known."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_expit
from scipy.stats import binom

from almen_runtime.answers.abstention import AbstentionRule
from almen_runtime.answers.calibrations import Answers
from almen_runtime.answers.forms import FORMS
from almen_runtime.answers.novelty import Drift, NoveltyScale, word_vectors
from almen_runtime.errors import InputError
from almen_runtime.rows.split import Split
from ensemble.abstention.held_out import HeldOut
from ensemble.abstention.landmarks import Landmarks
from ensemble.abstention.rule import promise_of
from ensemble.display.abstention import promise_lines
from ensemble.evaluation.binomial import p_values, running_effective_counts
from ensemble.evaluation.groups import effective_count
from ensemble.fit import main
from ensemble.record import Ensemble
from tests.ensemble.pools import QUIZ, REVIEWS, TOPICS, quick_fit, simulate, simulated_run, store_run

FORM = FORMS["classification"]


def drawn(random, rows, *, copies=1, overconfidence=0.0, noise=0.0):
    """Answers, and the true chance that each is right. Copies share their answer and their label."""
    log_odds, predictions = random.normal(3, 2, rows), random.integers(2, size=rows)
    chances = expit(log_odds - overconfidence) * np.where(predictions, 1 - noise, 1)
    labels = np.where(random.random(rows) < chances, predictions, 1 - predictions)
    logs = log_expit(np.where(predictions[:, None] == np.arange(2), 1, -1) * log_odds[:, None])
    groups = np.repeat(np.arange(rows), copies)
    return HeldOut(REVIEWS, Answers(predictions, logs).lines(groups), labels[groups], groups), chances[groups]


def true_precision(rule, world, chances, among=True):
    return chances[~rule.abstains(FORM, REVIEWS, world.answers) & among].mean()


@pytest.mark.parametrize(
    ("rows", "options"),
    [(150, {}), (400, {"overconfidence": 1.0}), (200, {"copies": 5}), (1200, {"noise": 0.06})],
)
def test_the_promise_is_broken_no_more_often_than_it_says(rows, options):
    random = np.random.default_rng(0)
    world, chances = drawn(random, 10_000, **options | {"copies": 1})
    promises = [promise_of(drawn(random, rows, **options)[0], 0.9, None, 0, seed) for seed in range(200)]
    precisions = np.array([true_precision(each.rule, world, chances) for each in promises if each])
    assert len(precisions) > 150
    assert (precisions < 0.9).sum() <= binom.ppf(0.95, 200, 0.05)
    assert np.median(precisions) < 0.965  # It gives up no more answers than it must.


def test_the_p_values_are_exact_and_a_group_counts_once():
    assert p_values(np.array([0.97]), np.array([300.0]), 0.95) == pytest.approx(binom.cdf(9, 300, 0.05))
    groups = np.random.default_rng(0).integers(9, size=40)
    assert running_effective_counts(groups) == pytest.approx([effective_count(groups[: n + 1]) for n in range(40)])


def test_a_class_that_falls_short_gets_a_threshold_from_rows_that_are_not_tested():
    random = np.random.default_rng(0)
    (dev, _), (world, chances) = drawn(random, 4000, noise=0.05), drawn(random, 20_000, noise=0.05)
    promise = promise_of(dev, 0.92, None, 0, 0)
    assert promise.dev.rows + promise.rows_for_classes == 4000
    is_noisy, plain = world.answers.predictions == 1, replace(promise.rule, class_thresholds={})
    assert (
        true_precision(plain, world, chances, is_noisy) < 0.9 < true_precision(promise.rule, world, chances, is_noisy)
    )
    assert promise_of(drawn(random, 200)[0], 0.9, None, 0, 0).rows_for_classes == 0


def test_examples_make_room_by_their_novelty():
    random = np.random.default_rng(0)
    dev, outside = drawn(random, 380)[0], drawn(random, 300)[0].answers  # As sure as of its own rows.
    dev = replace(dev, answers=replace(dev.answers, novelty=random.normal(size=380)))
    outside = replace(outside, novelty=random.normal(2, 1, 300))
    plain, guarded = (promise_of(dev, 0.9, each, 0.2, 0) for each in (None, outside))
    assert guarded.rule.novelty_weight > plain.rule.novelty_weight
    assert guarded.allowances["examples"].precision >= 0.9
    assert guarded.allowances["examples"].answered < (~plain.rule.abstains(FORM, REVIEWS, outside)).mean()
    alike = promise_of(dev, 0.9, dev.answers, 0.2, 0)
    assert alike.allowances["examples"].precision < 0.9
    assert alike.dev.share == pytest.approx(plain.dev.share * 2 / 3, abs=0.02)


def test_a_row_is_answered_only_if_each_of_its_labels_or_entities_is_sure():
    rule, sets = AbstentionRule(2.0), replace(TOPICS, kind="multi-label")
    log_odds = np.array([[5, -1, -9], [5, 1, -9], [-9, -9, -9], [-1, -9, -9], [-9, 3, -9]], float)
    answers, form = Answers(log_odds > 0, log_odds), FORMS["multi-label"]
    assert rule.abstains(form, sets, answers).tolist() == [False, True, False, True, False]
    assert replace(rule, class_thresholds={"dog": 4}).abstains(form, sets, answers)[-1]

    tags = replace(TOPICS, kind="tagging", labels=("O", "B-pet", "I-pet"))
    rows = [
        [(0.01, 0.99, 0), (0.01, 0.01, 0.98), (0.6, 0.3, 0.1)],
        [(0.01, 0.99, 0), (0.3, 0.1, 0.6)],
        [(0.99, 0.01, 0)],
    ]
    with np.errstate(divide="ignore"):
        logs = np.log(np.concatenate(rows))
    assert rule.abstains(FORMS["tagging"], tags, Answers(logs.argmax(axis=1), logs)).tolist() == [False, True, False]


def test_landmarks_show_no_word_of_one_row_and_no_row_of_one_customer():
    texts = [(f"my card {'is lost' if row % 2 else 'came late'} name{row}",) for row in range(80)]
    vectors, strata = word_vectors(Split([""] * 80, texts, None, None)), np.zeros(80, int)
    points = Landmarks.of(vectors, np.arange(80), strata, 1, 100).points
    assert not points[:, np.count_nonzero(vectors, axis=0) < 3].any()
    assert points.any(axis=1).all()
    assert Landmarks.of(vectors, np.arange(80) % 4, strata, 1, 100) is None


def test_a_text_that_is_sent_many_times_weighs_as_one_in_a_landmark():
    vectors, strata = np.random.default_rng(0).random((10, 16)), (np.arange(10) == 0).astype(int)
    rows = np.append(np.arange(10), np.zeros(200, int))
    once, often = (
        Landmarks.of(vectors, np.arange(10), strata, 2, 1),
        Landmarks.of(vectors[rows], rows, strata[rows], 2, 1),
    )
    np.testing.assert_allclose(often.points, once.points, atol=1e-3)
    assert often.classes.tolist() == [[True], [False]]


def test_drift_needs_enough_far_rows_and_seldom_cries_wolf():
    scale, random = NoveltyScale(None, 0.5, 0.1, 1.6, 200, 0), np.random.default_rng(0)
    assert Drift.of(scale, 20, 20).has_drifted
    assert Drift.of(scale, 200, 1000).has_drifted
    assert not Drift.of(scale, 5, 5).has_drifted
    assert not Drift.of(scale, 8000, 100_000).has_drifted
    for rows in (20, 200, 20_000):
        true_shares = random.beta(10, 191, 1000)  # Beyond the 95th percentile of 200 dev rows.
        assert sum(Drift.of(scale, far, rows).has_drifted for far in random.binomial(rows, true_shares)) <= 3


@pytest.mark.parametrize("task", [TOPICS, QUIZ], ids=["classes", "options"])
def test_a_fit_stores_its_rule_and_says_what_it_will_answer(task, tmp_path, capsys):
    run = simulated_run(tmp_path / "run", task, rows=2000)
    words = "--min-precision 0.95 --out-of-scope-share 0 --skip de --repeats 1"  # Its test texts are unlike dev's.
    assert main([str(run.folder), *words.split()]) == 0
    promise, printed = Ensemble.open(run).abstention, capsys.readouterr().out
    assert f"should answer {promise.dev.share:.0%}, with a precision of at least 95%" in printed
    assert 0.3 < promise.test.share < 0.95
    assert promise.test.share == pytest.approx(promise.dev.share, abs=0.06)
    assert promise.test.precision >= 0.95
    written = pd.read_csv(run.ensemble_folder / "test_predictions.csv")
    assert written["prediction"].notna().mean() == pytest.approx(promise.test.share)
    assert (written["prediction"].isna() == written["abstained"]).all()
    ensemble, said = quick_fit(run)
    assert ensemble.abstention is None
    assert "fit again with --min-precision 0.95" in said


def test_no_test_label_has_a_say(tmp_path):
    logits, labels = simulate((2, 2), 1200, 3)
    runs = [store_run(tmp_path / str(has), TOPICS, logits, labels, test_labels=has) for has in (True, False)]
    one, other = (quick_fit(run, min_precision=0.9, out_of_scope_share=0)[0].abstention for run in runs)
    assert (one.rule, one.test.share, other.test.precision) == (other.rule, other.test.share, None)


def test_room_is_left_for_unknown_classes_unless_that_is_turned_off(tmp_path):
    run = simulated_run(tmp_path / "run", replace(TOPICS, labels=tuple("abcdefgh")), (4, 4), rows=800)
    roomy, tight = (quick_fit(run, min_precision=0.9, out_of_scope_share=each)[0].abstention for each in (None, 0))
    assert roomy.allowances["unknown classes"].precision >= 0.9
    assert (tight.allowances, tight.dev.share) == ({}, roomy.share_by_confidence)
    assert roomy.dev.share < tight.dev.share


def test_a_fit_says_when_it_leaves_no_room(tmp_path):
    def said(labels, share=None):
        run = simulated_run(tmp_path / f"{labels}-{share}", replace(TOPICS, labels=tuple(labels)), (4, 4))
        return " ".join(promise_lines(quick_fit(run, min_precision=0.8, out_of_scope_share=share)[0]))

    assert "leaves no room" in (few := said("abcd")) and "--out-of-scope FILE" in few
    assert "leaves no room" not in said("abcde") + said("abcd", 0)


def test_what_cannot_be_promised_is_refused_with_what_can_and_the_earlier_fit_stays(tmp_path):
    run = simulated_run(tmp_path / "run", rows=100)
    before = quick_fit(run)[0].model_dump(mode="json")
    with pytest.raises(InputError, match=r"dev is too small. It has 50 answers, and that takes 59") as refusal:
        quick_fit(run, min_precision=0.95)
    assert json.loads((run.ensemble_folder / "ensemble.json").read_text()) == before
    offered = float(str(refusal.value).partition("--min-precision ")[2].split()[0])
    assert quick_fit(run, min_precision=offered)[0].abstention.min_precision == offered
    with pytest.raises(InputError, match="not even the surest"):
        quick_fit(simulated_run(tmp_path / "weak", skills=(0.6, 0.6), rows=400), min_precision=0.97)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_precision": 95}, "such as 0.95"),
        ({"min_precision": float("nan")}, "such as 0.95"),
        ({"out_of_scope": ["a text"]}, "Add --min-precision"),
        ({"min_precision": 0.8, "out_of_scope_share": 1}, "from 0 to under 1"),
        ({"min_precision": 0.8, "out_of_scope": "nowhere.csv"}, "nowhere.csv does not exist"),
        ({"min_precision": 0.8, "out_of_scope": pd.DataFrame({"a": ["x"], "b": ["y"]})}, "like train's, with 'text'"),
    ],
)
def test_wrong_flags_are_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        quick_fit(simulated_run(tmp_path / "run"), **options)
