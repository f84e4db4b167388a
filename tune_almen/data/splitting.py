"""Holding out a dev split, cutting folds, and taking seeded subsets."""

from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from almen_runtime.errors import InputError
from almen_runtime.rows.split import Split
from almen_runtime.tables import text_key

Strata = Callable[[np.ndarray], np.ndarray]
"""From the rows' labels to the classes whose shares are kept."""


def default_dev_share(rows: int) -> float:
    """A fifth of a small file, 1,000 rows of a middling one, a tenth of a large one, and at most 5,000 rows."""
    return min(max(rows / 10, min(rows / 5, 1_000)), 5_000) / rows


def hold_out(
    split: Split, share: float, seed: int, source: str, *, keep_classes: bool, strata: Strata = np.asarray
) -> tuple[Split, Split]:
    """Train and dev. Dev gets `share` of each class, as nearly as keeping repeats on one side allows.

    With `keep_classes`, every class stays in train, and gets a dev row if it can spare one.
    """
    classes = strata(split.known_labels)
    counts = np.bincount(classes)
    size = min(max(round(share * len(split)), 1), len(split) - 1)
    wanted = _quotas(counts, size)
    if keep_classes:
        wanted = np.minimum(np.maximum(wanted, 1), counts - 1).clip(0)
    groups = _groups(split, largest=max(10, size // 4))
    by_group = np.argsort(groups, kind="stable")
    labels, starts = classes[by_group].tolist(), [0, *np.cumsum(np.bincount(groups)).tolist()]
    order = np.random.default_rng([seed, 0]).permutation(len(starts) - 1).tolist()
    in_dev = np.zeros(len(order), bool)
    room, missing = wanted.tolist(), int(wanted.sum())

    for group in order:
        if missing == 0:
            break
        members = labels[starts[group] : starts[group + 1]]
        if room[members[0]] and all(room[label] >= count for label, count in Counter(members).items()):
            in_dev[group], missing = True, missing - len(members)
            for label in members:
                room[label] -= 1

    # A class whose groups are all larger than its share takes the smallest one that train can spare.
    taken = wanted - room
    if ((taken == 0) & (wanted > 0)).any():
        for group in sorted(order, key=lambda group: starts[group + 1] - starts[group]):
            members = labels[starts[group] : starts[group + 1]]
            if not in_dev[group] and any(taken[label] == 0 < wanted[label] for label in members):
                after = taken + np.bincount(members, minlength=len(counts))
                if (after < counts)[members].all() if keep_classes else after.sum() < len(split):
                    in_dev[group], taken = True, after
    if not in_dev.any():
        raise InputError(f"{source} has too few different rows to hold out a dev split. Add rows, or give --dev.")
    return split.take(np.flatnonzero(~in_dev[groups])), split.take(np.flatnonzero(in_dev[groups]))


def assign_folds(split: Split, count: int, seed: int, source: str, strata: Strata = np.asarray) -> np.ndarray:
    """A fold for each row. Each class is spread evenly, as nearly as keeping repeats in one fold allows."""
    classes, groups = strata(split.known_labels), _groups(split, largest=max(10, len(split) // count // 4))
    sizes = np.bincount(groups)
    if len(sizes) < count:
        raise InputError(f"{source} has too few different rows for {count} folds. Add rows, or lower --folds.")
    members = np.split(classes[np.argsort(groups, kind="stable")], np.cumsum(sizes)[:-1])
    order = np.random.default_rng([seed, 4]).permutation(len(sizes))
    held, folds = np.zeros((count, classes.max() + 1), int), np.empty(len(sizes), int)
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        folds[group] = np.lexsort((held.sum(axis=1), held[:, members[group]].sum(axis=1)))[0]
        np.add.at(held[folds[group]], members[group], 1)
    return folds[groups]


def subset(
    split: Split, size: int | None, seed: Iterable[int], *, stratified: bool, strata: Strata = np.asarray
) -> Split:
    """At most `size` rows, in their order. If stratified, each label keeps its share, and a row if there is room."""
    if size is None or size >= len(split):
        return split
    order = np.random.default_rng(list(seed)).permutation(len(split))
    if not stratified or split.labels is None:
        return split.take(np.sort(order[:size]))
    labels = strata(split.labels)
    counts = np.bincount(labels)
    quotas = _quotas(counts, size)
    for label in np.flatnonzero((quotas == 0) & (counts > 0)):
        if quotas.max() > 1:
            quotas[quotas.argmax()] -= 1
            quotas[label] = 1
    classes = np.split(order[np.argsort(labels[order], kind="stable")], np.cumsum(counts)[:-1])
    return split.take(np.sort(np.concatenate([rows[:quota] for rows, quota in zip(classes, quotas, strict=True)])))


def _quotas(counts: np.ndarray, size: int) -> np.ndarray:
    """Share out `size` in proportion, by the largest remainders."""
    quotas, remainders = np.divmod(counts * size, counts.sum())
    quotas[np.argsort(-remainders, kind="stable")[: size - quotas.sum()]] += 1
    return quotas


def _numbered(keys: Iterable[str]) -> np.ndarray:
    numbers: dict[str, int] = {}
    return np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int64)


def _groups(split: Split, largest: int) -> np.ndarray:
    """A number for each row, the same for rows that must stay on one side.

    Rows that share a text, such as a premise or a question, stay together. Where that chains more than `largest` rows,
    the shared text is a stock phrase and no leak, so only whole repeats do.
    """
    repeats = _numbered(split.repeat_keys)
    cells = split.choices if split.choices is not None and not split.texts[0] else split.texts
    if split.choices is None and len(cells[0]) == 1:
        return repeats
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows = np.repeat(np.arange(len(split)), [len(texts) for texts in cells])
    texts = len(split) + _numbered(text_key(text) for texts in cells for text in texts)
    links = coo_array((np.ones(len(rows), bool), (rows, texts)), shape=(texts.max() + 1,) * 2)
    chains = connected_components(links, directed=False)[1][: len(split)].astype(np.int64)
    too_long = np.bincount(chains)[chains] > largest
    if len(split.texts[0]) == 2:
        # Stock second texts chain everything, but a first text that repeats is still a leak.
        firsts = _numbered(text_key(texts[0]) for texts in split.texts)
        repeats = np.where(np.bincount(firsts)[firsts] > largest, repeats, len(split) + firsts)
    return np.unique(np.where(too_long, len(split) + repeats, chains), return_inverse=True)[1]
