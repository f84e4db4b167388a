"""Words among tokens, and reading a long text in windows that overlap, so that no word goes without an answer."""

from collections.abc import Sequence

import numpy as np

from ..arrays import offsets
from ..errors import InputError
from .encoded import Encoded
from .outputs import WordOutputs

_OVERLAP = 0.25


def first_tokens(spans: np.ndarray, token_spans: Sequence[tuple[int, int]], is_special: Sequence[int]) -> np.ndarray:
    """The place of each word's first token. Words may share one, and a word that has none takes its neighbour's."""
    places = np.flatnonzero(~np.array(is_special, bool))
    if not len(places):
        return np.zeros(len(spans), np.int32)
    ends = np.maximum.accumulate(np.array(token_spans)[places, 1])
    return places[np.searchsorted(ends, spans[:, 0], side="right").clip(max=len(places) - 1)].astype(np.int32)


def in_windows(full: Encoded, is_special: np.ndarray, max_length: int) -> Encoded:
    """From one sequence a row. Each word is answered by the window in which it is farthest from an end."""
    assert isinstance(full.outputs, WordOutputs)
    places, lengths, words, word_counts, window_counts = [], [], [], [], []
    for row, (start, length) in enumerate(zip(full.sequence_starts.tolist(), full.lengths.tolist(), strict=False)):
        own = full.outputs.tokens[full.outputs.starts[row] : full.outputs.starts[row + 1]]
        cut = [(np.arange(length), own)]
        if length > max_length:
            cut = _windows(is_special[start : start + length], own, max_length)
        places += [start + tokens for tokens, _ in cut]
        lengths += [len(tokens) for tokens, _ in cut]
        words += [each for _, each in cut]
        word_counts += [len(each) for _, each in cut]
        window_counts.append(len(cut))
    taken = np.concatenate(places)
    return Encoded(
        full.token_ids[taken],
        None if full.type_ids is None else full.type_ids[taken],
        np.cumsum([0, *lengths]),
        np.cumsum([0, *window_counts]),
        full.labels,
        type(full.outputs)(np.concatenate(words), np.cumsum([0, *word_counts])),
        full.soft_labels,
    )


def _windows(is_special: np.ndarray, words: np.ndarray, max_length: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each window's places in the sequence, and its words' places in it."""
    first, last = np.flatnonzero(~is_special)[[0, -1]].tolist()
    before, after = np.arange(first), np.arange(last + 1, len(is_special))
    room, size = max_length - len(before) - len(after), last + 1 - first
    if room < 1:
        raise InputError(f"A max length of {max_length} holds only special tokens. Raise --max-lengths.")
    count = 1 + int(np.ceil((size - room) / max(1, int(room * (1 - _OVERLAP)))))
    starts = first + np.linspace(0, size - room, count).round().astype(int)
    owners = np.searchsorted((starts[:-1] + starts[1:] + room) // 2, words, side="right")
    own = np.split(words - starts[owners] + first, np.searchsorted(owners, np.arange(1, count)))
    inner = offsets(np.array([room]))
    return [
        (np.concatenate([before, start + inner, after]), each)
        for start, each in zip(starts, own, strict=True)
        if len(each)
    ]
