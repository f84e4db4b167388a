import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from almen_runtime.answers.calibrations import Calibration
from ensemble.methods.calibration import Objective, fit_calibration
from ensemble.methods.log_loss import LogLoss, centred
from ensemble.methods.tags import TagObjective
from tests.ensemble.pools import simulate
from tune_almen.kinds import KINDS
from tune_almen.metrics import METRICS


def distorted(rows, scale, offset):
    """Logits whose true log odds are `margin / scale - offset`."""
    random = np.random.default_rng(0)
    log_odds = random.normal(-3, 2.5, rows)
    labels = (random.random(rows) < expit(log_odds)).astype(int)
    return np.column_stack([np.zeros(rows), scale * (log_odds + offset)]), labels, log_odds


@pytest.mark.parametrize("scale", [0.001, 3, 500])
def test_calibration_recovers_the_true_probabilities(scale):
    logits, labels, log_odds = distorted(20_000, scale, 2)
    calibration = fit_calibration(logits, labels, Objective(METRICS["log-loss"], 1))
    assert (calibration.temperature, calibration.bias) == pytest.approx((scale, -2), rel=0.05)
    np.testing.assert_allclose(np.exp(calibration.answers(logits).log_probabilities[:, 1]), expit(log_odds), atol=0.02)


@pytest.mark.parametrize("positive", [0, 1])
def test_the_threshold_mends_a_model_trained_on_balanced_samples(positive):
    logits, labels, _ = distorted(8000, 1, 3)
    if positive == 0:
        logits, labels = logits[:, ::-1], 1 - labels
    objective = Objective(METRICS["f1"], positive)
    calibration = fit_calibration(logits[:4000], labels[:4000], objective)
    answers = calibration.answers(logits[4000:])
    tuned = objective.score(answers, labels[4000:])
    assert tuned > objective.score(Calibration().answers(logits[4000:]), labels[4000:]) + 0.1
    # For calibrated probabilities, the best threshold is half of the best F1.
    assert calibration.threshold == pytest.approx(tuned / 2, abs=0.06)
    above = np.exp(answers.log_probabilities[:, positive]) > calibration.threshold
    np.testing.assert_array_equal(answers.predictions == positive, above)


def test_accuracy_keeps_the_largest_logit_even_of_a_member_that_is_always_wrong():
    logits, labels = simulate([-3], 100)
    calibration = fit_calibration(logits[0], labels, Objective(METRICS["accuracy"], 1))
    assert calibration.threshold is None and calibration.temperature > 0
    np.testing.assert_array_equal(calibration.answers(logits[0]).predictions, logits[0].argmax(axis=1))


def test_a_faultless_member_is_not_made_certain():
    labels = np.arange(20) % 2
    logits = np.eye(2)[labels]
    answers = fit_calibration(logits, labels, Objective(METRICS["f1"], 1)).answers(logits)
    assert answers.predictions.tolist() == labels.tolist()
    assert np.exp(answers.log_probabilities).max() == pytest.approx(21 / 22, abs=1e-3)


def test_newton_agrees_with_a_general_optimiser():
    logits, labels = simulate([1.8, 1.4, -0.5], 300, 3, ragged=True)
    loss, features, penalty = LogLoss.of(logits[0], labels), centred(logits), 3 * np.eye(3)
    found = loss.minimise(features, np.full(3, 5.0), np.zeros(3), penalty)
    peer = minimize(lambda w: loss.at(features, w)[0] + w @ penalty @ w / 2, np.ones(3), bounds=[(0, None)] * 3)
    assert found == pytest.approx(peer.x, abs=1e-3) and found[2] == 0


@pytest.mark.parametrize("metric", ["f1", "macro-f1", "mcc"])
@pytest.mark.parametrize("offset", [1, 4])
def test_on_few_rows_a_shrunk_threshold_does_better_on_new_ones(metric, offset):
    """With the smaller offset the model's own answer is about right, and with the larger it is far off."""
    logits, labels, _ = distorted(8000, 1, offset)

    def mean_score(objective):
        devs = np.arange(4000).reshape(40, -1)
        fitted = (fit_calibration(logits[dev], labels[dev], objective) for dev in devs)
        return np.mean([objective.score(each.answers(logits[4000:]), labels[4000:]) for each in fitted])

    assert mean_score(Objective(METRICS[metric], 1)) > mean_score(Objective(METRICS[metric], 1, shrinks=False)) + 0.003


def test_a_taggers_cutoff_follows_many_entities_further_than_few():
    """Each row is one word. The tagger ranks entities first, but needs a cutoff to call them so."""
    objective, logits = TagObjective(KINDS["tagging"].metrics["entity-f1"]), [[0, -1, -np.inf], [0, -4, -np.inf]]
    samples = [(np.tile(logits, (count, 1)), np.tile([1, 0], count)) for count in (3, 300)]
    few, many = (objective.calibrate(*sample) for sample in samples)
    assert 0 <= few.cutoff < many.cutoff / 2
    assert objective.score(many.answers(samples[1][0]), samples[1][1]) == 1
