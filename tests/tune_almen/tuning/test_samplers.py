"""Optuna samplers of the user's own, and the trials as a DataFrame."""

import warnings

import pandas as pd
import pytest
from optuna import samplers
from optuna.trial import TrialState

from almen_runtime.errors import InputError

SHORT = {"epochs": None, "steps": 4, "evaluations": 2}
RANGE = SHORT | {"learning_rates": {"low": 1e-4, "high": 1e-1, "log": True}}


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


def rates(run):
    return [trial.setting["learning_rate"] for trial in run.trials()]


def test_the_sampler_draws_every_setting_and_hears_every_outcome_also_after_a_resume(inline):
    class Halving(samplers.RandomSampler):
        def sample_independent(self, study, trial, name, distribution):
            self.heard = [(each.state, each.intermediate_values) for each in study.trials[:-1]]
            return 0.1 / 2 ** len(self.heard)

    inline(**RANGE, trials=2, sampler=Halving())
    run = inline(**RANGE, trials=4, sampler=(sampler := Halving()))
    assert rates(run) == [0.1, 0.05, 0.025, 0.0125]
    for (state, values), trial in zip(sampler.heard, run.trials()[:3], strict=True):
        assert state == {"completed": TrialState.COMPLETE, "pruned": TrialState.PRUNED}[trial.status]
        assert values == pytest.approx({each.number: each.score for each in trial.evaluations})

    frame = run.trials_dataframe()
    assert frame["learning_rate"].tolist() == rates(run)
    stored = pd.read_csv(run.folder / "trials.csv")
    assert list(frame) == list(stored)
    assert frame["best_score"].tolist() == pytest.approx(stored["best_score"].tolist())


@pytest.mark.parametrize(
    "make",
    [samplers.QMCSampler, lambda: samplers.NSGAIISampler(population_size=2), lambda: samplers.RandomSampler(seed=0)],
    ids=["qmc", "nsga", "seeded"],
)
def test_samplers_with_a_state_repeat_no_setting_when_they_start_again(inline, make):
    inline(**RANGE, trials=2, sampler=make())
    assert len(set(rates(inline(**RANGE, trials=4, sampler=make())))) == 4


def test_a_sampler_that_runs_out_ends_each_group(inline):
    run = inline(**RANGE, seeds=[1, 2], sampler=samplers.GridSampler({"learning_rate": [1e-3, 1e-2]}))
    assert sorted(rates(run)) == [1e-3, 1e-3, 1e-2, 1e-2]
    assert run.finished


def test_what_is_no_sampler_or_callback_is_refused(inline):
    for options, message in [
        ({"sampler": "tpe"}, "Give an Optuna sampler"),
        ({"sampler": samplers.RandomSampler(), "searcher": "grid"}, "cannot be the grid"),
        ({"callbacks": [print]}, "Give instances of ray.tune.Callback"),
        ({"sampler": samplers.GridSampler({"other": [1]})}, "GridSampler cannot draw a setting for bert-seed1"),
    ]:
        with pytest.raises(InputError, match=message):
            inline(**options)
