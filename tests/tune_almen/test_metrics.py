import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from almen_runtime.errors import InputError
from tune_almen.metrics import METRICS, at_chance, metric_named, precision_recall_f1

LABELS = np.array([1, 1, 1, 0, 0, 0, 0, 0])
PROBABILITIES = np.array([0.9, 0.6, 0.2, 0.7, 0.6, 0.1, 0.3, 0.1])
LOGITS = np.log(np.column_stack([1 - PROBABILITIES, PROBABILITIES]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("accuracy", 5 / 8),
        ("f1", 4 / 7),
        ("macro-f1", (4 / 7 + 6 / 9) / 2),
        ("mcc", (2 * 3 - 2 * 1) / np.sqrt(4 * 3 * 5 * 4)),
        ("roc-auc", (5 + 3.5 + 2) / 15),
        ("log-loss", -np.log([0.9, 0.6, 0.2, 0.3, 0.4, 0.9, 0.7, 0.9]).mean()),
    ],
)
def test_values_worked_by_hand(name, expected):
    assert METRICS[name].score(LOGITS, LABELS, positive=1) == pytest.approx(expected)


def test_the_positive_class_can_be_the_first():
    assert METRICS["f1"].score(LOGITS, LABELS, positive=0) == pytest.approx(6 / 9)
    assert precision_recall_f1(LOGITS.argmax(axis=1), LABELS, 2, 0) == pytest.approx((3 / 4, 3 / 5, 6 / 9))


@given(st.integers(0, 10**6), st.integers(2, 5), st.sampled_from(sorted(METRICS)))
def test_a_stack_scores_as_its_candidates_do(seed, classes, name):
    random = np.random.default_rng(seed)
    logits, labels = random.normal(size=(3, 12, classes)), random.integers(classes, size=12)
    expected = [METRICS[name].score(each, labels) for each in logits]
    assert METRICS[name].scores(logits, labels) == pytest.approx(expected)


def test_a_constant_answer_and_an_absent_option_give_finite_scores():
    logits = np.tile([1.0, 0.0, -np.inf], (8, 1))
    scores = {name: metric.score(logits, LABELS) for name, metric in METRICS.items()}
    assert (scores["f1"], scores["mcc"], scores["roc-auc"]) == (0, 0, 0.5)
    assert np.isfinite(list(scores.values())).all()


def test_names():
    assert metric_named("Macro_F1").name == "macro-f1"
    with pytest.raises(InputError, match="accuracy, f1"):
        metric_named("bleu")


@pytest.mark.parametrize("absent", [False, True])
def test_chance_is_told_from_learning(absent):
    random = np.random.default_rng(1)
    labels, noise = random.integers(2, size=600), random.normal(size=(600, 3))
    noise[::2, 2] = -np.inf if absent else 0
    assert at_chance(noise, labels)
    assert not at_chance(noise + 0.7 * np.eye(3)[labels], labels)


def test_a_model_that_ranks_well_but_never_predicts_the_rare_class_is_learning():
    labels = (np.arange(500) % 10 == 0).astype(int)
    assert not at_chance(np.column_stack([np.full(500, 5.0), labels]), labels)
