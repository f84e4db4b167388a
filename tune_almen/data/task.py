"""A task in memory: what its rows mean, and the rows of each split."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tune_almen.data.tables import text_key


@dataclass(frozen=True)
class TaskInfo:
    """All that is needed to read, score and label rows of a task. It is stored with a run and with each member."""

    name: str
    """A built-in task's name, or "custom"."""
    kind: str
    """A key of `tune_almen.kinds.KINDS`."""
    labels: tuple[str, ...]
    """The name of each logit column: classes, positions ("A", "B" or "0", "1"), labels or tags."""
    metric: str
    positive: int | None = None
    """The index of the positive class, for two classes."""
    text_columns: tuple[str, ...] = ()
    """One text or a pair. For multiple choice, the context, if there is one."""
    choice_columns: tuple[str, ...] = ()
    label_column: str | None = None
    id_column: str | None = None
    header: bool = True
    labels_are_option_texts: bool = False
    template: str | None = None
    """The template that is used where a trial's setting names none."""
    answers_file: str | None = None
    """The name of the official scorer's `id,answer` file, if the task has one."""
    file_columns: tuple[str, ...] = field(default=(), compare=False)
    """All the columns of the train file, in order. They place the columns of a file without a header."""
    by_line: bool = field(default=False, compare=False)
    """Whether train was no table. In a plain text file to predict, each line is then a text."""
    label_separator: str | None = field(default=None, compare=False)
    dropped_labels: tuple[str, ...] = field(default=(), compare=False)
    """These two are as the search was told them, so that later files are read alike."""

    def to_json(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}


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

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def known_labels(self) -> np.ndarray:
        assert self.labels is not None, "train and dev always have labels"
        return self.labels

    def take(self, rows: np.ndarray) -> "Split":
        picked = rows.tolist()
        return Split(
            ids=[self.ids[row] for row in picked],
            texts=[self.texts[row] for row in picked],
            choices=None if self.choices is None else [self.choices[row] for row in picked],
            labels=None if self.labels is None else self.labels[rows],
            is_tokenized=self.is_tokenized,
            soft_labels=None if self.soft_labels is None else self.soft_labels[rows],
        )

    @classmethod
    def joined(cls, parts: Sequence["Split"]) -> "Split":
        """The rows of each in turn, without their labels."""
        ids, texts = ([cell for part in parts for cell in getattr(part, name)] for name in ("ids", "texts"))
        choices = None if parts[0].choices is None else [row for part in parts for row in part.choices or ()]
        return cls(ids, texts, choices, None, parts[0].is_tokenized)

    @cached_property
    def repeat_keys(self) -> list[str]:
        """Equal for rows that are repeats: case, spaces and the order of the options don't count."""
        keys = ["\n".join(map(text_key, texts)) for texts in self.texts]
        if self.choices is None:
            return keys
        return ["\n".join([key, *sorted(map(text_key, row))]) for key, row in zip(keys, self.choices, strict=True)]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the ids and texts. It leaves out the labels and the order of the rows."""
        choices = self.choices or [()] * len(self)
        rows = zip(self.ids, self.texts, choices, strict=True)
        digests = sorted(hashlib.sha256(json.dumps(row).encode()).digest() for row in rows)
        return hashlib.sha256(b"".join(digests)).hexdigest()[:32]

    def label_fingerprint(self, values: Callable[[np.ndarray], list[Any]]) -> str:
        """A digest of the ids and the labels' `values`, in row order, since that order decides the batches."""
        labels = None if self.labels is None else values(self.labels)
        digest = hashlib.sha256(json.dumps([self.ids, labels]).encode())
        for row in () if self.soft_labels is None else self.soft_labels:
            digest.update(np.asarray(row, "<f4").tobytes())
        return digest.hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class Task:
    info: TaskInfo
    train: Split
    dev: Split
    test: Split | None
    subset_of: dict[str, int] = field(default_factory=dict)
    """For each split that is a subset, the rows of the whole."""
    dev_is_held_out: bool = False
    """Whether the dev rows came out of the user's train rows."""
    folds: np.ndarray | None = None
    """The fold of each train row, if there are folds. Dev is then train itself."""

    @property
    def fold_count(self) -> int:
        return 1 if self.folds is None else int(self.folds.max()) + 1

    @property
    def splits(self) -> dict[str, Split]:
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {name: split for name, split in named.items() if split is not None}
