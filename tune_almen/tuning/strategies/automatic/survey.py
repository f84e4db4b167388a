"""The first look at a task and the machine: which encoders can read the text, and what they will cost."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice

import numpy as np

from almen_runtime.errors import InputError
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.tokenization import tokenize
from tune_almen.backbone import CheckedBackbone
from tune_almen.quick.fitting import learning_order
from tune_almen.tuning.planning.defaults import default_max_length
from tune_almen.tuning.strategies.automatic import shortlist
from tune_almen.tuning.strategies.automatic.costs import Costs, matrix_speed
from tune_almen.tuning.strategies.automatic.policy import Policy
from tune_almen.tuning.strategies.automatic.shortlist import Candidate, Family
from tune_almen.tuning.strategies.automatic.state import SearchState

_SAMPLE_ROWS = 500
"""Enough to tell the language and the mean length, and tokenized at once."""
_CHARACTERS_A_TOKEN, _SPECIAL_TOKENS = 4, 2
"""The usual figures for English, for when no tokenizer can be had."""
_MULTILINGUAL_TOKEN_SHARE = 0.6
"""An English tokenizer cuts other languages into more tokens than a multilingual one does."""
_SHORTEST_MAX_LENGTH = 64
"""A shorter one would cut ordinary sentences."""
_TUNING_SHARE = 0.5
"""Texts are cut until the smallest encoder can be fine-tuned in this share of the budget. The rest is for probes."""
_MOST_TOKENS_KEPT = 0.8
"""Halving the max length loses text, which is worth it only if no more than this share of the tokens is left."""
_MOST_ROWS_KEPT = 0.7
"""Likewise for undersampling, and the share of the rows."""
_NEAR_THE_BEST = 1.3
"""A family whose loss is over this multiple of the best one's gets no more time."""


class Survey:
    """It downloads one tokenizer, or those of the user's own candidates, and no weights."""

    def __init__(self, state: SearchState) -> None:
        self._state, self._unusable = state, state.decisions.skipped
        planner, task, named = state.planner, state.planner.task, state.base.candidates
        sample = task.train.take(learning_order(task)[:_SAMPLE_ROWS])
        rows = list(readout_of(task.info).sequences(sample))
        sequences, readers = list(chain(*rows)), self._readers(named)
        english = 1.0
        if named:
            own = [Candidate(each.name, each.layers, each.hidden_size) for each in readers]
            self._families: list[Family] = [(each,) for each in sorted(own, key=lambda each: each.work)]
        else:
            english = self._english_share(chain(*sequences), readers)
            has_options, has_pairs = len(rows[0]) > 1, len(rows[0][0]) > 1
            self._families = shortlist.families(english, compares_texts=has_options or has_pairs)

        if readers:
            lengths = tokenize(sample, task.info, readers[0].tokenizer).full.lengths
        else:
            lengths = np.array([_SPECIAL_TOKENS + len("".join(texts)) // _CHARACTERS_A_TOKEN for texts in sequences])
        if english < shortlist.NOT_ENGLISH:
            lengths = lengths * _MULTILINGUAL_TOKEN_SHARE
        costs = Costs(
            rows={"test": 0} | {name: len(split) for name, split in task.splits.items()},
            outputs=planner.data.head.outputs,
            folds=task.fold_count,
            refit=state.base.search.refit,
            gpu=planner.gpu,
            tokens_a_row=0.0,  # It follows from the max length.
            speed=matrix_speed(planner.own_device, state.base.training.precision),
        )
        self.policy = Policy(costs, self._undersampled_rows())
        if readout_of(task.info).reads_whole_text:  # A shorter length would save nothing.
            state.decisions.max_length = default_max_length(planner.gpu_defaults)
        self._choose_max_length(lengths, len(sample))

    def _readers(self, named: Sequence[str]) -> list[CheckedBackbone]:
        """The user's candidates, or else the first English encoder that can be had."""
        found = filter(None, (self._checked(name, weights=False) for name in named or shortlist.ENGLISH_READERS))
        return list(found if named else islice(found, 1))

    def _english_share(self, texts: Iterable[str], readers: list[CheckedBackbone]) -> float:
        if not readers:
            return shortlist.NOT_ENGLISH
        share = shortlist.whole_word_share(texts, readers[0].tokenizer)
        if share >= shortlist.ENGLISH:
            which = "English"
        elif share >= shortlist.NOT_ENGLISH:
            which = "multilingual and English"
        else:
            which = "multilingual"
        if self._state.decisions.max_length is None:  # Or else an earlier command has said so.
            self._state.decide(f"Try {which} encoders: an English tokenizer knows {share:.0%} of the words whole.")
        return share

    def _undersampled_rows(self) -> int | None:
        task = self._state.planner.task
        if task.info.positive is None or task.info.metric == "accuracy":
            return None
        rows = self._state.planner.data.epoch_rows("under")
        return rows if rows < _MOST_ROWS_KEPT * len(task.train) else None

    def _choose_max_length(self, lengths: np.ndarray, rows: int) -> None:
        """Long texts are cut further while that saves much, and even the smallest encoder is short of time."""
        decisions, costs, families = self._state.decisions, self.policy.costs, self.families

        def tokens(max_length: int) -> float:
            is_cut = not readout_of(self._state.planner.task.info).reads_whole_text
            return float((np.minimum(lengths, max_length) if is_cut else lengths).sum() / rows)

        length = full = decisions.max_length or default_max_length(self._state.planner.gpu_defaults)
        costs.tokens_a_row = tokens(length)
        while decisions.max_length is None and families and length > _SHORTEST_MAX_LENGTH:
            has_time = self.policy.tunable(families[0][:1], _TUNING_SHARE * decisions.budget)
            if has_time or tokens(length // 2) > _MOST_TOKENS_KEPT * tokens(length):
                break
            length //= 2
            costs.tokens_a_row = tokens(length)
        decisions.max_length = length
        if length < full:
            self._state.decide(f"Read the first {length} tokens of each text, since {full} would take too long.")

    def _checked(self, name: str, *, weights: bool) -> CheckedBackbone | None:
        try:
            return None if name in self._unusable else self._state.planner.checked(name, weights=weights)
        except InputError as error:
            self._state.notify(f"Warning: {error} The search goes on without it.")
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
        scouted = self._state.decisions.scouted
        losses = {family: scouted[each.name] for family in self.families for each in family if each.name in scouted}
        ranked = sorted(losses, key=losses.__getitem__)
        return [family for family in ranked if losses[family] <= _NEAR_THE_BEST * losses[ranked[0]]]
