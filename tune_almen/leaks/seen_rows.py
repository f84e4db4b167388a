"""The rows that a run has learnt or was fitted to, without their texts, and which later rows are like them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from almen_runtime.arrays import Array, numbered
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from tune_almen.kinds import kind_of
from tune_almen.leaks.repeats import repeats_in
from tune_almen.leaks.resent_rows import as_compared
from tune_almen.leaks.word_hashes import digests, hashed_words, placeholder_texts, row_keys, texts_of


@dataclass(frozen=True, eq=False)
class SeenRows:
    keys: Array
    """As `row_keys` gives them."""
    features: Array
    """A digest of each row's. Only those count that tell rows apart."""
    groups: Array
    """A digest of each row's customer, author or the like, or 0."""
    strata: Array
    """From its label. They tell a form that was filled in from a text that was sent again."""
    words: Array
    word_counts: Array

    @classmethod
    def of(cls, rows: Split, info: TaskInfo) -> Self:
        rows = as_compared(rows, info)
        groups = digests(rows.group_keys or [""] * len(rows))
        strata = np.zeros(len(rows), int) if rows.labels is None else kind_of(info).strata(rows.labels)
        return cls(row_keys(rows), digests(rows.feature_keys), groups, strata, *hashed_words(rows))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def where(self, is_kept: Array) -> Self:
        of_each_row = {name: values[is_kept] for name, values in vars(self).items() if name != "words"}
        return type(self)(**of_each_row, words=self.words[np.repeat(is_kept, self.word_counts)])

    def repeated_by(self, rows: Split) -> Array:
        """For each row, whether it is one of these or a near-duplicate, as a search judges its test rows.

        Their features are those that `as_compared` leaves.
        """
        is_same = np.isin(row_keys(rows), self.keys)
        if is_same.all():
            return is_same
        texts = [*placeholder_texts(self.words, self.word_counts, rows), *texts_of(rows)]
        near = repeats_in(Split([""] * len(texts), texts, None, None), self.strata, by_labels=False)
        features = np.concatenate([self.features, digests(rows.feature_keys)])
        near = numbered(zip(near.tolist(), features.tolist(), strict=True))
        return is_same | np.isin(near[len(self.keys) :], near[: len(self.keys)])

    def share_a_group(self, group_keys: Sequence[str]) -> Array:
        return np.isin(digests(group_keys), self.groups[self.groups > 0])
