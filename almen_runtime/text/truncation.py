"""The order in which a sequence keeps its tokens as the max length grows.

Each order gives a rank, from 0, to each token that is not a special one. A sequence with room for `n` such tokens
keeps those whose rank is below `n`, so one tokenization serves every max length.
"""

from itertools import chain, compress, pairwise
from typing import Any, NamedTuple

import numpy as np

UNCUT = {"padding": False, "truncation": False, "return_attention_mask": False, "verbose": False}


class TokenizedRows(NamedTuple):
    tokenizer: Any
    sides: list[list[str]]
    """The first text of each sequence, and for pairs the second."""
    ids: list[list[int]]
    special_masks: list[list[int]]
    lengths: np.ndarray
    """Without the special tokens."""
    row_starts: np.ndarray


def longest_first(rows: TokenizedRows) -> np.ndarray:
    """The tokenizers' own truncation.

    The two texts of a pair take turns, the longer one first (the second, if they are equal), until the shorter ends.
    In a tokenizer that is written in Python, the first text always begins.
    """
    lengths = first_lengths = rows.lengths
    if len(rows.sides) == 2:
        firsts = rows.tokenizer(rows.sides[0], add_special_tokens=False, **UNCUT)["input_ids"]
        first_lengths = np.array([len(tokens) for tokens in firsts])
    position = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    first, second = np.repeat(first_lengths, lengths), np.repeat(lengths - first_lengths, lengths)
    in_first = position < first
    index = np.where(in_first, position, position - first)
    if rows.tokenizer.truncation_side == "left":
        index = np.where(in_first, first, second) - 1 - index
    shorter = np.minimum(first, second)
    begins = in_first == (first > second) if rows.tokenizer.is_fast else in_first
    return np.where(index < shorter, 2 * index + np.where(begins, 0, 1), shorter + index)


def shared_tokens_first(rows: TokenizedRows) -> np.ndarray:
    """Cut what a row's sequences have in common before what tells them apart."""
    pairs = zip(rows.ids, rows.special_masks, strict=True)
    texts = [list(compress(tokens, (not special for special in mask))) for tokens, mask in pairs]
    by_row = (_option_ranks(texts[start:stop]) for start, stop in pairwise(rows.row_starts.tolist()))
    return np.fromiter(chain.from_iterable(chain.from_iterable(by_row)), np.int64)


def _option_ranks(options: list[list[int]]) -> list[list[int]]:
    """For the sequences of one row.

    First come the tokens at which an option parts from each of the others, then the rest of its own stretch, and last
    what all the options start and end with, nearest to that stretch first.
    """
    start = _common(min(options), max(options))
    tails = [tokens[start:][::-1] for tokens in options]
    end = _common(min(tails), max(tails))
    ranks = []
    for tokens, parts_at in zip(options, _first_differences(options), strict=True):
        stop = len(tokens) - end
        own = [n for n in range(start, stop) if n in parts_at] + [n for n in range(start, stop) if n not in parts_at]
        turns = min(start, end)
        shared = [position for step in range(turns) for position in (start - 1 - step, stop + step)]
        order = [*own, *shared, *range(start - 1 - turns, -1, -1), *range(stop + turns, len(tokens))]
        ranks.append(sorted(range(len(tokens)), key=order.__getitem__))
    return ranks


def _common(one: list[int], other: list[int]) -> int:
    """The length of the shared start."""
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _first_differences(options: list[list[int]]) -> list[set[int]]:
    """For each option, the positions at which it first differs from each other one."""
    # In sorted order, two options share the least of what the neighbours between them share.
    order = sorted(range(len(options)), key=options.__getitem__)
    neighbours = [_common(options[a], options[b]) for a, b in pairwise(order)]
    differences: list[set[int]] = [set() for _ in options]
    for low, one in enumerate(order):
        position = len(options[one])
        for other, shared in zip(order[low + 1 :], neighbours[low:], strict=True):
            position = min(position, shared)
            differences[one].add(position)
            differences[other].add(position)
    return differences
