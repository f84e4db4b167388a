"""Tokenizing a split once, and cutting the result to any max length."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, pairwise
from typing import Any

import numpy as np

from search_spaces import InputError
from tune_almen.data.task import Split, TaskInfo
from tune_almen.data.text.cleaning import clean_split
from tune_almen.data.text.templates import check_template, render
from tune_almen.data.text.truncation import UNCUT, TokenizedRows
from tune_almen.data.text.windows import first_tokens, in_windows
from tune_almen.kinds import kind_of
from tune_almen.kinds.base import TaskKind
from tune_almen.training.encoded import Encoded, Words

CHUNK_CHARACTERS = 200_000
"""A tokenizer's output takes hundreds of bytes a token, so it is turned into arrays a chunk at a time."""

Rows = list[list[tuple[str, ...]]]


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

    def __len__(self) -> int:
        return len(self.full)

    @property
    def longest(self) -> int:
        return int(self.full.lengths.max(initial=0))

    def cut(self, max_length: int) -> Encoded:
        full = self.full
        if max_length >= self.longest:
            return full
        if full.words is not None:
            return in_windows(full, self.needs == 0, max_length)
        if max_length < self.special_tokens:
            raise InputError(
                f"A max length of {max_length} can't hold the tokenizer's {self.special_tokens} special tokens. "
                "Raise --max-lengths."
            )
        kept = self.needs <= max_length
        types = None if full.type_ids is None else full.type_ids[kept]
        starts = _starts(np.minimum(full.lengths, max_length))
        return replace(full, token_ids=full.token_ids[kept], type_ids=types, sequence_starts=starts)

    def truncation(self, max_length: int) -> Truncation:
        if max_length >= self.longest or self.full.words is not None:
            return Truncation(len(self), 0, 0)
        full, cut = self.full, self.cut(max_length)
        truncated = np.maximum.reduceat(full.lengths, full.row_starts[:-1]) > max_length
        at_risk = np.flatnonzero(truncated & (np.diff(full.row_starts) > 1)).tolist()
        indistinct = sum(_distinct(cut, row) < _distinct(full, row) for row in at_risk)
        return Truncation(len(self), int(truncated.sum()), indistinct)


def tokenize(
    split: Split, info: TaskInfo, tokenizer: Any, *, cleaning: str = "none", template: str | None = None
) -> Tokenized:
    """Clean the cells, fill in the template (None: the task's own; "": none) and tokenize, without truncating."""
    template = info.template if template is None else template
    check_template(template, info)
    rows = render(clean_split(split, cleaning), info, template)
    words = kind_of(info).words(split)
    chunks = [_tokenize_chunk(chunk, tokenizer, kind_of(info), words) for chunk in _chunks(rows)]
    if not chunks:
        nothing = np.zeros(0, np.int32)
        return Tokenized(Encoded(nothing, None, _starts(nothing), _starts(nothing), split.labels), nothing, 0)
    types = [chunk.full.type_ids for chunk in chunks if chunk.full.type_ids is not None]
    full = Encoded(
        token_ids=np.concatenate([chunk.full.token_ids for chunk in chunks]),
        type_ids=np.concatenate(types) if types else None,
        sequence_starts=_starts(np.concatenate([chunk.full.lengths for chunk in chunks])),
        row_starts=_starts(np.concatenate([np.diff(chunk.full.row_starts) for chunk in chunks])),
        labels=split.labels,
        soft_labels=split.soft_labels,
        words=None if words is None else reduce(Words.joined, filter(None, (chunk.full.words for chunk in chunks))),
    )
    needs = np.concatenate([chunk.needs for chunk in chunks])
    return Tokenized(full, needs, max(chunk.special_tokens for chunk in chunks))


def _chunks(rows: Iterator[list[tuple[str, ...]]]) -> Iterator[Rows]:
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


def _tokenize_chunk(rows: Rows, tokenizer: Any, kind: TaskKind, words: Iterator[np.ndarray] | None) -> Tokenized:
    """It takes its rows' spans from `words`."""
    sides = [list(side) for side in zip(*chain.from_iterable(rows), strict=True)]
    output = tokenizer(*sides, return_special_tokens_mask=True, return_offsets_mapping=words is not None, **UNCUT)
    ids, masks = output["input_ids"], output["special_tokens_mask"]
    for sequence in (sequence for sequence, tokens in enumerate(ids) if not tokens):
        # A decoder's tokenizer may add no special token, and an empty text would leave the model nothing to read.
        ids[sequence], masks[sequence] = [tokenizer.eos_token_id or 0], [1]
        output.get("token_type_ids", {sequence: []})[sequence].append(0)
    lengths = np.array([len(tokens) for tokens in ids])
    specials = np.array([sum(mask) for mask in masks])
    row_starts = _starts(np.array([len(row) for row in rows]))
    ranks = kind.truncation_ranks(TokenizedRows(tokenizer, sides, ids, masks, lengths - specials, row_starts))
    needs = np.zeros(lengths.sum(), np.min_scalar_type(lengths.max()))
    needs[~_flat(masks, np.bool_)] = ranks + np.repeat(specials, lengths - specials) + 1
    types = _flat(output["token_type_ids"], np.int8) if "token_type_ids" in output else None
    answering = None
    if words is not None:
        firsts = [first_tokens(next(words), *each) for each in zip(output["offset_mapping"], masks, strict=True)]
        answering = Words(np.concatenate(firsts), _starts(np.array(list(map(len, firsts)))))
    full = Encoded(_flat(ids, np.int32), types, _starts(lengths), row_starts, None, answering)
    return Tokenized(full, needs, int(specials.max()))


def _flat(lists: Any, dtype: Any) -> np.ndarray:
    return np.fromiter(chain.from_iterable(lists), dtype)


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def _distinct(encoded: Encoded, row: int) -> int:
    bounds = encoded.sequence_starts[encoded.row_starts[row] : encoded.row_starts[row + 1] + 1].tolist()
    return len({encoded.token_ids[start:stop].tobytes() for start, stop in pairwise(bounds)})
