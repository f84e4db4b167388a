import numpy as np
import pytest

from almen_runtime.answers.merges import merged, sum_logits, sum_probabilities
from ensemble.evaluation.selection import Settings, validate_methods
from ensemble.methods.calibration import Objective
from ensemble.methods.combiners import COMBINERS
from ensemble.methods.dominance import undominated_classes
from ensemble.methods.evolution import population_errors
from ensemble.methods.many_classes import ManyClasses, with_shortcuts
from ensemble.methods.sample import Sample
from ensemble.methods.sampled_softmax import SampledClasses
from tests.ensemble.pools import sample_of, simulate
from tune_almen.metrics import METRICS


def plain(classes=77, rows=400):
    return simulate([3.2, 2.8, 2.4, 1.5], rows, classes)


def ragged():
    logits, labels = plain(60)
    options = np.random.default_rng(0).integers(2, 61, size=(len(labels), 1))
    logits[:, (np.arange(60) >= options) & (np.arange(60) != labels[:, None])] = -np.inf
    return logits, labels


def mixed():
    """One member gives only labels, one has a large scale, and one has heavy tails."""
    logits, labels = plain()
    logits[0] = np.log(np.where(np.arange(77) == logits[0].argmax(axis=1)[:, None], 0.9, 0.1 / 76))
    logits[1] *= 100
    logits[2] *= np.abs(logits[2])
    return logits, labels


every_pool = pytest.mark.parametrize("pool", [plain, ragged, mixed])


@pytest.mark.parametrize(
    ("pool", "metric", "max_members"),
    [(plain, "accuracy", None), (ragged, "accuracy", None), (mixed, "macro-f1", None), (plain, "mcc", 2)],
)
def test_cv_scores_and_weights_stay_close_to_the_exact_ones(pool, metric, max_members):
    dev, settings = sample_of(*pool(), metric), Settings(max_members=max_members, folds=2, repeats=1)
    exact, quick = validate_methods(dev, settings), validate_methods(with_shortcuts(dev), settings)
    assert list(quick) == list(COMBINERS)
    for name in COMBINERS:
        assert quick[name].score == pytest.approx(exact[name].score, abs=0.003), name
        assert quick[name].row_losses.mean() == pytest.approx(exact[name].row_losses.mean(), rel=0.003), name
        assert quick[name].rule.weights == pytest.approx(exact[name].rule.weights, abs=0.01), name
        temperature = exact[name].rule.calibration.temperature
        assert quick[name].rule.calibration.temperature == pytest.approx(temperature, rel=0.01), name


@pytest.mark.parametrize("name", ["stack", "max", "greedy"])
def test_a_little_over_ten_classes_need_no_sampled_classes_whatever_the_metric(name):
    dev = sample_of(*plain(12, 800), "log-loss")
    exact, quick = COMBINERS[name].fit(dev), COMBINERS[name].fit(with_shortcuts(dev))
    np.testing.assert_allclose(quick.weights, exact.weights, atol=1e-4)
    assert quick.calibration.temperature == pytest.approx(exact.calibration.temperature, rel=1e-4)


def test_few_classes_and_other_objectives_are_left_alone():
    class Own(Objective):
        pass

    for sample in (sample_of(*plain(10)), Sample(*plain(), Own(METRICS["accuracy"]))):
        assert with_shortcuts(sample) is sample
    assert isinstance(with_shortcuts(sample_of(*plain(11))), ManyClasses)


@every_pool
@pytest.mark.parametrize("merge", [sum_logits, sum_probabilities])
def test_no_weighting_answers_a_class_that_is_no_contender(pool, merge):
    logits, labels = pool()
    undominated = undominated_classes(logits)
    assert undominated.sum(axis=1).mean() < 7
    for weights in [*np.eye(4), *np.random.default_rng(0).dirichlet([0.5] * 4, 30)]:
        assert undominated[np.arange(len(labels)), merged(merge, logits, weights).argmax(axis=1)].all()


def test_a_class_that_is_no_members_first_can_contend():
    assert undominated_classes(np.array([[[9.0, 0, 6, 4, 0]], [[0, 9, 6, 4, 0]]])).tolist() == [[1, 1, 1, 0, 0]]


@every_pool
@pytest.mark.parametrize("members", [[0, 1, 2, 3], [1, 3], [0, 0]])
def test_contenders_give_the_scores_of_all_classes(pool, members):
    logits, labels = pool()
    sample = sample_of(logits[members], labels, "macro-f1")
    population = np.random.default_rng(0).random((20, len(members)))
    scores = [sample.objective.metric.score(sum_logits(sample.logits, weights), labels) for weights in population]
    np.testing.assert_allclose(1 - population_errors(with_shortcuts(sample))(population), scores)


@pytest.mark.parametrize("classes", [11, 24, 25, 26, 33, 1000])
def test_sampled_classes_start_with_the_label_and_count_every_class_once(classes):
    logits, labels = plain(classes, 20)
    sampled = SampledClasses.of(logits, labels)
    assert (sampled.classes[0] == labels).all() and (sampled.counts.sum(axis=0) == classes).all()
    assert {len(set(row)) for row in sampled.classes.T} == {min(classes, 24)}


@pytest.mark.parametrize("name", COMBINERS)
def test_a_fold_learns_nothing_from_the_other_rows(name):
    dev, rows = sample_of(*plain(40, 200)), np.arange(0, 200, 2)
    taken, alone = (COMBINERS[name].fit(s) for s in (with_shortcuts(dev).rows(rows), with_shortcuts(dev.rows(rows))))
    np.testing.assert_allclose(taken.weights, alone.weights)
    assert taken.calibration.temperature == pytest.approx(alone.calibration.temperature)


@pytest.mark.parametrize("scale", [0, 1e-9, 1e12])
@pytest.mark.parametrize("rows", [1, 30])
def test_degenerate_logits_give_probabilities(scale, rows):
    logits, labels = plain(30, rows)
    sample = with_shortcuts(sample_of(scale * logits.round(), labels))
    for combiner in COMBINERS.values():
        np.testing.assert_allclose(np.exp(combiner.fit(sample).answers(sample.logits).log_probabilities).sum(axis=1), 1)
