"""The trials of a search, and which of a group's comes next.

The choice depends on the records alone, so a resumed search makes the choices of an undisturbed one.
"""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from tune_almen.metrics import Metric
from tune_almen.store.trials import Trial, fitness
from tune_almen.tuning.planning.groups import Group
from tune_almen.tuning.planning.trial_data import TrialConfig

Draw = Callable[[Group, list[Trial], Metric], TrialConfig | None]
"""Gives a group a setting that none of its trials has."""
Propose = Callable[["TrialQueue", Group], TrialConfig | None]
"""Gives a group's next setting when its trial is due, or None if there is no more."""


class TrialQueue:
    def __init__(
        self,
        groups: list[Group],
        metric: Metric,
        recorded: list[Trial],
        *,
        retry: bool = True,
        propose: Propose | None = None,
    ) -> None:
        """Without `propose`, the trials are the points of each group's grid.

        With `retry`, failed trials run again, since their cause may have been fixed.
        """
        self.groups, self.metric, self._propose = groups, metric, propose
        self._groups = {group.name: group for group in groups}
        self._identities: dict[str, tuple[Any, ...]] = {}
        self._ended_fitness: dict[str, float | None] = {}
        self._by_group: dict[str, list[Trial]] = defaultdict(list)
        self._names = {trial.name for trial in recorded}
        self._exhausted: set[str] = set()
        for trial in recorded:
            self._by_group[trial.group].append(trial)
            if retry and trial.status == "failed" and trial.group in self._groups:
                trial.start_over()
        self._planned = {group.name: self._plan_trials(group) for group in groups}

    def _plan_trials(self, group: Group) -> list[Trial]:
        grid, recorded = group.grid, self._by_group[group.name]
        if group.reuses_best:
            return []
        if self._propose:
            return [trial for trial in recorded if grid.holds(trial.setting)]
        known = {grid.identity(trial.setting): trial for trial in recorded}
        return [known.get(grid.identity(point)) or self._add(group, point) for point in grid.points]

    def _add(self, group: Group, setting: TrialConfig) -> Trial:
        plain = group.trial_name(setting)
        names = itertools.chain([plain], (f"{plain}-{repeat}" for repeat in itertools.count(2)))
        name = next(name for name in names if name not in self._names)
        grid = group.grid
        steps, merged = grid.data.total_steps(setting), grid.merged_max_lengths(setting)
        trial = Trial(name, group.name, grid.backbone.name, group.seed, setting, steps, merged)
        self._names.add(name)
        self._by_group[group.name].append(trial)
        return trial

    def all(self) -> list[Trial]:
        """Also the trials of earlier commands that the present one does not ask for. Started ones come first."""
        trials = [trial for group in self._by_group.values() for trial in group]
        return sorted(trials, key=lambda trial: (trial.order is None, trial.order or 0))

    @property
    def size(self) -> int:
        """How many trials the present command asks for."""
        return sum(len(self.planned(group)) + self.unsampled(group) for group in self.groups)

    def group(self, name: str) -> Group:
        return self._groups[name]

    def of(self, group: Group) -> list[Trial]:
        return self._by_group[group.name]

    def rivals(self, group: Group) -> list[Trial]:
        """Those that its trials are measured against."""
        return self.of(group)

    def planned(self, group: Group) -> list[Trial]:
        return self._planned[group.name]

    def unsampled(self, group: Group) -> int:
        """How many trials the group will have whose settings are not known yet."""
        return 0 if group.name in self._exhausted else max(0, group.trial_count - len(self.planned(group)))

    def unstarted(self, group: Group) -> int:
        return self.unsampled(group) + sum(trial.status == "pending" for trial in self.planned(group))

    def is_over(self, group: Group) -> bool:
        return not self.unsampled(group) and all(trial.ended for trial in self.planned(group))

    def first_seed(self, group: Group) -> Group:
        return next(other for other in self.groups if other.grid is group.grid)

    def next_trial(self, group: Group) -> Trial | None:
        pending = [trial for trial in self.planned(group) if trial.status == "pending"]
        begun = [trial for trial in pending if trial.order is not None]
        if begun:
            return min(begun, key=lambda trial: trial.order or 0)
        if pending:
            # `max` takes the first of equals, and the grid's points stand with the likeliest first.
            means = {identity: mean for identity, (mean, _) in self._earlier_fitness(group).items()}
            return max(pending, key=lambda trial: means.get(self._identity(group, trial), -math.inf))
        if not self.unsampled(group):
            return None
        setting = self._next_setting(group)
        if setting is None:
            self._exhausted.add(group.name)
            return None
        identity = group.grid.identity(setting)
        same = (trial for trial in self.of(group) if self._identity(group, trial) == identity)
        trial = next(same, None) or self._add(group, setting)
        self.planned(group).append(trial)
        return None if trial.ended else trial

    def _identity(self, group: Group, trial: Trial) -> tuple[Any, ...]:
        if trial.name not in self._identities:
            self._identities[trial.name] = group.grid.identity(trial.setting)
        return self._identities[trial.name]

    def _fitness(self, trial: Trial) -> float | None:
        if trial.name in self._ended_fitness:
            return self._ended_fitness[trial.name]
        best = trial.best(self.metric)
        value = None
        if best is not None and trial.can_win and not best.is_on_sample:
            value = fitness(best.score, best.loss, self.metric)
        if trial.ended:
            self._ended_fitness[trial.name] = value
        return value

    def _next_setting(self, group: Group) -> TrialConfig | None:
        if self._propose and not group.reuses_best:
            return self._propose(self, group)
        return self.best_of_earlier_seeds(group)

    def best_of_earlier_seeds(self, group: Group) -> TrialConfig | None:
        earlier = self._earlier_fitness(group).values()
        _, setting = max(earlier, key=lambda pair: pair[0], default=(0.0, None))
        return setting

    def _earlier_fitness(self, group: Group) -> dict[tuple[Any, ...], tuple[float, TrialConfig]]:
        """The mean of each setting's best evaluations under earlier seeds (the first alone, if it follows that)."""
        before = 1 if group.reuses_best else group.seed_index
        found: dict[tuple[Any, ...], list[tuple[float, TrialConfig]]] = defaultdict(list)
        for other in self.groups:
            if other.grid is group.grid and other.seed_index < before:
                # The first seed's member may come from a setting that only an earlier command asked for.
                for trial in self.rivals(other) if group.reuses_best else self.planned(other):
                    if (value := self._fitness(trial)) is not None:
                        found[self._identity(group, trial)].append((value, trial.setting))
        return {key: (statistics.fmean([value for value, _ in pairs]), pairs[0][1]) for key, pairs in found.items()}
