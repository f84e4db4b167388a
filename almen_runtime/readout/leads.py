"""The tokens of a row's features. They go before each of its sequences, once those have been cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from ..arrays import Array, runs, starts_of
from ..features.written import leads, longest_lead
from ..rows.feature import Feature
from ..rows.roles import FEATURE
from ..rows.split import Split
from ..text.truncation import UNCUT
from .encoded import Encoded

_SLACK = 1.2
"""For values that take more tokens than the longest one does."""
_LEAST_FOR_TEXT, _MOST_SHARE = 8, 0.75


class NoLeads:
    room = 0

    def room_in(self, max_length: int) -> int:
        return 0

    def before(self, rows: Encoded, max_length: int) -> Encoded:
        return rows


NO_LEADS = NoLeads()


@dataclass(frozen=True, eq=False)
class Leads(NoLeads):
    token_ids: Array
    starts: Array
    """Of each row's."""
    place: int
    """How many special tokens stand before a text."""
    room: int = 0
    """The tokens that are kept free for a lead. They are as many for any rows, so that no answer depends on others."""

    def room_in(self, max_length: int) -> int:
        return max(0, min(self.room, int(_MOST_SHARE * max_length), max_length - _LEAST_FOR_TEXT))

    def before(self, rows: Encoded, max_length: int) -> Encoded:
        """A lead that is longer than its room takes what its sequence leaves free."""
        owners = np.repeat(np.arange(len(rows)), np.diff(rows.row_starts))
        counts = np.minimum(np.diff(self.starts)[owners], max_length - rows.lengths)
        places = np.repeat(rows.sequence_starts[:-1] + self.place, counts)
        return replace(
            rows,
            token_ids=np.insert(rows.token_ids, places, self.token_ids[runs(self.starts[owners], counts)]),
            type_ids=None if rows.type_ids is None else np.insert(rows.type_ids, places, 0),
            sequence_starts=starts_of(rows.lengths + counts),
        )


def leads_of(features: Sequence[Feature], rows: Split, tokenizer: Any) -> NoLeads:
    if FEATURE.name not in rows.carried or not len(rows) or not (longest := longest_lead(features)):
        return NO_LEADS
    *tokens, most = tokenizer([*leads(features, rows), longest], add_special_tokens=False, **UNCUT)["input_ids"]
    (is_special,) = tokenizer([longest], return_special_tokens_mask=True, **UNCUT)["special_tokens_mask"]
    token_ids, starts = np.fromiter(chain.from_iterable(tokens), np.int32), starts_of(np.array(list(map(len, tokens))))
    return Leads(token_ids, starts, is_special.index(0), round(_SLACK * len(most)))
