"""Which rows repeat each other, and which must stay together for that or for a text that they share."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from almen_runtime.arrays import Array, numbered
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import text_key
from tune_almen.leaks.near_duplicates import near_duplicates
from tune_almen.leaks.resent_rows import as_compared
from tune_almen.leaks.word_hashes import texts_of

LARGEST_SHARE = 0.1
"""More rows than this share, and than `ALWAYS_SMALL`, are a form that was filled in, and no one text sent again."""
ALWAYS_SMALL = 10
LEAST_AGREEMENT = 0.7
"""So are more than `ALWAYS_SMALL` like rows of which fewer than this share have one label: their details decide."""


def repeats_in(rows: Split, strata: Array, *, by_labels: bool) -> Array:
    """A number for each row, the same for near-duplicates. The order of a pair or of options does not count.

    `strata` are the labels of the first rows, or of all. `by_labels` lets them show which rewordings are repeats.
    """
    cells = texts_of(rows)
    # Rows that share a long premise are alike too, so only single texts can be judged by their labels.
    near = near_duplicates(cells, strata if by_labels and len(cells[0]) == 1 else None)
    known = near[: len(strata)]
    sizes, agreeing = np.bincount(known, minlength=near.max() + 1), np.zeros(near.max() + 1, int)
    kinds, counts = np.unique(known * (strata.max() + 1) + strata, return_counts=True)
    np.maximum.at(agreeing, kinds // (strata.max() + 1), counts)
    is_form = (sizes > ALWAYS_SMALL) & ((sizes > LARGEST_SHARE * len(known)) | (agreeing < LEAST_AGREEMENT * sizes))
    return _either(is_form[near], numbered(rows.repeat_keys), near) if is_form.any() else numbered(near.tolist())


def with_same_features(repeats: Array, splits: Iterable[Split], info: TaskInfo) -> Array:
    """For the rows of each split in turn. One text with other features is another row, where those matter."""
    keys = (key for split in splits for key in as_compared(split, info).feature_keys)
    return numbered(zip(repeats.tolist(), keys, strict=True))


def merged(groups: Array, others: Array) -> Array:
    """Rows stay together if either says so. Where that would melt many of the `groups` into one, those alone count."""
    both = _components(groups, others)
    largest = max(ALWAYS_SMALL, LARGEST_SHARE * len(groups))
    return _either(np.bincount(both)[both] > largest, groups, both)


def equal_texts(texts: list[str]) -> Array:
    return numbered(map(text_key, texts))


def like_texts(texts: list[str]) -> Array:
    return near_duplicates([(text,) for text in texts])


def sharing_a_text(split: Split, largest: int, numbers_of: Callable[[list[str]], Array] = equal_texts) -> Array:
    """A number for each row, the same for exact repeats, and for rows that share a premise, a question or the like.

    Where that chains more than `largest` rows, the shared text is a stock phrase and no leak, so only repeats count.
    """
    repeats = numbered(split.repeat_keys)
    cells: Sequence[tuple[str, ...]] = (
        split.choices if split.choices is not None and not split.texts[0] else split.texts
    )
    if split.choices is None and len(cells[0]) == 1:
        return repeats
    rows = np.repeat(np.arange(len(split)), [len(texts) for texts in cells])
    chains = _components(rows, numbers_of([text for texts in cells for text in texts]))
    chains = chains[np.unique(rows, return_index=True)[1]]
    too_long = np.bincount(chains)[chains] > largest
    if len(split.texts[0]) == 2:
        # Stock second texts chain everything, but a first text that repeats is still a leak.
        firsts = numbers_of([texts[0] for texts in split.texts])
        repeats = np.where(np.bincount(firsts)[firsts] > largest, repeats, len(split) + firsts)
    return np.unique(np.where(too_long, len(split) + repeats, chains), return_inverse=True)[1]


def _components(one: Array, other: Array) -> Array:
    """For each place, the number of the set that it is joined to through equal numbers in either array."""
    other = other + one.max() + 1
    links = coo_array((np.ones(len(one), bool), (one, other)), shape=(other.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][one].astype(np.int64)


def _either(takes_first: Array, first: Array, second: Array) -> Array:
    return numbered(np.where(takes_first, -1 - first, second).tolist())
