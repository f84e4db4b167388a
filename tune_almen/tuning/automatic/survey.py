"""The first look at a task and the machine: which encoders can read the text, and what they will cost."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from search_spaces import InputError
from search_spaces.schema import Space
from tune_almen.command import Notify
from tune_almen.data.text.tokenization import tokenize
from tune_almen.kinds import kind_of
from tune_almen.quick.fitting import learning_order
from tune_almen.tuning.automatic import shortlist
from tune_almen.tuning.automatic.costs import Costs, matrix_speed
from tune_almen.tuning.automatic.decisions import Decisions
from tune_almen.tuning.automatic.policy import Policy
from tune_almen.tuning.automatic.shortlist import Candidate, Family
from tune_almen.tuning.planning.defaults import default_max_length
from tune_almen.tuning.planning.plan import Planner

if TYPE_CHECKING:
    from tune_almen.tuning.planning.backbones import CheckedBackbone

_SAMPLE_ROWS = 500
_SHORTEST_MAX_LENGTH = 64


class Survey:
    """It downloads one tokenizer, or the configs of the user's own candidates, and no weights."""

    def __init__(
        self,
        planner: Planner,
        space: Space,
        named: Sequence[str],
        decisions: Decisions,
        decide: Callable[[str], None],
        notify: Notify,
    ) -> None:
        self._planner, self._notify, task = planner, notify, planner.task
        self.families: list[Family] = []
        """The likeliest first. An encoder that turns out to be unusable is taken out."""
        sample, is_first_look = task.train.take(learning_order(task)[:_SAMPLE_ROWS]), decisions.max_length is None
        rows = list(kind_of(task.info).sequences(sample))
        readers = [found for name in named or [shortlist.ENGLISH_READER.name] if (found := self._peek(name))]
        english = shortlist.whole_word_share(chain(*chain(*rows)), readers[0].tokenizer) if readers else 1.0
        if named:
            own = sorted(
                (Candidate(each.name, each.layers, each.hidden_size) for each in readers), key=lambda c: c.work
            )
            self.families = [(candidate,) for candidate in own]
        elif readers:
            self.families = shortlist.families(english, compares_texts=len(rows[0]) > 1 or len(rows[0][0]) > 1)
            if is_first_look:
                which = "English" if english >= shortlist.ENGLISH else "multilingual"
                both = " and English" * (shortlist.NOT_ENGLISH <= english < shortlist.ENGLISH)
                decide(
                    f"Try {which}{both} encoders, since an English tokenizer knows {english:.0%} of the words whole."
                )

        # An English tokenizer cuts other languages into about twice as many tokens as a multilingual one.
        lengths = tokenize(sample, task.info, readers[0].tokenizer).full.lengths if readers else np.ones(1)
        lengths = lengths * (0.6 if english < shortlist.NOT_ENGLISH and not named else 1)
        sizes = {"test": 0} | {name: len(split) for name, split in task.splits.items()}
        speed = matrix_speed(planner.own_device, space.training.precision)
        costs = Costs(sizes, task.fold_count, space.search.refit, planner.gpu, 0.0, speed)
        under = (
            planner.data.epoch_rows("under")
            if task.info.positive is not None and task.info.metric != "accuracy"
            else None
        )
        self.policy = Policy(
            costs, planner.data.head.outputs, under if under and under < 0.8 * sizes["train"] else None
        )

        def cut_to(max_length: int) -> float:
            return float(np.minimum(lengths, max_length).sum() / len(sample))

        length = full = decisions.max_length or default_max_length(planner.gpu_defaults)
        costs.tokens_a_row = cut_to(length)
        while is_first_look and self.families and length > _SHORTEST_MAX_LENGTH:
            has_time = self.policy.tunable(self.families[0][:1], decisions.budget / 2)
            if has_time or cut_to(length // 2) > 0.8 * cut_to(length):
                break
            length //= 2
            costs.tokens_a_row = cut_to(length)
        decisions.max_length = length
        if length < full:
            decide(f"Read the first {length} tokens of each text, since {full} would leave too little time to train.")

    def _peek(self, name: str) -> "CheckedBackbone | None":
        try:
            return self._planner.checked(name, weights=False)
        except InputError as error:
            self._notify(f"Warning: {error} The search goes on without it.")
            return None

    def usable(self, candidate: Candidate) -> bool:
        """Download it, or else say why not and take it out."""
        try:
            self._planner.checked(candidate.name)
        except InputError as error:
            self._notify(f"Warning: {error} The search goes on without it.")
            self.families[:] = [tuple(each for each in family if each != candidate) for family in self.families]
            return False
        return True
