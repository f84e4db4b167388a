"""Which groups may start a trial, in what order, and with how much of the time."""

import time
from collections import Counter

from tune_almen.tuning.jobs import TimeShare, Timing
from tune_almen.tuning.planning.groups import Group
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.scheduling.members import GroupMembers
from tune_almen.tuning.scheduling.trial_queue import TrialQueue


class Turns:
    """In all its methods, `running` counts the live jobs of each group."""

    def __init__(self, queue: TrialQueue, members: GroupMembers, budget: Budget | None) -> None:
        self.queue, self._members, self._budget = queue, members, budget
        self.taken: Counter[str] = Counter()
        """The trials that each group has begun in this command."""
        self.timings: dict[str, Timing] = {}
        """The latest of each group."""

    def may_train(self, group: Group, running: Counter[str]) -> bool:
        if not self.queue.unstarted(group) or self._waits_for_first_seed(group):
            return False
        if self._budget is None:
            return True
        is_first_turn = not self._members.has(group) and not self.taken[group.name]
        if is_first_turn or self._budget.fits_trials:
            return time.time() < self._budget.end
        return self._budget.allows_another_trial(self.timings.get(group.name), self._unscored_besides(group, running))

    def in_order(self, groups: list[Group], running: Counter[str]) -> list[Group]:
        if self._budget:
            return sorted(groups, key=self._place_under_budget)
        # Seed by seed, so that later ones learn the order. Dear backbones first, so that workers end together.
        return sorted(groups, key=lambda g: (g.seed_index, running[g.name], -g.grid.backbone.flops_per_token))

    def share(self, group: Group, running: Counter[str]) -> TimeShare | None:
        if self._budget is None:
            return None
        return self._budget.share(self._stages_without_member(group), self._unscored_besides(group, running))

    def _place_under_budget(self, group: Group) -> tuple[int, ...]:
        """The turns go on across commands. Cheap backbones go first, so that the time they leave goes to dear ones."""
        ended = sum(trial.ended for trial in self.queue.planned(group))
        cost = group.grid.backbone.flops_per_token
        return self._members.has(group), self.taken[group.name], ended, group.seed_index, cost

    def _waits_for_first_seed(self, group: Group) -> bool:
        """Under a budget the other seeds cannot wait for the first one's whole search, or they might get no member."""
        if not group.reuses_best:
            return False
        first_seed = self.queue.first_seed(group)
        if self._budget is not None and self._members.has(first_seed):
            return False
        return not self.queue.is_over(first_seed)

    def _unscored_besides(self, group: Group, running: Counter[str]) -> list[Timing]:
        others = {*self._members.incomplete, *running} - {group.name}
        return [self.timings[name] for name in sorted(others) if name in self.timings]

    def _stages_without_member(self, starting: Group) -> list[int]:
        """How many groups without a member can start now, and how many wait for their first seed's."""
        if self._members.has(starting):
            return []
        lacking = [group for group in self.queue.groups if not self._members.has(group)]
        waiting = sum(map(self._waits_for_first_seed, lacking))
        return [len(lacking) - waiting, waiting]
