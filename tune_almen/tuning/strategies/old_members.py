"""Which of an old run's members are made again, and the space that does so."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from almen_runtime.paths import is_address, user_path
from search_spaces.schema import Backbone, Probe, Space, Training
from search_spaces.values import Range
from tune_almen.store.inheritance import Inheritance, OldMember
from tune_almen.task import Task
from tune_almen.tuning.planning.continuing import share_of_a_training
from tune_almen.tuning.planning.defaults import layered

RATE_SHARE = 0.5
"""Of the old learning rate. The weights are near their goal, and have few steps in which to settle again."""
_LEAST_SHARE = 0.1
"""A member counts if it had this share of the largest weight."""
_LEAST_STEPS = 10
_SCHEDULE: dict[str, Any] = {"warmup": 0.06, "cooldown": 0.5, "head": "keep", "evaluations": 1}
"""The rate is constant in the first half, so a trial can still be shortened to fit a budget."""
_OF_THE_SCHEDULE = {*_SCHEDULE, "warmup_steps", "steps"}


def _place(name: str) -> str:
    return name if is_address(name) or not user_path(name).exists() else str(user_path(name).resolve())


@dataclass(frozen=True, eq=False)
class OldMembers:
    """`asked` may be the very command that made the old run, whose choices have been searched already."""

    record: Inheritance
    asked: Space
    task: Task

    def _named(self, backbone: str) -> Backbone | None:
        return next((each for each in self.asked.backbones if _place(each.name) == _place(backbone)), None)

    @cached_property
    def _counting(self) -> list[OldMember]:
        members = [each for each in self.record.members if each.backbone or self.asked.search.quick_members]
        if self.asked.backbones:
            members = [each for each in members if not each.backbone or self._named(each.backbone)]
        return [each for each in members if each.share >= _LEAST_SHARE * members[0].share]

    @cached_property
    def trained(self) -> dict[str, list[OldMember]]:
        """By backbone, the largest share first."""
        found: dict[str, list[OldMember]] = {}
        for member in self._counting:
            if member.is_trained:
                found.setdefault(member.backbone, []).append(member)
        return found

    def is_continued(self, backbone: str) -> bool:
        return self.task.is_new is not None and all(each.has_weights for each in self.trained[backbone])

    def start_of(self, backbone: str, seed: int) -> OldMember:
        """A seed that the old run lacks starts from its best one."""
        return next((each for each in self.trained[backbone] if each.seed == seed), self.trained[backbone][0])

    @cached_property
    def probed(self) -> dict[str, OldMember]:
        """By backbone. Trees stand for the probe under them."""
        return {each.backbone: each for each in self._counting if each.backbone and not each.is_trained}

    @property
    def space(self) -> Space:
        known = {_place(each.backbone) for each in self.record.members if each.backbone}
        further = [each for each in self.asked.backbones if _place(each.name) not in known]
        unprobed = [each.name for each in further]
        if all(each.is_trained for each in self.record.members):  # Quick members may have been asked for only now.
            unprobed += self.trained
        probes = [*map(self._probe, self.probed.values()), *(Probe(name=name) for name in unprobed)]
        ngram_rows = next((self._rows(each) for each in self.record.members if not each.backbone), None)
        chosen = {
            "backbones": (*map(self._table, self.trained), *further),
            "probes": tuple(probes) if self.asked.probes is None else self.asked.probes,
            "ngram_rows": self.asked.ngram_rows or ngram_rows,
        }
        return self.asked.model_copy(update=chosen)

    def _rows(self, member: OldMember) -> int | None:
        """The share of train that the old one had time for."""
        return math.ceil(member.epochs * len(self.task.train)) if member.epochs < 1 else None

    def _probe(self, member: OldMember) -> Probe:
        length, windows = member.setting.get("max_length"), member.setting.get("windows", 1)
        windows = windows if windows > 1 else None
        return Probe(name=member.backbone, rows=self._rows(member), max_length=length, windows=windows)

    def _table(self, backbone: str) -> Backbone:
        lead, named = self.trained[backbone][0], self._named(backbone) or Backbone(name=backbone)
        table = dict(lead.setting)
        steps = math.ceil(lead.epochs * len(self.task.train) / table["batch_size"])
        if self.is_continued(backbone):
            assert self.task.is_new is not None
            table = {key: value for key, value in table.items() if key not in _OF_THE_SCHEDULE} | _SCHEDULE
            table["learning_rate"] *= RATE_SHARE
            table["steps"] = max(_LEAST_STEPS, math.ceil(share_of_a_training(self.task.is_new) * steps))
        elif "steps" in table:
            table["steps"] = max(steps, table.get("warmup_steps", 0) + 1)
        training, old = self.asked.training, Training.model_validate(self.record.settings.get("training", {}))
        if (training.epochs, training.steps) != (old.epochs, old.steps):
            table.pop("steps", None)
        for key, values in layered({}, self.asked.grid, named).items():
            if key not in _OF_THE_SCHEDULE and not _holds(values, lead.setting.get(key)):
                table[key] = values
        return Backbone.model_validate(table | {"name": backbone, "seeds": self._seeds(backbone, named)})

    def _seeds(self, backbone: str, named: Backbone) -> list[int]:
        """Those that count, and named ones that the old run has not tried."""
        counting = sorted({each.seed for each in self.trained[backbone]})
        if not (named.seeds or "seeds" in self.asked.model_fields_set):
            return counting
        seeds = named.seeds or self.asked.seeds
        tried = {each.seed for each in self.record.members if each.is_trained and each.backbone == backbone}
        return [seed for seed in seeds if seed in counting or seed not in tried] or list(seeds)


def _holds(values: tuple[Any, ...] | Range, value: Any) -> bool:
    return value is not None and (values.low <= value <= values.high if isinstance(values, Range) else value in values)
