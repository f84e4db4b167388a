"""From the logits of words to a valid sequence of tags."""

import numpy as np

from ..arrays import Array


def best_valid_tags(logits: Array) -> Array:
    """Viterbi's path, on which an `I-` tag follows only the `B-` or the `I-` of its type."""
    types, tags = logits.shape[1] // 2, logits.argmax(axis=1)
    before = np.append(0, tags[:-1])
    is_invalid = (tags > types) & (before != tags) & (before != tags - types)
    if is_invalid.any():
        is_start = logits[:, -1] == -np.inf
        is_start[0] = True
        starts = np.flatnonzero(is_start)
        faulty, lengths = np.unique(np.cumsum(is_start)[is_invalid] - 1), np.diff(starts, append=len(tags))
        faulty = faulty[np.argsort(-lengths[faulty])]
        _decode(logits, starts[faulty], lengths[faulty], tags)
    return tags


def _decode(logits: Array, starts: Array, lengths: Array, tags: Array) -> None:
    """Into `tags`, all rows at once. The longest come first."""
    types = logits.shape[1] // 2
    opening, inside = slice(1, types + 1), slice(types + 1, None)
    going = len(lengths) - np.searchsorted(lengths[::-1], np.arange(lengths[0]), side="right")
    best = logits[starts].astype(float)
    best[:, inside] = -np.inf
    steps = []
    for place, count in enumerate(going[1:].tolist(), 1):
        own = best[:count]
        steps.append((own.argmax(axis=1), own[:, inside] > own[:, opening]))
        top = own.max(axis=1, keepdims=True)
        own[:, inside] = np.maximum(own[:, inside], own[:, opening])
        own[:, : types + 1] = top
        own += logits[starts[:count] + place]
    state = best.argmax(axis=1)
    for place in range(len(going) - 1, 0, -1):
        (leader, was_inside), own = steps[place - 1], state[: going[place]]
        tags[starts[: len(own)] + place] = own
        goes_on = was_inside[np.arange(len(own)), np.maximum(own - types - 1, 0)]
        own[:] = np.where(own > types, np.where(goes_on, own, own - types), leader)
    tags[starts] = state
