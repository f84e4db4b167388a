"""The encoders that an automatic search fine-tunes, and the settings with which each begins."""

import shutil
from collections.abc import Iterator
from itertools import chain

from almen_runtime.wording import counted
from tune_almen.formatting import show_rate
from tune_almen.tuning.planning.hardware import fits_in_memory
from tune_almen.tuning.strategies.automatic.rounds import Table
from tune_almen.tuning.strategies.automatic.shortlist import Candidate, Family
from tune_almen.tuning.strategies.automatic.state import Journal
from tune_almen.tuning.strategies.automatic.survey import Survey

_LARGEST_VOCABULARY = 130_000
_COPIES_IN_MEMORY, _COPIES_ON_DISK = 5, 10


class Lineup:
    def __init__(self, journal: Journal, survey: Survey) -> None:
        self._journal, self._decisions, self._planner, self._survey = (
            journal,
            journal.decisions,
            journal.planner,
            survey,
        )

    def _is_new(self, candidate: Candidate) -> bool:
        return all(table["name"] != candidate.name for table in self._decisions.backbones)

    def _has_room(self, candidate: Candidate) -> bool:
        weights = (12 * candidate.layers * candidate.width + _LARGEST_VOCABULARY) * candidate.width
        size, writer = 4 * weights * self._planner.task.fold_count, self._journal.writer
        has_disk = writer is None or _COPIES_ON_DISK * size < shutil.disk_usage(writer.run.folder).free
        return has_disk and fits_in_memory(self._planner.machines, self._planner.gpu, _COPIES_IN_MEMORY * size)

    def choose(self, ranked: list[Family], seconds: float) -> None:
        at_once = self._planner.widest(self._journal.base).at_once
        while True:
            usable = set(chain(*self._survey.families))
            trainable = {each for each in usable if self._is_new(each) and self._has_room(each)}
            families = [tuple(each for each in family if each in trainable) for family in ranked]
            lineup = self._survey.policy.lineup(list(filter(None, families)), seconds, at_once)
            if all(map(self._survey.usable, lineup)):
                break
        self._decisions.lineup = [each.name for each in lineup]
        if not lineup and not self._decisions.backbones:
            self._journal.decide("Fine-tune nothing, since no usable encoder fits the time, memory and disk left.")

    def waiting(self, seconds: float) -> Iterator[Table]:
        """The tables of those that have not begun, and can in this time."""
        candidates = {each.name: each for each in chain(*self._survey.families)}
        for candidate in (candidates[name] for name in self._decisions.lineup or () if name in candidates):
            if self._is_new(candidate) and self._survey.usable(candidate):
                checked = self._planner.checked(candidate.name)
                length = min(checked.length_limit, self._decisions.max_length or checked.length_limit)
                if setting := self._survey.policy.setting(candidate, seconds, can_freeze=checked.separate_layers > 1):
                    yield {"name": candidate.name, "seeds": [1], "max_length": length, **setting}

    def reason(self, table: Table) -> str:
        epochs = table["steps"] * table["batch_size"] / self._planner.data.epoch_rows(table["sampling"])
        savings = [f"its lowest {counted(table['frozen_layers'], 'layer')} frozen"] * bool(table["frozen_layers"])
        savings += ["fewer rows of the common class"] * (table["sampling"] == "under")
        saving = f" To save time, it has {' and '.join(savings)}." if savings else ""
        return (
            f"Fine-tune {table['name']}, the largest of its family that fits, at the rate "
            f"{show_rate(table['learning_rate'][0])} for up to {epochs:.0f} epochs, as time allows.{saving}"
        )
