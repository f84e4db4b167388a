"""Tokenizing a split once, and cutting the result to any max length."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ..arrays import starts_of
from ..features.written import text_alone
from ..rows.split import Split
from ..rows.task_info import TaskInfo
from ..text.cleaning import clean_split
from ..text.truncation import UNCUT, TokenizedRows
from .base import Readout, Sequences
from .encoded import Encoded
from .kinds import readout_of
from .leads import NO_LEADS, NoLeads, leads_of
from .long_sequences import Windowing, in_pooled_windows, window_places
from .templates import check_template, render

CHUNK_CHARACTERS = 200_000
"""A tokenizer's output takes hundreds of bytes a token, so it is turned into arrays a chunk at a time."""

Rows = list[Sequences]


@dataclass(frozen=True)
class Truncation:
    rows: int
    truncated: int
    """The rows that lose a token."""
    indistinct: int
    """The rows in which options that differed become identical."""


@dataclass(frozen=True, eq=False)
class Tokenized:
    """A split at its full length."""

    full: Encoded
    needs: np.ndarray
    """Parallel to `full.token_ids`: the least max length that keeps the token, and 0 for special tokens."""
    special_tokens: int
    """How many special tokens a sequence has."""
    readout: Readout
    leads: NoLeads = NO_LEADS
    """`full` is without them."""

    def __len__(self) -> int:
        return len(self.full)

    @property
    def longest(self) -> int:
        return int(self.full.lengths.max(initial=0)) + self.leads.room

    def cut(self, max_length: int) -> Encoded:
        if max_length >= self.longest:
            return self.leads.before(self.full, max_length)
        rows = self.readout.within(max_length - self.leads.room_in(max_length), self.full, self.needs)
        return self.leads.before(rows, max_length)

    def read(self, windowing: Windowing) -> Encoded:
        if windowing.windows == 1 or not len(self):
            return self.cut(windowing.max_length)
        pooling = self.readout.poolings[windowing.pooling]
        rows = in_pooled_windows(self.full, self.needs, self._after_leads(windowing), pooling)
        return self.leads.before(rows, windowing.max_length)

    def _after_leads(self, windowing: Windowing) -> Windowing:
        return replace(windowing, max_length=windowing.max_length - self.leads.room_in(windowing.max_length))

    def _is_read(self, windowing: Windowing) -> np.ndarray:
        """For each token."""
        if self.readout.reads_whole_text or windowing.max_length >= self.longest:
            return np.ones(len(self.needs), bool)
        windowing = self._after_leads(windowing)
        if windowing.windows == 1:
            return self.needs <= windowing.max_length
        is_read = np.zeros(len(self.needs), bool)
        for places in chain.from_iterable(window_places(self.full, self.needs, windowing)):
            is_read[places] = True
        return is_read

    def share_read(self, windowing: Windowing) -> float:
        """Of the texts' tokens."""
        return 1 - int((~self._is_read(windowing)).sum()) / max(1, int(np.count_nonzero(self.needs)))

    def truncation(self, max_length: int, windows: int = 1) -> Truncation:
        if max_length >= self.longest or self.readout.reads_whole_text:
            return Truncation(len(self), 0, 0)
        windowing = Windowing(max_length, windows)
        full, cut = self.full, self.read(windowing)
        truncated = ~np.logical_and.reduceat(self._is_read(windowing), full.sequence_starts[full.row_starts[:-1]])
        at_risk = np.flatnonzero(truncated & (np.diff(full.row_starts) > 1)).tolist()
        indistinct = sum(_distinct(cut, row) < _distinct(full, row) for row in at_risk)
        return Truncation(len(self), int(truncated.sum()), indistinct)


def tokenize(
    split: Split, info: TaskInfo, tokenizer: Any, *, cleaning: str = "none", template: str | None = None
) -> Tokenized:
    """Clean the cells, fill in the template (None: the task's own; "": none) and tokenize, without truncating."""
    template, readout = info.template if template is None else template, readout_of(info)
    check_template(template, info)
    chunks, done = [], 0
    for sequences in _chunks(render(text_alone(info.features, clean_split(split, cleaning)), info, template)):
        rows = split if len(sequences) == len(split) else split.take(np.arange(done, done + len(sequences)))
        chunks.append(_tokenize_chunk(rows, sequences, tokenizer, readout))
        done += len(sequences)
    if not chunks:
        nothing = np.zeros(0, np.int32)
        empty = Encoded(nothing, None, starts_of(nothing), starts_of(nothing), split.labels)
        return Tokenized(empty, nothing, 0, readout)
    types = [chunk.full.type_ids for chunk in chunks if chunk.full.type_ids is not None]
    full = Encoded(
        token_ids=np.concatenate([chunk.full.token_ids for chunk in chunks]),
        type_ids=np.concatenate(types) if types else None,
        sequence_starts=starts_of(np.concatenate([chunk.full.lengths for chunk in chunks])),
        row_starts=starts_of(np.concatenate([np.diff(chunk.full.row_starts) for chunk in chunks])),
        labels=split.labels,
        soft_labels=split.soft_labels,
        outputs=reduce(readout.outputs.joined, (chunk.full.outputs for chunk in chunks)),
    )
    needs = np.concatenate([chunk.needs for chunk in chunks])
    return Tokenized(
        full, needs, max(chunk.special_tokens for chunk in chunks), readout, leads_of(info.features, split, tokenizer)
    )


def _chunks(rows: Iterator[Sequences]) -> Iterator[Rows]:
    chunk: Rows = []
    size = 0
    for row in rows:
        chunk.append(row)
        size += sum(len(text) + 10 for sequence in row for text in sequence)
        if size >= CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _tokenize_chunk(split: Split, rows: Rows, tokenizer: Any, readout: Readout) -> Tokenized:
    sides = [list(side) for side in zip(*chain.from_iterable(rows), strict=True)]
    output = tokenizer(*sides, return_special_tokens_mask=True, return_offsets_mapping=readout.needs_offsets, **UNCUT)
    ids, masks = output["input_ids"], output["special_tokens_mask"]
    for sequence in (sequence for sequence, tokens in enumerate(ids) if not tokens):
        # A decoder's tokenizer may add no special token, and an empty text would leave the model nothing to read.
        ids[sequence], masks[sequence] = [tokenizer.eos_token_id or 0], [1]
        output.get("token_type_ids", {sequence: []})[sequence].append(0)
    lengths = np.array([len(tokens) for tokens in ids])
    specials = np.array([sum(mask) for mask in masks])
    row_starts = starts_of(np.array([len(row) for row in rows]))
    ranks = readout.truncation_ranks(TokenizedRows(tokenizer, sides, ids, masks, lengths - specials, row_starts))
    needs = np.zeros(lengths.sum(), np.min_scalar_type(lengths.max()))
    needs[~_flat(masks, np.bool_)] = ranks + np.repeat(specials, lengths - specials) + 1
    types = _flat(output["token_type_ids"], np.int8) if "token_type_ids" in output else None
    full = Encoded(_flat(ids, np.int32), types, starts_of(lengths), row_starts, None, readout.outputs_in(split, output))
    return Tokenized(full, needs, int(specials.max()), readout)


def _flat(lists: Any, dtype: Any) -> np.ndarray:
    return np.fromiter(chain.from_iterable(lists), dtype)


def _distinct(encoded: Encoded, row: int) -> int:
    bounds = encoded.sequence_starts[encoded.row_starts[row] : encoded.row_starts[row + 1] + 1].tolist()
    return len({encoded.token_ids[start:stop].tobytes() for start, stop in pairwise(bounds)})
