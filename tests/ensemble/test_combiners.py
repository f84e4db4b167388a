from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from almen_runtime.errors import InputError
from ensemble.methods.combiners import COMBINERS, combiner_named, shortlist
from tests.ensemble.pools import sample_of, simulate
from tune_almen.metrics import METRICS

SHAPES = [
    *((metric, 2, False) for metric in METRICS),
    *((metric, 4, False) for metric in ("macro-f1", "mcc", "roc-auc")),
    *((metric, 3, True) for metric in ("accuracy", "log-loss")),
]
every_combiner = pytest.mark.parametrize("combiner", COMBINERS.values(), ids=COMBINERS)


@every_combiner
@pytest.mark.parametrize(("metric", "classes", "ragged"), SHAPES)
def test_contract(combiner, metric, classes, ragged):
    logits, labels = simulate([2.0, 1.8, 1.6], 400, classes, ragged=ragged)
    seen, unseen = sample_of(logits[:, :100], labels[:100], metric), logits[:, 100:]
    before = logits.copy()
    rule = combiner.fit(seen, seed=3)
    answers = rule.answers(unseen)

    np.testing.assert_array_equal(logits, before)
    assert (rule.weights >= 0).all() and rule.weights.sum() == pytest.approx(1)
    np.testing.assert_array_equal(combiner.fit(seen, seed=3).weights, rule.weights)
    probabilities = np.exp(answers.log_probabilities)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(probabilities == 0, unseen[0] == -np.inf)
    assert np.isfinite(unseen[0, np.arange(300), answers.predictions]).all()
    assert (answers.predictions == labels[100:]).mean() > (unseen[2].argmax(axis=1) == labels[100:]).mean() - 0.04

    # An answer depends on its own row and on the members with weight alone, and not on a row's offset.
    changed = np.where(rule.weights[:, None, None] > 0, unseen + 5, np.nan)[:, ::-7]
    np.testing.assert_allclose(rule.answers(changed).log_probabilities, answers.log_probabilities[::-7], atol=1e-9)


@every_combiner
def test_one_member_keeps_its_answers(combiner):
    logits, labels = simulate([1.0], 60, 3, ragged=True)
    predictions = combiner.fit(sample_of(logits, labels)).answers(logits).predictions
    np.testing.assert_array_equal(predictions, logits[0].argmax(axis=1))


@every_combiner
def test_only_the_shortlist_gets_weight(combiner):
    weights = combiner.fit(sample_of(*simulate([2, 1.5, 1.5, 2], 80)), among=[1, 2]).weights
    assert weights[[0, 3]].tolist() == [0, 0]


@settings(max_examples=25)
@given(
    data=st.data(),
    shape=st.tuples(st.integers(1, 3), st.integers(1, 6), st.integers(2, 3)),
    metric=st.sampled_from(["accuracy", "mcc", "log-loss"]),
)
def test_any_finite_logits_give_probabilities(data, shape, metric):
    cells = st.sampled_from([0.0, 1.0, -1.0, 1e-9, 1e4, -1e12])
    logits = np.reshape(data.draw(st.lists(cells, min_size=prod(shape), max_size=prod(shape))), shape)
    labels = np.array(data.draw(st.lists(st.integers(0, shape[2] - 1), min_size=shape[1], max_size=shape[1])))
    for combiner in COMBINERS.values():
        answers = combiner.fit(sample_of(logits, labels, metric)).answers(logits)
        np.testing.assert_allclose(np.exp(answers.log_probabilities).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("mean", [1, 1, 0]), ("max", [0, 1, 0]), ("most-confident", [1, 1, 1]), ("vote", [0, 0, 0])],
)
def test_the_unweighted_methods_differ_as_defined(name, expected):
    of_class_one = np.array([[0.1, 0.45, 0.1], [0.1, 0.45, 0.1], [0.9999, 0.9, 0.95]])
    logits = np.log(np.stack([1 - of_class_one, of_class_one], axis=-1))
    rule = COMBINERS[name].fit(sample_of(logits, np.array([0, 1, 0])))
    assert rule.answers(logits).predictions.tolist() == expected


def test_a_tied_vote_goes_to_the_surer_side():
    logits = np.array([[[1.0, 0], [3, 0]], [[0, 2], [0, 2]]])
    rule = COMBINERS["vote"].fit(sample_of(logits, np.array([1, 0])))
    assert rule.answers(logits).predictions.tolist() == [1, 0]


def test_greedy_picks_with_replacement_and_passes_over_noise():
    weights = COMBINERS["greedy"].fit(sample_of(*simulate([2.0, 1.7, -2.0], 2000))).weights
    assert weights[0] > weights[1] > 0 and weights[2] == 0


def test_stack_trusts_skill_whatever_the_scale():
    logits, labels = simulate([1.8, 1.2, 0.0], 3000)
    scales = np.array([0.01, 100, 1])
    plain = COMBINERS["stack"].fit(sample_of(logits, labels))
    scaled = COMBINERS["stack"].fit(sample_of(logits * scales[:, None, None], labels))
    assert plain.weights[0] > 0.6 and plain.weights[2] == 0
    np.testing.assert_allclose(scaled.weights * scales / (scaled.weights @ scales), plain.weights, atol=1e-3)


def test_stack_is_not_pulled_towards_a_member_that_only_adds_noise():
    logits, labels = simulate([1.8], 1000)
    blurred = logits[0] + np.random.default_rng(1).normal(scale=2 * logits.std(), size=(2, 1000, 2))
    assert COMBINERS["stack"].fit(sample_of(np.stack([logits[0], *blurred]), labels)).weights[0] > 0.95


def test_greedy_with_a_threshold_is_no_worse_than_the_best_member():
    logits, labels = simulate([2.5, 0.8, 0.8], 600, shares=[0.88, 0.12])
    logits[0, :, 1] += 6
    sample = sample_of(logits, labels, "f1")
    greedy, best = (
        sample.objective.score(COMBINERS[n].fit(sample).answers(logits), labels) for n in ("greedy", "best")
    )
    assert greedy >= best


def test_stack_shares_weight_between_twins():
    logits, labels = simulate([1.5], 200)
    assert COMBINERS["stack"].fit(sample_of(logits[[0, 0]], labels)).weights == pytest.approx([0.5, 0.5], abs=1e-3)


def test_the_shortlist_prefers_a_new_voice_to_a_copy_of_the_best():
    logits, labels = simulate([1.9, 1.6, 0.3], 2000)
    assert shortlist(sample_of(logits[[0, 0, 2, 1]], labels), 2) == [0, 3]


def test_an_unknown_method_lists_the_known():
    assert combiner_named("Most_Confident").name == "most-confident"
    with pytest.raises(InputError, match=r"no method 'avg'.*mean"):
        combiner_named("avg")
