"""The first look at a task and a worker: which encoders can read the text, how much of it, and at what cost."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from almen_runtime.errors import InputError
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.long_sequences import Windowing
from almen_runtime.readout.tokenization import tokenize
from almen_runtime.wording import duration
from tune_almen.backbone import CheckedBackbone
from tune_almen.kinds import kind_of
from tune_almen.long_texts import has_long_texts
from tune_almen.quick import reading
from tune_almen.quick.fitting import first_few, learning_order
from tune_almen.quick.ngram_costs import ngram_seconds_a_row
from tune_almen.quick.trees import can_have_trees
from tune_almen.task import Task
from tune_almen.tuning.jobs import Finding, SurveyJob
from tune_almen.tuning.planning.allocation import fits_in_memory
from tune_almen.tuning.planning.defaults import default_max_length
from tune_almen.tuning.strategies.automatic import shortlist
from tune_almen.tuning.strategies.automatic.belief import TaskShape
from tune_almen.tuning.strategies.automatic.costs import Costs
from tune_almen.tuning.strategies.automatic.options import Options
from tune_almen.tuning.strategies.automatic.pieces import Piece
from tune_almen.tuning.strategies.automatic.shortlist import Candidate
from tune_almen.tuning.strategies.automatic.state import SearchState

_SAMPLE_ROWS = 500
"""Enough to tell the language and the mean length, and tokenized at once."""
_CHARACTERS_A_TOKEN, _SPECIAL_TOKENS = 4, 2
"""The usual figures for English, for when no tokenizer can be had."""
_MULTILINGUAL_TOKEN_SHARE = 0.6
"""An English tokenizer cuts other languages into more tokens than a multilingual one does."""
_TUNING_SHARE, _TUNING_ROWS = 0.5, 2000
"""Texts are cut until the smallest encoder can be fine-tuned on so many rows in this share of the budget."""
_PROBING_SHARE = 0.8
"""Long texts get no more windows than let it be probed in this share of the time left."""
_LARGEST_VOCABULARY = 130_000
"""That of DeBERTa-v3. An encoder's size is judged before anything of it is downloaded."""
_COPIES_IN_MEMORY = 5
"""The pretrained weights, the trained ones, their gradients and AdamW's two moments."""
_COPIES_ON_DISK = 10
"""The download, the member, two candidates for it, and two checkpoints of three copies each."""


def shape_of(task: Task) -> TaskShape:
    head = kind_of(task.info).head(task.info)
    (row,) = readout_of(task.info).sequences(task.train.take(np.arange(1)))
    kind = "options" if len(row) > 1 else "pair" if len(row[0]) > 1 else "text"
    classes = max(2, head.outputs) if kind_of(task.info).has_classes else 2
    return TaskShape("words" if head.level == "token" else kind, classes, len(task.train))


class Survey:
    """It downloads one tokenizer, or those of the user's own candidates. A worker then does its `job`."""

    def __init__(self, state: SearchState) -> None:
        self._state, self._unusable = state, state.decisions.skipped
        self.too_slow: set[str] = set()
        """The encoders that were given up for lack of time."""
        self.ngrams_can_grow = True
        planner, task, named = state.planner, state.planner.task, state.base.candidates
        sample = task.train.take(first_few(task, learning_order(task)[:_SAMPLE_ROWS]))
        sequences, readers = list(chain(*readout_of(task.info).sequences(sample))), self._readers(named)
        self._english = 1.0 if named else self._english_share(chain(*sequences), readers)
        self._encoders = list(map(shortlist.candidate_of, readers)) if named else shortlist.for_language(self._english)
        self._smallest = min(self._encoders, key=lambda each: each.layer_parameters, default=shortlist.NO_ENCODER)
        """It sets how much of each text is read, and for how much of test the budget pays."""
        self.shape = shape_of(task)

        if readers:
            tokens = tokenize(sample, task.info, readers[0].tokenizer)
            lengths, self._lead = tokens.full.lengths, tokens.leads.room
        else:
            lengths = np.array([_SPECIAL_TOKENS + len("".join(texts)) // _CHARACTERS_A_TOKEN for texts in sequences])
            self._lead = 0
        if self._english < shortlist.NOT_ENGLISH:
            lengths = lengths * _MULTILINGUAL_TOKEN_SHARE
        self._lengths = reading.TextLengths(lengths, len(sample))
        self._longest = default_max_length(planner.gpu_defaults)
        self._reads_whole_text = readout_of(task.info).reads_whole_text
        is_open = state.decisions.max_length is None and not self._reads_whole_text and has_long_texts(task)
        texts = reading.LongTexts(self._lengths, self._longest, sum(map(len, chain(*sequences))) / lengths.sum())
        self.job = SurveyJob(texts if is_open and self._encoders else None)

        sizes = {name: len(split) for name, split in task.splits.items()}
        self.costs = Costs(
            rows={"test": 0, "sample": len(planner.data.sample.rows)} | sizes,
            outputs=planner.data.head.outputs,
            tokens_a_row=0.0,  # It follows from the max length.
            speed=0.0,  # The worker measures it.
            ngrams_a_row=ngram_seconds_a_row(task),
            folds=task.fold_count,
            refit=state.base.search.refit,
            gpu=planner.gpu,
            lead_tokens=self._lead * len(sequences) / len(sample),
            has_trees=can_have_trees(task),
        )

    @property
    def is_complete(self) -> bool:
        return self.costs.speed > 0

    def complete(self, finding: Finding) -> None:
        decisions = self._state.decisions
        self.costs.speed = finding.speed
        if decisions.max_length is None:
            decisions.keep(reading.with_room_for(self._lead, self._choose_windowing(finding.need)))
        self.costs = self._costs_with(decisions.windowing)
        self.shape = replace(self.shape, is_windowed=decisions.windows > 1)
        self._add_to_shortlist()
        if (share := self.costs.paid_test_share) < 1:
            seconds = self.costs.test(Piece("probe", self._smallest))
            self._state.decide(
                f"Scoring test takes an encoder {duration(seconds)} or more. So that there is time to train, "
                f"{1 - share:.0%} of that comes on top of the budget. Without --test, the search keeps to it."
            )

    def _add_to_shortlist(self) -> None:
        """The English encoder that suits long texts, or the one that suits a hurry."""
        decisions = self._state.decisions
        if self._state.base.candidates or self._english < shortlist.ENGLISH:
            return
        is_long = decisions.windows > reading.ENDS
        further = shortlist.LONG_CONTEXT if is_long else shortlist.SHALLOW
        is_in_run = any(each["name"] == further.name for each in (*decisions.probes, *decisions.backbones))
        if further not in self._encoders and (is_long or is_in_run or not self._can_probe(decisions.windowing)):
            self._encoders.append(further)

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

    def _costs_with(self, windowing: Windowing) -> Costs:
        lengths = self._lengths
        tokens = lengths.tokens.sum() / lengths.rows if self._reads_whole_text else lengths.tokens_a_row(windowing)
        costs = replace(self.costs, tokens_a_row=tokens, sequence_length=min(tokens, windowing.max_length))
        costs.limit_test(self._smallest, self._state.decisions.budget)
        return costs

    def _can_tune(self, windowing: Windowing) -> bool:
        options, piece = Options(self._costs_with(windowing), []), Piece("tune", self._smallest, is_frozen=True)
        piece = replace(piece, rows=min(_TUNING_ROWS, options.most_rows(piece)))
        return options.costs.of(piece) <= _TUNING_SHARE * self._state.decisions.budget

    def _can_probe(self, windowing: Windowing) -> bool:
        options, piece = Options(self._costs_with(windowing), []), Piece("probe", self._smallest)
        piece = replace(piece, rows=options.least_rows(piece))
        return options.costs.of(piece) <= _PROBING_SHARE * self._state.seconds_left

    def _choose_windowing(self, need: reading.Need | None) -> Windowing:
        if self._reads_whole_text or not self._encoders:  # A shorter length would save nothing.
            return Windowing(self._longest)
        if need is None:
            chosen = reading.for_short_texts(self._lengths, self._longest, self._can_tune)
            if chosen.max_length < self._longest:
                self._state.decide(f"Read {self._in_words(chosen)}, since {self._longest} would take too long.")
            return chosen
        chosen = reading.for_long_texts(need, self._can_tune, self._can_probe)
        is_less = self._lengths.tokens_a_row(chosen) < self._lengths.tokens_a_row(need.least)
        hurry = " A new search with a longer --time-budget would let them read more." if is_less else ""
        self._state.decide(f"{need.finding} Encoders read {self._in_words(chosen)}.{hurry}")
        return chosen

    def read_less(self) -> None:
        """For when the first encoder has turned out slower than was reckoned."""
        state = self._state
        less = reading.in_time(state.decisions.windowing, self._can_probe)
        if less != state.decisions.windowing and self._can_probe(less):
            state.decisions.keep(less)
            state.decide(f"This machine is slower than was reckoned, so encoders read only {self._in_words(less)}.")
        self.costs = self._costs_with(state.decisions.windowing)
        self._add_to_shortlist()

    def _in_words(self, windowing: Windowing) -> str:
        return f"{reading.in_words(windowing)} of each text, about {self._lengths.share_read(windowing):.0%} of it"

    def windowing(self, encoder: Candidate) -> Windowing:
        chosen = reading.with_context(self._state.decisions.windowing, encoder.context)
        limit = self._state.planner.checked(encoder.name).length_limit
        return replace(chosen, max_length=min(chosen.max_length, limit))

    def _checked(self, name: str, *, weights: bool) -> CheckedBackbone | None:
        try:
            return None if name in self._unusable else self._state.planner.checked(name, weights=weights)
        except InputError as error:
            self._state.leave_out(name, str(error))
            return None

    def usable(self, encoder: Candidate) -> bool:
        """Download it, or else say why not and leave it out."""
        return self._checked(encoder.name, weights=True) is not None

    @property
    def by_name(self) -> dict[str, Candidate]:
        return {each.name: each for each in self._encoders}

    def options(self) -> Options:
        encoders = [each for each in self._encoders if each.name not in (*self._unusable, *self.too_slow)]
        too_large = frozenset(each.name for each in encoders if not self._has_room(each))
        return Options(self.costs, encoders, too_large, self.ngrams_can_grow)

    def _has_room(self, encoder: Candidate) -> bool:
        planner, writer = self._state.planner, self._state.writer
        size = 4 * (encoder.layer_parameters + _LARGEST_VOCABULARY * encoder.width) * planner.task.fold_count
        has_disk = writer is None or _COPIES_ON_DISK * size < shutil.disk_usage(writer.run.folder).free
        return has_disk and fits_in_memory(planner.machines, planner.widest(self._state.base), _COPIES_IN_MEMORY * size)
