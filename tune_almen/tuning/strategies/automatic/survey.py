"""The first look at a task and the machine: which encoders can read the text, and what they will cost."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from almen_runtime.errors import InputError
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.long_sequences import Windowing
from almen_runtime.readout.tokenization import tokenize
from tune_almen.backbone import CheckedBackbone
from tune_almen.long_texts import has_long_texts
from tune_almen.quick.fitting import first_few, learning_order
from tune_almen.quick.signal import Signal
from tune_almen.quick.trees import can_have_trees
from tune_almen.tuning.planning.defaults import default_max_length
from tune_almen.tuning.strategies.automatic import reading, shortlist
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
_TUNING_SHARE = 0.5
"""Texts are cut until the smallest encoder can be fine-tuned in this share of the budget. The rest is for probes."""
_PROBING_SHARE = 0.8
"""Long texts get no more windows than let it be probed in this share of the time left."""
_MOST_ROWS_KEPT = 0.7
"""Undersampling loses rows, which is worth it only if no more than this share of them is left."""
_NEAR_THE_BEST = 1.3
"""A family whose loss is over this multiple of the best one's gets no more time."""


class Survey:
    """It downloads one tokenizer, or those of the user's own candidates, and no weights."""

    def __init__(self, state: SearchState) -> None:
        self._state, self._unusable = state, state.decisions.skipped
        planner, task, named = state.planner, state.planner.task, state.base.candidates
        sample = task.train.take(first_few(task, learning_order(task)[:_SAMPLE_ROWS]))
        rows = list(readout_of(task.info).sequences(sample))
        sequences, readers = list(chain(*rows)), self._readers(named)
        english, lead = 1.0, 0
        if named:
            own = list(map(shortlist.candidate_of, readers))
            self._families: list[Family] = [(each,) for each in sorted(own, key=lambda each: each.work)]
        else:
            english = self._english_share(chain(*sequences), readers)
            has_options, has_pairs = len(rows[0]) > 1, len(rows[0][0]) > 1
            self._families = shortlist.families(english, compares_texts=has_options or has_pairs)

        if readers:
            tokens = tokenize(sample, task.info, readers[0].tokenizer)
            lengths, lead = tokens.full.lengths, tokens.leads.room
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
            lead_tokens=lead * len(sequences) / len(rows),
            has_trees=can_have_trees(task),
        )
        self.policy = Policy(costs, self._undersampled_rows())
        self._lengths = reading.TextLengths(lengths, len(sample))
        if state.decisions.max_length is None:
            chosen = self._choose_windowing(sum(map(len, chain(*sequences))) / lengths.sum())
            state.decisions.keep(reading.with_room_for(lead, chosen))
        costs.tokens_a_row = self._tokens_a_row(state.decisions.windowing)
        if not named and english >= shortlist.ENGLISH and state.decisions.windows > reading.ENDS:
            self._families.insert(1, shortlist.LONG_CONTEXT)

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

    def _tokens_a_row(self, windowing: Windowing) -> float:
        if readout_of(self._state.planner.task.info).reads_whole_text:
            return float(self._lengths.tokens.sum() / self._lengths.rows)
        return self._lengths.tokens_a_row(windowing)

    def _policy_with(self, windowing: Windowing) -> Policy:
        return replace(self.policy, costs=replace(self.policy.costs, tokens_a_row=self._tokens_a_row(windowing)))

    def _can_tune(self, windowing: Windowing) -> bool:
        seconds = _TUNING_SHARE * self._state.decisions.budget
        return not self.families or bool(self._policy_with(windowing).tunable(self.families[0][:1], seconds))

    def _can_probe(self, windowing: Windowing) -> bool:
        seconds = _PROBING_SHARE * self._state.seconds_left
        return not self.families or bool(self._policy_with(windowing).probe_rows(self.families[0][0], seconds))

    def _choose_windowing(self, characters_a_token: float) -> Windowing:
        state, task = self._state, self._state.planner.task
        longest = default_max_length(state.planner.gpu_defaults)
        if readout_of(task.info).reads_whole_text:  # A shorter length would save nothing.
            return Windowing(longest)
        if not has_long_texts(task):
            chosen = reading.for_short_texts(self._lengths, longest, self._can_tune)
            if chosen.max_length < longest:
                state.decide(f"Read {self._in_words(chosen)}, since {longest} would take too long.")
            return chosen
        signal = Signal(task)
        if signal.is_general_tone:
            whole = self._lengths.whole(longest, "mean")
        else:
            whole = self._lengths.whole(reading.PASSAGE * len(readout_of(task.info).placeholders(task.info)), "peak")
        steps = reading.ladder(self._lengths, longest, whole)
        needed = reading.least_that_keeps_the_signal(
            steps, lambda each: signal.kept(round(characters_a_token * each.max_length), each.windows)
        )
        chosen = reading.for_long_texts(steps, needed, self._can_tune, self._can_probe)
        if not signal.is_found:
            finding = "An n-gram model cannot tell where in the texts the labels are decided."
        elif needed == whole:
            finding = "An n-gram model needs the whole of each text."
        else:
            finding = f"An n-gram model does about as well on {reading.in_words(needed)} as on the whole text."
        hurry = (
            " A longer --time-budget would let them read more."
            if self._tokens_a_row(chosen) < self._tokens_a_row(needed)
            else ""
        )
        state.decide(f"{finding} Encoders read {self._in_words(chosen)}.{hurry}")
        return chosen

    def read_less(self) -> bool:
        """For when the first encoder has turned out slower than was guessed. False if no less would do."""
        state, costs = self._state, self.policy.costs
        costs.measured.clear()  # They are of rows as they were read until now. The speed stays.
        less = reading.in_time(state.decisions.windowing, self._can_probe)
        if less == state.decisions.windowing or not self._can_probe(less):
            return False
        state.decisions.keep(less)
        costs.tokens_a_row = self._tokens_a_row(less)
        state.decide(f"This machine is slower than was guessed, so encoders read only {self._in_words(less)}.")
        return True

    def _in_words(self, windowing: Windowing) -> str:
        return f"{reading.in_words(windowing)} of each text, about {self._lengths.share_read(windowing):.0%} of it"

    def windowing(self, candidate: Candidate) -> Windowing:
        return reading.with_context(self._state.decisions.windowing, candidate.context)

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
