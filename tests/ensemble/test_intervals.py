import numpy as np
import pytest

from almen_runtime.answers.calibrations import Calibration, Line
from ensemble.evaluation.bootstrap import resampled_scores
from ensemble.evaluation.groups import error_of_mean
from ensemble.evaluation.intervals import Intervals
from ensemble.methods.calibration import Objective
from ensemble.methods.numbers import NumberObjective
from tests.ensemble.pools import simulate
from tune_almen.kinds.regression import METRICS as NUMBER_METRICS
from tune_almen.metrics import METRICS

ACCURACY = Objective(METRICS["accuracy"])


def interval_of(answers, labels, objective, groups=None, draws=200):
    scores = resampled_scores([answers], labels, objective, draws, 0, groups)[0]
    return Intervals.of(objective, labels, groups).of_score(objective.score(answers, labels), scores)


def answered(is_right):
    labels = np.arange(len(is_right)) % 2
    return Calibration().answers(np.eye(2)[np.where(is_right, labels, 1 - labels)]), labels


def test_the_interval_of_an_accuracy_is_the_binomial_one():
    found = interval_of(*answered(np.arange(1000) < 900), ACCURACY, draws=1000)
    assert found == pytest.approx((0.9 - 0.0186, 0.9 + 0.0186), abs=0.003)


@pytest.mark.parametrize(("accuracy", "rows", "new_rows"), [(0.8, 200, 200), (0.98, 60, 500), (0.7, 500, None)])
def test_the_expected_interval_holds_the_score_on_new_rows_95_times_in_100(accuracy, rows, new_rows):
    random, held, intervals = np.random.default_rng(0), 0, Intervals.of(ACCURACY, np.zeros(rows, int))
    for _ in range(1000):
        score = random.binomial(rows, accuracy) / rows
        draws = random.binomial(rows, score, 200) / rows
        low, high = intervals.of_new_score(score, draws, rows / new_rows if new_rows else 0)
        held += low <= (random.binomial(new_rows, accuracy) / new_rows if new_rows else accuracy) <= high
    assert 930 <= held <= 985


@pytest.mark.parametrize("metric", METRICS)
def test_copies_of_a_row_in_one_group_add_no_certainty(metric):
    (logits,), labels = simulate([1.0], 40)
    objective, copies = Objective(METRICS[metric], 1), np.repeat(np.arange(40), 5)
    once = resampled_scores([Calibration().answers(logits)], labels, objective, 5, 0)
    grouped = resampled_scores([Calibration().answers(logits[copies])], labels[copies], objective, 5, 0, 7 * copies)
    np.testing.assert_allclose(grouped, once)
    assert error_of_mean(logits[copies, 0], copies) == pytest.approx(logits[:, 0].std() / 40**0.5)


@pytest.mark.parametrize("sizes", [[20] * 5, [6] * 30, [60, 30, *[2] * 20]])
def test_an_interval_holds_with_few_groups_and_uneven_ones(sizes):
    random, groups, held = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes), 0
    for _ in range(150):
        is_right = random.random(len(groups)) < random.beta(3, 1, len(sizes))[groups]
        low, high = interval_of(*answered(is_right), ACCURACY, groups, draws=50)
        held += low <= 0.75 <= high
    assert held >= 138


def test_a_faultless_score_is_as_sure_as_its_rows_groups_or_rare_class_allow():
    labels = (np.arange(400) < 10).astype(int)
    answers = Calibration().answers(np.eye(2)[labels])
    assert interval_of(answers, labels, ACCURACY) == pytest.approx((400 / 403.84, 1), abs=1e-4)
    assert interval_of(answers, labels, ACCURACY, np.arange(400) // 20) == pytest.approx((20 / 23.84, 1), abs=1e-4)
    assert interval_of(answers, labels, Objective(METRICS["f1"], 1)) == pytest.approx((10 / 13.84, 1), abs=1e-4)


@pytest.mark.parametrize("metric", NUMBER_METRICS)
@pytest.mark.parametrize("groups", [None, np.zeros(30, int), np.arange(30) // 10])
@pytest.mark.parametrize("slope", [1, -1])
def test_an_interval_of_numbers_has_a_width_and_holds_only_possible_scores(metric, groups, slope):
    labels, objective = np.linspace(0, 3, 30), NumberObjective(NUMBER_METRICS[metric])
    answers = Line(details=(0, 0)).answers(slope * labels[:, None])
    low, high = interval_of(answers, labels, objective, groups, draws=50)
    assert low - 1e-9 <= objective.score(answers, labels) <= high + 1e-9 and high - low > 0.05
    assert (low >= -1 and high <= 1) if objective.metric.higher_is_better else low >= 0


def test_candidates_that_agree_on_every_row_may_still_differ_on_new_ones():
    found = Intervals.of(ACCURACY, np.zeros(100, int)).of_difference(0.0, np.zeros(200))
    assert found == pytest.approx((-0.037, 0.037), abs=1e-3)
