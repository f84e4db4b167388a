"""The first look at a task and the machine: which encoders can read the text, and what they will cost."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from almen_runtime.errors import InputError
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.tokenization import tokenize
from tune_almen.quick.fitting import learning_order
from tune_almen.tuning.planning.defaults import default_max_length
from tune_almen.tuning.strategies.automatic import shortlist
from tune_almen.tuning.strategies.automatic.costs import Costs, matrix_speed
from tune_almen.tuning.strategies.automatic.policy import Policy
from tune_almen.tuning.strategies.automatic.shortlist import Candidate, Family
from tune_almen.tuning.strategies.automatic.state import Journal

if TYPE_CHECKING:
    from tune_almen.tuning.planning.backbones import CheckedBackbone

_SAMPLE_ROWS = 500
_SHORTEST_MAX_LENGTH = 64
_NEAR_THE_BEST = 1.3
"""A family whose loss is over this multiple of the best one's gets no more time."""


class Survey:
    """It downloads one tokenizer, or those of the user's own candidates, and no weights."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._unusable = journal, journal.decisions.skipped
        planner, task, named = journal.planner, journal.planner.task, journal.base.candidates
        sample = task.train.take(learning_order(task)[:_SAMPLE_ROWS])
        rows = list(readout_of(task.info).sequences(sample))
        readers = self._readers(named)
        if named:
            own = [Candidate(each.name, each.layers, each.hidden_size) for each in readers]
            self._families: list[Family] = [(each,) for each in sorted(own, key=lambda each: each.work)]
            english = 1.0
        else:
            texts = chain(*chain(*rows))
            english = shortlist.whole_word_share(texts, readers[0].tokenizer) if readers else shortlist.NOT_ENGLISH
            self._families = shortlist.families(english, compares_texts=len(rows[0]) > 1 or len(rows[0][0]) > 1)
            if readers and journal.decisions.max_length is None:
                which = "English" if english >= shortlist.ENGLISH else "multilingual"
                which += " and English" * (shortlist.NOT_ENGLISH <= english < shortlist.ENGLISH)
                journal.decide(f"Try {which} encoders: an English tokenizer knows {english:.0%} of the words whole.")

        if readers:
            lengths = tokenize(sample, task.info, readers[0].tokenizer).full.lengths
        else:
            lengths = np.array([2 + len("".join(texts)) // 4 for texts in chain(*rows)])
        sizes = {"test": 0} | {name: len(split) for name, split in task.splits.items()}
        speed = matrix_speed(planner.own_device, journal.base.training.precision)
        costs = Costs(
            sizes, planner.data.head.outputs, task.fold_count, journal.base.search.refit, planner.gpu, 0.0, speed
        )
        self.policy = Policy(costs, self._undersampled_rows())
        if readout_of(task.info).reads_whole_text:  # A shorter length would save nothing.
            journal.decisions.max_length = default_max_length(planner.gpu_defaults)
        # An English tokenizer cuts other languages into more tokens than a multilingual one does.
        self._choose_max_length(lengths * (0.6 if english < shortlist.NOT_ENGLISH else 1), len(sample))

    def _readers(self, named: Sequence[str]) -> "list[CheckedBackbone]":
        """The user's candidates, or else the first English encoder that can be had."""
        found = filter(None, (self._checked(name, weights=False) for name in named or shortlist.ENGLISH_READERS))
        return list(found) if named else list(filter(None, [next(found, None)]))

    def _undersampled_rows(self) -> int | None:
        task = self._journal.planner.task
        if task.info.positive is None or task.info.metric == "accuracy":
            return None
        rows = self._journal.planner.data.epoch_rows("under")
        return rows if rows < 0.7 * len(task.train) else None

    def _choose_max_length(self, lengths: np.ndarray, rows: int) -> None:
        """Long texts are cut further while that saves much, and even the smallest encoder is short of time."""
        decisions, costs, families = self._journal.decisions, self.policy.costs, self.families

        def tokens(max_length: int) -> float:
            is_cut = not readout_of(self._journal.planner.task.info).reads_whole_text
            return float((np.minimum(lengths, max_length) if is_cut else lengths).sum() / rows)

        length = full = decisions.max_length or default_max_length(self._journal.planner.gpu_defaults)
        costs.tokens_a_row = tokens(length)
        while decisions.max_length is None and families and length > _SHORTEST_MAX_LENGTH:
            if self.policy.tunable(families[0][:1], decisions.budget / 2) or tokens(length // 2) > 0.8 * tokens(length):
                break
            length //= 2
            costs.tokens_a_row = tokens(length)
        decisions.max_length = length
        if length < full:
            self._journal.decide(f"Read the first {length} tokens of each text, since {full} would take too long.")

    def _checked(self, name: str, *, weights: bool) -> "CheckedBackbone | None":
        try:
            return None if name in self._unusable else self._journal.planner.checked(name, weights=weights)
        except InputError as error:
            self._journal.notify(f"Warning: {error} The search goes on without it.")
            self._unusable.append(name)
            return None

    def usable(self, candidate: Candidate) -> bool:
        """Download it, or else say why not and take it out of its family."""
        return self._checked(candidate.name, weights=True) is not None

    @property
    def families(self) -> list[Family]:
        """The likeliest first."""
        left = (tuple(each for each in family if each.name not in self._unusable) for family in self._families)
        return [family for family in left if family]

    def ranked(self) -> list[Family]:
        """The families that have been scouted and did well, the best first."""
        scouted = self._journal.decisions.scouted
        losses = {family: scouted[each.name] for family in self.families for each in family if each.name in scouted}
        ranked = sorted(losses, key=losses.__getitem__)
        return [family for family in ranked if losses[family] <= _NEAR_THE_BEST * losses[ranked[0]]]
