from dataclasses import replace

import numpy as np
import pytest

from almen_runtime.answers.calibrations import Calibration
from ensemble.evaluation.bootstrap import resampled_scores
from ensemble.evaluation.selection import Settings, choose, cross_validate, stratified_folds, validate_methods
from ensemble.methods.calibration import Objective
from ensemble.methods.combiners import BEST, COMBINERS
from tests.ensemble.pools import sample_of, simulate
from tune_almen.metrics import METRICS

QUICK = Settings(tuple(each for name, each in COMBINERS.items() if name != "de"), folds=3, repeats=1)


def chosen_for(logits, labels):
    dev = sample_of(logits, labels)
    return choose(dev, validate_methods(dev, QUICK), 0)


def test_folds_keep_the_classes_shares_and_hold_out_each_row_once():
    labels = np.repeat([0, 1, 2], [80, 15, 5])
    folds = list(stratified_folds(labels, 5, np.random.default_rng(0)))
    assert sorted(np.concatenate([unseen for _, unseen in folds])) == list(range(100))
    for seen, unseen in folds:
        assert np.bincount(labels[unseen]).tolist() == [16, 3, 1] and not set(seen) & set(unseen)


def test_a_rows_own_label_has_no_say_in_its_held_out_answer():
    dev = sample_of(*simulate([1.5, 1.4], 60), "f1")
    fitted_to = []

    def fit_rules(sample):
        fitted_to.append((set(sample.logits[0, :, 0]), COMBINERS["stack"].fit(sample)))
        return [fitted_to[-1][1]]

    (validated,) = cross_validate(dev, fit_rules, QUICK)
    for row in range(60):
        (rule,) = [rule for seen, rule in fitted_to if dev.logits[0, row, 0] not in seen]
        expected = rule.answers(dev.logits[:, [row]]).log_probabilities[0]
        assert validated.held_out[0].log_probabilities[row] == pytest.approx(expected)


def test_cross_validation_sees_through_a_fit_to_noise():
    random = np.random.default_rng(0)
    dev = sample_of(random.normal(size=(10, 100, 2)), random.integers(2, size=100))
    de = validate_methods(dev, Settings((COMBINERS["de"],), repeats=1))["de"]
    assert dev.objective.score(de.rule.answers(dev.logits), dev.labels) > de.score + 0.1


def test_equal_members_get_the_plain_mean_though_another_method_leads():
    logits, labels = simulate([1.5] * 4, 600, seed=1)
    choice = chosen_for(logits / logits.std(axis=(1, 2), keepdims=True), labels)
    assert choice.method == "mean" and choice.leader != "mean"


def test_weak_members_rule_out_the_unweighted_methods():
    choice = chosen_for(*simulate([2.0, 1.9, 0.3, 0.3, 0.3], 1000))
    assert choice.method == "stack" and "mean" not in choice.near_ties


@pytest.mark.parametrize(("loss_gain", "expected"), [(0.003, "best"), (0.03, "stack")])
def test_models_that_score_below_the_best_one_must_clearly_lower_its_log_loss(loss_gain, expected):
    dev = sample_of(*simulate([1.6, 1.5], 400))
    methods = validate_methods(dev, Settings((COMBINERS["stack"], BEST), repeats=1))
    losses = methods["best"].row_losses - loss_gain + np.resize([0.04, -0.04], 400)  # A standard error of 0.002.
    methods["stack"] = replace(methods["stack"], score=methods["best"].score - 0.001, row_losses=losses)
    assert choose(dev, methods, 0).method == expected


@pytest.mark.parametrize("skills", [[1.5], [2.5, 0.1]])
def test_a_member_that_stands_alone_is_called_best(skills):
    assert chosen_for(*simulate(skills, 1000)).method == BEST.name


@pytest.mark.parametrize("metric", METRICS)
def test_resampled_scores_are_the_metric_on_the_rows_drawn(metric):
    logits, labels = simulate([1.0, 2.0], 50)
    objective, random = Objective(METRICS[metric], 1), np.random.default_rng(7)
    draws = resampled_scores([Calibration().answers(each) for each in logits], labels, objective, 5, 7)
    expected = [
        objective.metric.scores(logits[:, at], labels[at]) for at in (random.integers(50, size=50) for _ in range(5))
    ]
    np.testing.assert_allclose(draws, np.transpose(expected))
