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


def distributions_of(group: Group) -> dict[str, BaseDistribution]:
    return {name: _distribution(name, values) for name, values in group.grid.dimensions.items()}


def frozen_trial(group: Group, trial: Trial, metric: Metric) -> optuna.trial.FrozenTrial | None:
    """A trial as Optuna is told of it, or None if it has nothing to tell."""
    if trial.status not in _STATES:
        return None
    scored = [] if trial.status == "diverged" else trial.evaluations
    fitnesses = {each.number: fitness(each.score, each.loss, metric) for each in scored if each.number}
    try:
        return optuna.trial.create_trial(
            state=_STATES[trial.status],
            value=max(fitnesses.values()) if trial.status == "completed" else None,
            params=trial.setting,
            distributions=distributions_of(group),
            intermediate_values=fitnesses,
        )
    except ValueError:  # An earlier command's setting that the present space does not hold.
        return None


def study_of(
    group: Group, trials: list[Trial], metric: Metric, sampler: optuna.samplers.BaseSampler | None = None
) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(filter(None, (frozen_trial(group, trial, metric) for trial in trials)))
    return study


def setting_of(group: Group, asked: optuna.Trial) -> TrialConfig:
    setting = {name: asked.params[name] for name in group.grid.dimensions}
    return {**setting, "max_length": max(group.grid.merged_max_lengths(setting), default=setting["max_length"])}


def draw(group: Group, trials: list[Trial], metric: Metric) -> TrialConfig | None:
    """A setting that none of `trials` has, or None if the space holds no more."""
    grid, study = group.grid, study_of(group, trials, metric)
    tried = {grid.identity(trial.setting) for trial in trials}
    seeds = np.random.default_rng([group.seed, len(trials)]).integers(2**31, size=_ATTEMPTS).tolist()
    for attempt, seed in enumerate(seeds):
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            guided = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
            study.sampler = guided if attempt < _GUIDED_ATTEMPTS else optuna.samplers.RandomSampler(seed)
            asked = study.ask(distributions_of(group))
        study.tell(asked, state=TrialState.FAIL)
        if grid.identity(setting := setting_of(group, asked)) not in tried:
            return setting
    return next((point for point in grid.points if grid.identity(point) not in tried), None)
