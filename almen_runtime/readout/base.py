"""The readout of a row that is one sequence: a text or a pair. The others override what differs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from ..arrays import Array, starts_of
from ..errors import InputError
from ..rows.cells import read_rows
from ..rows.roles import Roles
from ..rows.split import Split
from ..tables import Table
from ..text.truncation import TokenizedRows, longest_first
from .encoded import Encoded
from .outputs import Outputs, SequenceOutputs
from .pools import Pooling, log_mean_exp, mean, outlier_mean

Sequences = list[tuple[str, ...]]
"""Each is a text, or a pair for the tokenizer to join."""


class Readout:
    """How a row becomes sequences, and how their outputs become the row's. Training and every back end share it."""

    outputs: type[Outputs] = SequenceOutputs
    reads_tokens = False
    """Whether a row may be a list of tokens, as in a CoNLL file."""
    takes_features = True
    """Whether the models can read columns beside the text."""
    needs_offsets = False
    """Whether answers point into the text, which then takes no cleaning or template."""
    reads_whole_text = False
    """Whether a text over the max length is read in windows, and not cut."""
    poolings: ClassVar[Mapping[str, Pooling]] = {"peak": log_mean_exp, "mean": mean}
    """The ways in which the outputs of a long text's passages can become the text's."""

    # From a table to rows

    def read_rows(self, table: Table, roles: Roles) -> Split:
        return read_rows(table, roles)

    def cells_of(self, row: Any) -> list[Any]:
        """Of a row that a program gives in a list."""
        return list(row) if isinstance(row, list | tuple) else [row]

    # From rows to sequences

    def placeholders(self, roles: Roles) -> tuple[str, ...]:
        """What a template calls each part of a sequence."""
        return ("text", "text_pair")[: len(roles.text_columns)]

    def sequences(self, split: Split) -> Iterator[Sequences]:
        """For each row, what an encoder reads."""
        return ([texts] for texts in split.texts)

    def ngram_sequences(self, split: Split) -> tuple[Sequences, Array]:
        """All that the n-gram model reads, with one sequence for each output, and how many of them each row has."""
        return end_to_end(self.sequences(split))

    # From sequences to tokens

    def outputs_in(self, rows: Split, tokens: dict[str, Any]) -> Outputs:
        """Where the model answers in these rows. `tokens` is what the tokenizer gave for them."""
        return SequenceOutputs()

    def truncation_ranks(self, rows: TokenizedRows) -> Array:
        return longest_first(rows)

    def within(self, max_length: int, full: Encoded, needs: Array) -> Encoded:
        """Rows with no sequence over the max length. `needs` is as in `Tokenized`."""
        specials = int(np.add.reduceat(needs == 0, full.sequence_starts[:-1], dtype=np.int64).max())
        if max_length < specials:
            raise InputError(
                f"A max length of {max_length} can't hold the tokenizer's {specials} special tokens. "
                "Raise --max-lengths."
            )
        kept = needs <= max_length
        types = None if full.type_ids is None else full.type_ids[kept]
        starts = starts_of(np.minimum(full.lengths, max_length))
        return replace(full, token_ids=full.token_ids[kept], type_ids=types, sequence_starts=starts)

    # From lines of logits to rows

    def line_ids(self, split: Split) -> list[str]:
        return split.ids

    def row_ids(self, line_ids: list[str]) -> list[str]:
        return line_ids

    def by_row(self, lines: Array, line_ids: list[str]) -> Array:
        """From a value for each line of logits, to one for each row, as `Split.labels` has them."""
        return lines


class NumberReadout(Readout):
    """Its output is a number in the labels' own unit, and no logit."""

    poolings: ClassVar[Mapping[str, Pooling]] = {"peak": outlier_mean, "mean": mean}


def end_to_end(rows: Iterator[Sequences]) -> tuple[Sequences, Array]:
    listed = list(rows)
    return list(chain.from_iterable(listed)), np.array([len(row) for row in listed])
