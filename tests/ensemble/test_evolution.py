import numpy as np
import pytest

from almen_runtime.answers.merges import sum_logits
from ensemble.methods.combiners import COMBINERS
from ensemble.methods.evolution import population_errors
from tests.ensemble.pools import sample_of, simulate


@pytest.mark.parametrize(
    ("metric", "classes", "ragged"),
    [("accuracy", 2, False), ("f1", 2, False), ("macro-f1", 5, False), ("accuracy", 3, True), ("log-loss", 3, True)],
)
def test_the_fast_objective_equals_the_plain_one(metric, classes, ragged):
    sample = sample_of(*simulate([1.5, 1.0, 0.5], 203, classes, ragged=ragged), metric)
    population = np.random.default_rng(0).random((30, 3))
    plain = np.array([sample.objective.metric.score(sum_logits(sample.logits, w), sample.labels) for w in population])
    np.testing.assert_allclose(population_errors(sample)(population), plain if metric == "log-loss" else 1 - plain)


@pytest.mark.parametrize("metric", ["accuracy", "f1", "log-loss"])
@pytest.mark.parametrize("seed", range(4))
def test_de_is_never_worse_on_dev_than_best_or_mean(metric, seed):
    sample = sample_of(*simulate([2.2, 1.5, 1.4], 90, seed=seed, shares=[0.75, 0.25]), metric)
    de, best, mean = (
        sample.objective.fitness(COMBINERS[name].fit(sample).answers(sample.logits), sample.labels)[0]
        for name in ("de", "best", "mean")
    )
    assert de >= max(best, mean) - 1e-12


def test_de_finds_the_optimum_of_an_exhaustive_search():
    sample = sample_of(*simulate([1.6, 1.2], 300))
    shares = np.linspace(0, 1, 2001)
    optimum = 1 - population_errors(sample)(np.column_stack([shares, 1 - shares])).min()
    predictions = COMBINERS["de"].fit(sample).answers(sample.logits).predictions
    assert (predictions == sample.labels).mean() == pytest.approx(optimum)
