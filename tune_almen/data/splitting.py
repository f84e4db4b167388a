"""Holding out a dev split, cutting folds, and taking seeded subsets."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from almen_runtime.arrays import offsets
from almen_runtime.errors import InputError
from almen_runtime.rows.split import Split
from tune_almen.leaks.repeats import sharing_a_text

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
    groups = groups_of(split, size)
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
        raise InputError(
            f"{source} has too few different rows to hold out a dev split. Add rows, or give others as --dev."
        )
    return split.take(np.flatnonzero(~in_dev[groups])), split.take(np.flatnonzero(in_dev[groups]))


def hold_out_in_order(
    split: Split, share: float, ranks: np.ndarray, source: str, keep: np.ndarray
) -> tuple[Split, Split]:
    """Dev gets whole groups, from the highest of the rows' `ranks` down. Train keeps a row of each class in `keep`."""
    groups, left = groups_of(split, 0), np.bincount(keep)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    in_dev, missing = np.zeros(len(split), bool), max(round(share * len(split)), 1)
    firsts = np.unique(groups, return_index=True)[1]
    for group in np.argsort(-ranks[firsts], kind="stable"):
        if missing <= 0:
            break
        rows = members[group]
        taken = np.bincount(keep[rows], minlength=len(left))
        if (taken < left)[keep[rows]].all() and 2 * len(rows) <= len(split):
            in_dev[rows], left, missing = True, left - taken, missing - len(rows)
    if not in_dev.any():
        raise InputError(
            f"{source} has too few different groups to hold out a dev split. Check --group, or give --dev."
        )
    return split.take(np.flatnonzero(~in_dev)), split.take(np.flatnonzero(in_dev))


def random_ranks(groups: np.ndarray, classes: np.ndarray, seed: int) -> np.ndarray:
    """One for each row's group. In any stretch of them, each class has its share of the groups that begin with it."""
    random = np.random.default_rng([seed, 5])
    firsts, groups = np.unique(groups, return_index=True, return_inverse=True)[1:]
    order, counts = np.lexsort((random.random(len(firsts)), classes[firsts])), np.bincount(classes[firsts])
    ranks = np.empty(len(firsts))
    ranks[order] = (offsets(counts) + np.repeat(random.random(len(counts)), counts)) / np.repeat(counts, counts)
    return ranks[groups]


def folds_in_order(ranks: np.ndarray, count: int, source: str) -> np.ndarray:
    """Each fold is a stretch of the rows' ranks."""
    bounds = np.sort(ranks)[len(ranks) * np.arange(1, count) // count]
    folds = np.searchsorted(bounds, ranks, side="right")
    if len(np.unique(folds)) < count:
        raise InputError(f"{source} has too few different times for {count} folds. Lower --folds, or leave it out.")
    return folds


def groups_of(split: Split, dev_rows: int) -> np.ndarray:
    """A number from 0 for each row, the same for rows that must stay on one side."""
    if split.groups is not None:
        return np.unique(split.groups, return_inverse=True)[1]
    return sharing_a_text(split, longest_chain(dev_rows))


def longest_chain(dev_rows: int) -> int:
    """How many rows a shared text may bind, before it would unbalance dev."""
    return max(10, dev_rows // 4)


def assign_folds(split: Split, count: int, seed: int, source: str, strata: Strata = np.asarray) -> np.ndarray:
    """A fold for each row. Each class is spread evenly, as nearly as keeping repeats in one fold allows."""
    classes, groups = strata(split.known_labels), groups_of(split, len(split) // count)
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


def fold_fingerprint(folds: np.ndarray) -> str:
    return hashlib.sha256(folds.astype("<i8").tobytes()).hexdigest()[:32]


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
