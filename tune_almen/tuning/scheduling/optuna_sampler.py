"""Drawing a group's next setting with Optuna.

The study is rebuilt from the trials' records for each draw, and seeded by their number, so a resumed search draws what
an undisturbed one would have.
"""

import warnings
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from search_spaces.schema import GRID
from search_spaces.values import Range
from tune_almen.metrics import Metric
from tune_almen.store.trials import Trial, fitness
from tune_almen.tuning.planning.groups import Group
from tune_almen.tuning.planning.trial_data import TrialConfig

_RANDOM_TRIALS = 5
_GUIDED_ATTEMPTS = 3
_ATTEMPTS = 200
# A diverged trial counts as pruned with no score, which Optuna ranks last.
_STATES = {"completed": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "diverged": TrialState.PRUNED}


def _distribution(name: str, values: tuple[Any, ...] | Range) -> BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(values)
    if GRID[name].type is int:
        return IntDistribution(int(values.low), int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)


def _distributions(group: Group) -> dict[str, BaseDistribution]:
    return {name: _distribution(name, values) for name, values in group.grid.dimensions.items()}


def study_of(group: Group, trials: list[Trial], metric: Metric) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study, distributions = optuna.create_study(direction="maximize"), _distributions(group)
    for trial in trials:
        if trial.status not in _STATES:
            continue
        scored = [] if trial.status == "diverged" else trial.evaluations
        fitnesses = {each.number: fitness(each.score, each.loss, metric) for each in scored if each.number}
        try:
            frozen = optuna.trial.create_trial(
                state=_STATES[trial.status],
                value=max(fitnesses.values()) if trial.status == "completed" else None,
                params=trial.setting,
                distributions=distributions,
                intermediate_values=fitnesses,
            )
        except ValueError:  # An earlier command's setting that the present space does not hold.
            continue
        study.add_trial(frozen)
    return study


def draw(group: Group, trials: list[Trial], metric: Metric) -> TrialConfig | None:
    """A setting that none of `trials` has, or None if the space holds no more."""
    grid, study = group.grid, study_of(group, trials, metric)
    tried = {grid.identity(trial.setting) for trial in trials}
    seeds = np.random.default_rng([group.seed, len(trials)]).integers(2**31, size=_ATTEMPTS).tolist()
    for attempt, seed in enumerate(seeds):
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            guided = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
            study.sampler = guided if attempt < _GUIDED_ATTEMPTS else optuna.samplers.RandomSampler(seed)
            asked = study.ask(_distributions(group))
        study.tell(asked, state=TrialState.FAIL)
        setting = {name: asked.params[name] for name in grid.dimensions}
        if grid.identity(setting) not in tried:
            return {**setting, "max_length": max(grid.merged_max_lengths(setting), default=setting["max_length"])}
    return next((point for point in grid.points if grid.identity(point) not in tried), None)
