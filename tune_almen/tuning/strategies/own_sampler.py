"""Drawing settings with an Optuna sampler of the user's.

Many samplers keep their state in the study, so each group has one study for as long as the command runs. That of a
resumed search begins with the recorded trials.
"""

import copy
import copyreg
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.trial import TrialState

from almen_runtime.errors import InputError
from tune_almen.metrics import Metric
from tune_almen.store.trials import Trial
from tune_almen.tuning.planning.groups import Group
from tune_almen.tuning.planning.trial_data import TrialConfig
from tune_almen.tuning.strategies.optuna_sampler import distributions_of, frozen_trial, setting_of, study_of

_REPEATS = 50
"""A sampler that draws so many more known settings in a row than there are trials has no new one to give."""


@dataclass
class _Study:
    study: optuna.Study
    untold: dict[tuple[Any, ...], optuna.Trial] = field(default_factory=dict)


class OwnSampler:
    def __init__(self, sampler: Any) -> None:
        if not isinstance(sampler, optuna.samplers.BaseSampler):
            raise InputError(f"sampler is {sampler!r}. Give an Optuna sampler, such as optuna.samplers.QMCSampler().")
        self._sampler, self._unused = sampler, _copied(sampler)
        self._studies: dict[str, _Study] = {}

    def draw(self, group: Group, trials: list[Trial], metric: Metric) -> TrialConfig | None:
        """A setting that none of `trials` has, or None if the sampler gives no more."""
        if group.name not in self._studies:
            # A sampler caches what it learns of one study's space, so further groups get copies.
            sampler = _copied(self._unused) if self._studies else self._sampler
            self._studies[group.name] = _Study(study_of(group, trials, metric, sampler))
        state, identity = self._studies[group.name], group.grid.identity
        known = {identity(trial.setting): trial for trial in trials}
        try:
            for key in [key for key in state.untold if known[key].ended]:
                _tell(state.study, state.untold.pop(key), frozen_trial(group, known[key], metric))
            for _ in range(len(trials) + _REPEATS):
                asked = state.study.ask(distributions_of(group))
                if (key := identity(setting := setting_of(group, asked))) not in known:
                    state.untold[key] = asked
                    return setting
                _tell(state.study, asked, frozen_trial(group, known[key], metric))
        except (ValueError, KeyError, ImportError) as error:
            raise InputError(
                f"{type(self._sampler).__name__} cannot draw a setting for {group.name}: {error} "
                "Give a sampler that suits the space. The trials so far are kept."
            ) from error
        return None


def _copied(sampler: optuna.samplers.BaseSampler) -> optuna.samplers.BaseSampler:
    """Some hold a lock, which cannot be copied. The copy gets a new one."""
    before = dict(copyreg.dispatch_table)
    copyreg.pickle(type(threading.Lock()), lambda _: (threading.Lock, ()))
    copyreg.pickle(type(threading.RLock()), lambda _: (threading.RLock, ()))
    try:
        return copy.deepcopy(sampler)
    finally:
        for kind in copyreg.dispatch_table.keys() - before.keys():
            del copyreg.dispatch_table[kind]
        copyreg.dispatch_table.update(before)


def _tell(study: optuna.Study, asked: optuna.Trial, outcome: optuna.trial.FrozenTrial | None) -> None:
    for step, value in outcome.intermediate_values.items() if outcome else ():
        asked.report(value, step)
    with suppress(RuntimeError):  # A sampler that has run out calls `Study.stop`, which works only in `optimize`.
        study.tell(asked, outcome.value if outcome else None, outcome.state if outcome else TrialState.FAIL)
