"""Combining numbers and sets of labels, on simulated members."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import pearsonr, spearmanr

from ensemble.methods.label_sets import SetObjective
from tests.ensemble.pools import quick_fit
from tune_almen.kinds.multi_label import METRICS, average_precisions
from tune_almen.kinds.regression import METRICS as NUMBER_METRICS


def label_sets(rows, biases, seed=0):
    """True log-odds, and labels drawn from them."""
    random = np.random.default_rng(seed)
    log_odds = 2 * random.normal(size=(rows, len(biases))) + biases
    return log_odds, random.random(log_odds.shape) < expit(log_odds)


def outside_fit(tmp_path, labels, members, **flags):
    """The first half of the rows is dev."""
    half = len(labels) // 2
    gold = {
        f"{name}_labels": pd.DataFrame({"label": rows})
        for name, rows in (("dev", labels[:half]), ("test", labels[half:]))
    }
    files = {f"m{index}": (values[:half], values[half:]) for index, values in enumerate(members)}
    return quick_fit(members=files, out=tmp_path, **gold, **{"skip": [], **flags})[0]


def test_the_metrics_have_their_textbook_values():
    random = np.random.default_rng(0)
    values, labels = random.integers(9, size=50).astype(float), random.integers(5, size=50).astype(float)
    expected = [
        np.sqrt(np.mean((values - labels) ** 2)),
        np.abs(values - labels).mean(),
        pearsonr(values, labels)[0],
        spearmanr(values, labels)[0],
    ]
    assert [metric.score(values[:, None], labels) for metric in NUMBER_METRICS.values()] == pytest.approx(expected)
    logits = np.array([[3, 1, -1], [2, -1, -1], [2, 2, -1], [-1, -2, -1]], float)
    sets = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [1, 0, 0]], bool)
    assert average_precisions(logits, sets)[:2] == pytest.approx([(1 + 2 / 3 + 3 / 4) / 3, (1 + 2 / 3) / 2])
    assert [METRICS[name].score(logits, sets) for name in ("micro-f1", "macro-f1")] == pytest.approx(
        [0.6, (2 / 3 + 1 / 2) / 2]
    )


def test_a_common_label_gets_its_own_threshold_and_a_rare_one_nearly_the_shared():
    log_odds, labels = label_sets(4000, [-3] * 9)
    labels[np.flatnonzero(labels[:, 1])[2:], 1] = False
    log_odds[:, :2] += 2
    shared, (common, rare, *_) = (
        np.median(found := SetObjective(METRICS["macro-f1"]).calibrate(log_odds, labels).details),
        found,
    )
    assert common - shared > 1 and abs(rare - shared) < 0.6


@pytest.mark.parametrize("metric", METRICS)
def test_several_labels_gain_from_members_and_thresholds_and_cross_validation_is_honest(tmp_path, metric):
    log_odds, sets = label_sets(1600, np.linspace(-6, -2, 8))
    members = log_odds + 2 * np.random.default_rng(1).normal(size=(3, *log_odds.shape)) - 1.5
    fitted = outside_fit(
        tmp_path, [[f"l{label}" for label in np.flatnonzero(row)] for row in sets], members, metric=metric
    )
    assert fitted.task.kind == "multi-label" and len(fitted.methods) == 8
    assert all(
        fitted.methods[name].test > fitted.methods["best"].test + 0.03 for name in ("mean", "stack", "de", "greedy")
    )
    low, high = fitted.result.test_interval
    assert (
        low < fitted.result.test < high < low + 0.2
        and fitted.expected_interval[0] < fitted.result.test < fitted.expected_interval[1]
    )
    if metric != "map":
        assert fitted.result.cv < fitted.result.dev and fitted.result.test > fitted.result.untuned.test


@pytest.mark.parametrize(("metric", "unit"), [("rmse", 1e5), ("mae", 1e-4), ("spearman", 1)])
def test_numbers_are_weighed_by_their_errors_and_intervals_hold_in_any_unit(tmp_path, metric, unit):
    random = np.random.default_rng(0)
    truth = random.normal(5, 1, 2000)
    members = truth + np.array([[0.3], [0.3], [1.5]]) * random.normal(size=(3, 2000))
    fitted = outside_fit(tmp_path, unit * truth, unit * members, metric=metric)
    assert fitted.task.kind == "regression" and list(fitted.methods) == ["mean", "stack", "best", "greedy", "de"]
    assert all(fitted.methods[name].weights["m2"] < 0.1 for name in ("stack", "de", "greedy"))
    assert fitted.other_scores["rmse"] == pytest.approx(0.21 * unit, rel=0.1)
    written = pd.read_csv(tmp_path / "test_predictions.csv")
    held = pd.Series(unit * truth[1000:]).between(written["interval_low"], written["interval_high"]).mean()
    assert held == fitted.other_scores["coverage"] == pytest.approx(0.9, abs=0.03)
