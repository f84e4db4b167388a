"""The columns that repeat as a customer's or a thread's id does, and the signatures that stand for one in a text."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from almen_runtime.arrays import Array, numbered
from almen_runtime.rows.split import Split
from almen_runtime.tables import label_key
from tune_almen.leaks.clauses import CLAUSE_END, WORD_END, packed

LEAST_GROUPS = 10
"""With fewer, a fifth of them is too few to score on."""
MANY_VALUES, FEW_ROWS_EACH = 100, 20
"""A column of plain words with fewer values, and more rows for each, lists categories that new rows will share."""
LEAST_REPEATING = 0.1
"""The share of rows that must share their value with an earlier one."""
PLACEHOLDER_SHARE = 0.2
"""A value in so many rows, such as "anonymous", names no one."""
_NAMES = re.compile(
    r"(^|[^a-z])(uu|gu)?id$|user|customer|client|author|sender|speaker|writer|reviewer|patient|account|thread|"
    r"conversation|dialog|session|ticket|document|article|group|company|product|mail"
)
_NO_ONE = frozenset(("", "nan", "null", "none", "n/a", "na", "-", "?"))
_SIGNATURE_CHARACTERS = 200


def group_keys(cells: Sequence[str]) -> list[str]:
    """Each row's group, or "" where it has none."""
    keys = {cell: label_key(cell) for cell in set(cells)}
    return ["" if keys[cell] in _NO_ONE else keys[cell] for cell in cells]


def without_placeholders(keys: list[str], train_rows: int) -> list[str]:
    counts = Counter(keys[:train_rows])
    return ["" if counts[key] > PLACEHOLDER_SHARE * train_rows else key for key in keys]


def signatures(rows: Split) -> list[str]:
    """The last clause of each row's text, if it has others before it."""
    endings = (packed(texts[-1][-_SIGNATURE_CHARACTERS:]) if texts else "" for texts in rows.texts)
    return [text.rpartition(CLAUSE_END)[2].replace(WORD_END, " ") if CLAUSE_END in text else "" for text in endings]


def as_groups(keys: Sequence[str]) -> Array:
    return numbered(key or row for row, key in enumerate(keys))


def label_agreement(keys: Sequence[str], strata: Array) -> float:
    """How often two rows of one group have one label. A model can learn most from groups in which they often do."""
    groups = as_groups(keys)
    pairs, agreeing = (
        np.bincount(each) for each in (groups, numbered(zip(groups.tolist(), strata.tolist(), strict=True)))
    )
    return int(agreeing @ (agreeing - 1)) / max(1, int(pairs @ (pairs - 1)))


def is_group_name(name: str) -> bool:
    """As `customer` is, and `customer_age` is not."""
    return bool(_NAMES.fullmatch(name.lower()))


def repeats_like_ids(name: str | None, keys: Sequence[str], strata: Array, repeats: Array) -> bool:
    """`name` is None for signatures. Rows that are `repeats` of each other stay together anyway, and count once."""
    firsts = np.unique(numbered(keys) * (repeats.max() + 1) + repeats, return_index=True)[1]
    counts = Counter(filter(None, map(keys.__getitem__, firsts.tolist())))
    repeating = (counts.total() - len(counts)) / (repeats.max() + 1)
    if len(counts) < LEAST_GROUPS or repeating < LEAST_REPEATING:
        return False
    labelled = set(zip(keys, strata.tolist(), strict=True))
    if len(labelled) <= len(np.unique(strata)) + 1:  # It is the label by another name.
        return False
    if name is None:
        return repeating > 0.5 and len(counts) > 2 * LEAST_GROUPS
    if _NAMES.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()):
        return True
    if any(re.fullmatch(r"-?\d*\.\d+", key) for key in counts):  # Amounts.
        return False
    are_codes = all(re.search(r"[\d@]", key) for key in counts) and len(counts) > 2 * LEAST_GROUPS
    return are_codes or len(counts) >= MANY_VALUES or counts.total() < FEW_ROWS_EACH * len(counts)
