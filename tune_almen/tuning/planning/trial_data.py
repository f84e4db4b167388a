"""The task as trials see it: tokenized once for each tokenizer, cleaning and template, and turned into recipes."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from search_spaces.schema import Training
from tune_almen.data.sampling import balanced_weights, sample_rows
from tune_almen.data.task import Task, TaskInfo
from tune_almen.data.text.tokenization import Tokenized, tokenize
from tune_almen.kinds import kind_of
from tune_almen.training.encoded import Encoded
from tune_almen.training.recipe import Head, Recipe, steps_per_epoch

TrialConfig = dict[str, Any]
"""One value for each key of the grid."""


@dataclass(frozen=True, eq=False)
class TrialData:
    """Sent once to each worker, so that the user's files need exist only on the driver."""

    info: TaskInfo
    training: Training
    ids: dict[str, list[str]]
    """Of dev and test."""
    labels: dict[str, np.ndarray | None]
    _tokenized: dict[tuple[str, str, str], dict[str, Tokenized]] = field(default_factory=dict)
    _longest: dict[tuple[str, str, str], int] = field(default_factory=dict)
    _epoch_rows: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, task: Task, training: Training) -> "TrialData":
        ids = {name: split.ids for name, split in task.splits.items() if name != "train"}
        return cls(task.info, training, ids, {name: split.labels for name, split in task.splits.items()})

    def add(self, task: Task, tokenizer: Any, tokenizer_digest: str, cleaning: str, template: str) -> None:
        key = (tokenizer_digest, cleaning, template)
        if key not in self._tokenized:
            self._tokenized[key] = {
                name: tokenize(split, task.info, tokenizer, cleaning=cleaning, template=template)
                for name, split in task.splits.items()
            }
            self._longest[key] = max(self._tokenized[key][name].longest for name in ("train", "dev"))

    def splits(self, tokenizer_digest: str, setting: TrialConfig) -> dict[str, Tokenized]:
        return self._tokenized[tokenizer_digest, setting["cleaning"], setting["template"]]

    def encoded(self, tokenizer_digest: str, setting: TrialConfig) -> dict[str, Encoded]:
        """Each split, cut to the setting's max length."""
        return {
            name: split.cut(setting["max_length"]) for name, split in self.splits(tokenizer_digest, setting).items()
        }

    def longest(self, tokenizer_digest: str, setting: TrialConfig) -> int:
        """Max lengths from this one up give the same trial. Test rows take no part in a trial."""
        return self._longest[tokenizer_digest, setting["cleaning"], setting["template"]]

    def known_labels(self, split: str) -> np.ndarray:
        labels = self.labels[split]
        assert labels is not None, "train and dev always have labels"
        return labels

    def rows(self, sampling: str, seed: int) -> np.ndarray:
        """The train rows of one epoch."""
        ratios = {"under_ratio": self.training.under_ratio, "over_ratio": self.training.over_ratio}
        return sample_rows(self.known_labels("train"), sampling, seed, **ratios)

    @property
    def head(self) -> Head:
        return kind_of(self.info).head(self.info)

    def total_steps(self, setting: TrialConfig) -> int:
        sampling = setting["sampling"]
        if sampling not in self._epoch_rows:
            self._epoch_rows[sampling] = len(self.rows(sampling, seed=0))
        per_epoch = steps_per_epoch(self._epoch_rows[sampling], setting["batch_size"])
        return self.training.steps or self.training.epochs * per_epoch

    def recipe(self, setting: TrialConfig, seed: int) -> Recipe:
        total_steps = self.total_steps(setting)
        class_weights = None
        if setting["class_weights"] == "balanced":
            sampled = self.known_labels("train")[self.rows(setting["sampling"], seed)]
            class_weights = balanced_weights(sampled, len(self.info.labels))
        warmup_steps = setting.get("warmup_steps", math.ceil(round(setting.get("warmup", 0) * total_steps, 6)))
        derived = {
            "seed": seed,
            "total_steps": total_steps,
            "warmup_steps": warmup_steps,
            "class_weights": class_weights,
        }
        values = dict(self.training) | setting | derived
        return Recipe(**{each.name: values[each.name] for each in fields(Recipe)})
