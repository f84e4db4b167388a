"""Rows in memory."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..tables import label_key, text_key
from .roles import FEATURE


@dataclass(frozen=True, eq=False)
class Split:
    """Rows as the user wrote them, before any cleaning or template."""

    ids: list[str]
    texts: list[tuple[str, ...]]
    """For each row, the cells of `TaskInfo.text_columns`."""
    choices: list[tuple[str, ...]] | None
    """For each row, its options (their number may vary). None in classification."""
    labels: np.ndarray | None
    """One for each row, such as an index into `TaskInfo.labels`. None for a split without labels."""
    is_tokenized: bool = False
    """Whether each text is the user's own tokens, with one space between them."""
    soft_labels: np.ndarray | None = None
    """What a student learns in place of `labels`: for each row, a teacher's probabilities or its number."""
    carried: Mapping[str, list[tuple[str, ...]]] = field(default_factory=dict)
    """By the name of each carried role that has columns: each row's cells."""
    word_cuts: tuple[str, ...] | None = None
    """The task's."""
    groups: np.ndarray | None = None
    """A number for each row, the same for rows that are not independent: near-duplicates, or those of one customer."""
    group_keys: list[str] | None = None
    """Each row's customer, author or the like, or "", if the rows are kept together by those."""
    overlaps: np.ndarray | None = None
    """Whether each row repeats one of an earlier split, or shares its group. It then counts for no score or choice."""
    categories: Mapping[str, list[str]] = field(default_factory=dict)
    """The cells of further columns with few values, by which the report breaks the score down."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def known_labels(self) -> np.ndarray:
        assert self.labels is not None, "train and dev always have labels"
        return self.labels

    @property
    def features(self) -> list[tuple[str, ...]]:
        """For each row, the cells of `TaskInfo.feature_columns`."""
        return self.carried.get(FEATURE.name) or [()] * len(self)

    @property
    def fresh_rows(self) -> np.ndarray:
        """Those that overlap no earlier split."""
        return np.arange(len(self)) if self.overlaps is None else np.flatnonzero(~self.overlaps)

    def take(self, rows: np.ndarray) -> "Split":
        picked = rows.tolist()
        return Split(
            ids=[self.ids[row] for row in picked],
            texts=[self.texts[row] for row in picked],
            choices=None if self.choices is None else [self.choices[row] for row in picked],
            labels=None if self.labels is None else self.labels[rows],
            is_tokenized=self.is_tokenized,
            soft_labels=None if self.soft_labels is None else self.soft_labels[rows],
            carried={role: [cells[row] for row in picked] for role, cells in self.carried.items()},
            word_cuts=self.word_cuts,
            groups=None if self.groups is None else self.groups[rows],
            group_keys=None if self.group_keys is None else [self.group_keys[row] for row in picked],
            overlaps=None if self.overlaps is None else self.overlaps[rows],
            categories={name: [cells[row] for row in picked] for name, cells in self.categories.items()},
        )

    @classmethod
    def joined(cls, parts: Sequence["Split"]) -> "Split":
        """The rows of each in turn, without their labels."""
        ids, texts = ([cell for part in parts for cell in getattr(part, name)] for name in ("ids", "texts"))
        choices = None if parts[0].choices is None else [row for part in parts for row in part.choices or ()]
        shared = [role for role in parts[0].carried if all(role in part.carried for part in parts)]
        carried = {role: [row for part in parts for row in part.carried[role]] for role in shared}
        return cls(ids, texts, choices, None, parts[0].is_tokenized, carried=carried, word_cuts=parts[0].word_cuts)

    @cached_property
    def repeat_keys(self) -> list[str]:
        """Equal for rows that are repeats: case, spaces and the order of the options don't count."""
        keys = ["\n".join(map(text_key, texts)) for texts in self.texts]
        if self.choices is None:
            return keys
        return ["\n".join([key, *sorted(map(text_key, row))]) for key, row in zip(keys, self.choices, strict=True)]

    @cached_property
    def feature_keys(self) -> list[str]:
        """Equal for rows whose features are."""
        return ["\n".join(map(label_key, cells)) for cells in self.features]

    @cached_property
    def row_keys(self) -> list[str]:
        """Equal for rows that the models cannot tell apart: repeats with the same features."""
        if FEATURE.name not in self.carried:
            return self.repeat_keys
        return [f"{text}\n{features}" for text, features in zip(self.repeat_keys, self.feature_keys, strict=True)]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the ids, texts and features. It leaves out the labels and the order of the rows."""
        choices = self.choices or [()] * len(self)
        features = [self.features] if FEATURE.name in self.carried else []
        rows = zip(self.ids, self.texts, choices, *features, strict=True)
        digests = sorted(hashlib.sha256(json.dumps(row).encode()).digest() for row in rows)
        return hashlib.sha256(b"".join(digests)).hexdigest()[:32]

    def label_fingerprint(self, values: Callable[[np.ndarray], list[Any]]) -> str:
        """A digest of the ids and the labels' `values`, in row order, since that order decides the batches."""
        labels = None if self.labels is None else values(self.labels)
        digest = hashlib.sha256(json.dumps([self.ids, labels]).encode())
        for row in () if self.soft_labels is None else self.soft_labels:
            digest.update(np.asarray(row, "<f4").tobytes())
        return digest.hexdigest()[:32]
