"""The encoders that an automatic search fine-tunes, and the settings with which each begins."""

import shutil
from collections.abc import Iterator
from itertools import chain

from almen_runtime.wording import counted
from tune_almen.formatting import show_rate
from tune_almen.tuning.planning.allocation import fits_in_memory
from tune_almen.tuning.planning.plan import Plan
from tune_almen.tuning.strategies.automatic.first_setting import first_setting
from tune_almen.tuning.strategies.automatic.rounds import Table
from tune_almen.tuning.strategies.automatic.shortlist import Candidate, Family
from tune_almen.tuning.strategies.automatic.state import SearchState
from tune_almen.tuning.strategies.automatic.survey import Survey

_LARGEST_VOCABULARY = 130_000
"""That of DeBERTa-v3. An encoder's size is judged before anything of it is downloaded."""
_COPIES_IN_MEMORY = 5
"""The pretrained weights, the trained ones, their gradients and AdamW's two moments."""
_COPIES_ON_DISK = 10
"""The download, the member, two candidates for it, and two checkpoints of three copies each."""


class EncoderSelection:
    def __init__(self, state: SearchState, survey: Survey) -> None:
        self._state, self._survey = state, survey
        self._decisions, self._planner = state.decisions, state.planner

    @property
    def is_made(self) -> bool:
        return self._decisions.lineup is not None

    def _is_new(self, candidate: Candidate) -> bool:
        return all(table["name"] != candidate.name for table in self._decisions.backbones)

    def _has_room(self, candidate: Candidate) -> bool:
        parameters = candidate.layer_parameters + _LARGEST_VOCABULARY * candidate.width
        size, writer = 4 * parameters * self._planner.task.fold_count, self._state.writer
        has_disk = writer is None or _COPIES_ON_DISK * size < shutil.disk_usage(writer.run.folder).free
        return has_disk and fits_in_memory(self._planner.machines, self._planner.gpu, _COPIES_IN_MEMORY * size)

    def choose(self, ranked: list[Family], seconds: float) -> None:
        """It chooses again for as long as a chosen encoder turns out not to be usable."""
        at_once = self._planner.widest(self._state.base).at_once
        while True:
            trainable = {each for each in chain(*self._survey.families) if self._is_new(each) and self._has_room(each)}
            families = [tuple(each for each in family if each in trainable) for family in ranked]
            chosen = self._survey.policy.encoders_to_tune(list(filter(None, families)), seconds, at_once)
            if all(map(self._survey.usable, chosen)):
                break
        self._decisions.lineup = [each.name for each in chosen]
        if not chosen and not self._decisions.backbones:
            self._state.decide("Fine-tune nothing, since no usable encoder fits the time, memory and disk left.")

    def waiting(self, seconds: float) -> Iterator[Table]:
        """The tables of those that have not begun, and can in this time."""
        candidates = {each.name: each for each in chain(*self._survey.families)}
        for name in self._decisions.lineup or ():
            candidate = candidates.get(name)
            if candidate is None or not self._is_new(candidate) or not self._survey.usable(candidate):
                continue
            checked = self._planner.checked(name)
            reading = self._survey.windowing(candidate).setting
            reading["max_length"] = min(checked.length_limit, reading["max_length"])
            can_freeze = checked.separate_layers > 1
            if setting := first_setting(self._survey.policy, candidate, seconds, can_freeze=can_freeze):
                yield {"name": name, "seeds": [1], **reading, **setting}

    def plan(self, seconds: float) -> Plan:
        """With the encoders that have begun, and those that are waiting."""
        tables = [*self._decisions.backbones, *self.waiting(seconds)]
        return self._planner.plan(self._decisions.space(self._state.base, tables))

    def reason(self, table: Table) -> str:
        epochs = table["steps"] * table["batch_size"] / self._planner.data.epoch_rows(table["sampling"])
        savings = []
        if table["frozen_layers"]:
            savings.append(f"its lowest {counted(table['frozen_layers'], 'layer')} frozen")
        if table["sampling"] == "under":
            savings.append("fewer rows of the common class")
        saving = f" To save time, it has {' and '.join(savings)}." if savings else ""
        return (
            f"Fine-tune {table['name']}, the largest of its family that fits, at the rate "
            f"{show_rate(table['learning_rate'][0])} for up to {epochs:.0f} epochs, as time allows.{saving}"
        )
