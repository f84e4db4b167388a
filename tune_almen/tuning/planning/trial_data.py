"""The task as trials see it: tokenized once for each tokenizer, cleaning and template, and turned into recipes."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from almen_runtime.readout.encoded import Encoded
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.lines import flat_labels, full_width
from almen_runtime.readout.long_sequences import Windowing
from almen_runtime.readout.tokenization import Tokenized, tokenize
from almen_runtime.rows.task_info import TaskInfo
from search_spaces.schema import Training
from tune_almen.data.sampling import balanced_weights, sample_rows
from tune_almen.dev_sample import DevSample
from tune_almen.kinds import kind_of
from tune_almen.store.members import Logits
from tune_almen.task import Task
from tune_almen.training.recipe import Head, Recipe, steps_per_epoch

TrialConfig = dict[str, Any]
"""One value for each key of the grid."""


@dataclass(frozen=True, eq=False)
class TrialData:
    """Sent to the workers, so that the user's files need exist only on the driver."""

    info: TaskInfo
    training: Training
    ids: dict[str, list[str]]
    """Of the lines of logits of dev and test."""
    labels: dict[str, np.ndarray | None]
    folds: np.ndarray | None
    """As in `Task.folds`."""
    scored_lines: np.ndarray
    """As in `Task.scored_lines`."""
    sample: DevSample
    is_new: np.ndarray | None = None
    """As in `Task.is_new`."""
    starts: dict[tuple[str, int], list[Path]] = field(default_factory=dict)
    """For a backbone and seed whose trials go on from an older run's member: its model, or that of each fold."""
    _tokenized: dict[tuple[str, str, str], dict[str, Tokenized]] = field(default_factory=dict)
    _longest: dict[tuple[str, str, str], int] = field(default_factory=dict)
    _epoch_rows: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, task: Task, training: Training) -> "TrialData":
        ids = {name: readout_of(task.info).line_ids(split) for name, split in task.splits.items() if name != "train"}
        labels = {name: split.labels for name, split in task.splits.items()}
        sample = DevSample.of(task.dev, task.info)
        return cls(task.info, training, ids, labels, task.folds, task.scored_lines, sample, task.is_new)

    def for_tokenizer(self, tokenizer_digest: str | None) -> "TrialData":
        """With the tokens of no other one."""
        own = {key: splits for key, splits in self._tokenized.items() if key[0] == tokenizer_digest}
        return replace(self, _tokenized=own)

    def add(self, task: Task, tokenizer: Any, tokenizer_digest: str, cleaning: str, template: str) -> None:
        key = (tokenizer_digest, cleaning, template)
        if key not in self._tokenized:
            tokens = cache(partial(tokenize, info=task.info, tokenizer=tokenizer, cleaning=cleaning, template=template))
            self._tokenized[key] = {name: tokens(split) for name, split in task.splits.items()}  # Dev may be train.
            self._longest[key] = max(self._tokenized[key][name].longest for name in ("train", "dev"))

    def splits(self, tokenizer_digest: str, setting: TrialConfig) -> dict[str, Tokenized]:
        return self._tokenized[tokenizer_digest, setting["cleaning"], setting["template"]]

    def encoded(self, tokenizer_digest: str, setting: TrialConfig) -> dict[str, Encoded]:
        """Each split, cut or in windows as the setting says."""
        windowing = Windowing.of(setting)
        return {name: split.read(windowing) for name, split in self.splits(tokenizer_digest, setting).items()}

    def share_read(self, tokenizer_digest: str, setting: TrialConfig) -> float:
        return self.splits(tokenizer_digest, setting)["dev"].share_read(Windowing.of(setting))

    def longest(self, tokenizer_digest: str, setting: TrialConfig) -> int:
        """Max lengths from this one up give the same trial. Test rows take no part in a trial."""
        return self._longest[tokenizer_digest, setting["cleaning"], setting["template"]]

    def known_labels(self, split: str) -> np.ndarray:
        labels = self.labels[split]
        assert labels is not None, "train and dev always have labels"
        return labels

    def logits(self, split: str, values: np.ndarray) -> Logits:
        """A model's outputs as they are stored."""
        labels = self.labels[split]
        labels = None if labels is None else flat_labels(labels)
        return Logits(self.ids[split], labels, full_width(values, len(self.info.labels)))

    @property
    def fold_count(self) -> int:
        return 1 if self.folds is None else int(self.folds.max()) + 1

    def _sampled(self, labels: np.ndarray, sampling: str, seed: int, hardness: np.ndarray | None = None) -> np.ndarray:
        ratios = {"under_ratio": self.training.under_ratio, "over_ratio": self.training.over_ratio}
        return sample_rows(labels, sampling, seed, hardness=hardness, **ratios)

    def _without(self, fold: int) -> np.ndarray:
        return np.arange(len(self.known_labels("train"))) if self.folds is None else np.flatnonzero(self.folds != fold)

    def sampled(self, train: Encoded, sampling: str, seed: int) -> np.ndarray:
        """Which of these rows make one epoch."""
        from tune_almen.training.hardness import hardness  # It imports torch.

        assert train.labels is not None
        return self._sampled(train.labels, sampling, seed, hardness(train) if sampling == "hard" else None)

    def rows(self, train: Encoded, sampling: str, seed: int, fold: int = 0) -> np.ndarray:
        """The train rows of one epoch. With folds, those of the model that leaves out this fold."""
        among = self._without(fold)
        return among[self.sampled(train if self.folds is None else train.take(among), sampling, seed)]

    @property
    def new_to_a_refit(self) -> np.ndarray:
        """For each of its rows. It starts from the first of the `starts`, to which dev or the first fold is new too."""
        assert self.is_new is not None
        if self.folds is None:
            return np.append(self.is_new, np.ones(len(self.known_labels("dev")), bool))
        return self.is_new | (self.folds == 0)

    @property
    def head(self) -> Head:
        return kind_of(self.info).head(self.info)

    def epoch_rows(self, sampling: str) -> int:
        if sampling not in self._epoch_rows:
            self._epoch_rows[sampling] = len(self._sampled(self.known_labels("train")[self._without(0)], sampling, 0))
        return self._epoch_rows[sampling]

    def total_steps(self, setting: TrialConfig) -> int:
        per_epoch = steps_per_epoch(self.epoch_rows(setting["sampling"]), setting["batch_size"])
        return setting.get("steps") or self.training.steps or self.training.epochs * per_epoch

    def evaluation_count(self, setting: TrialConfig) -> int:
        return setting.get("evaluations") or self.training.evaluation_count

    def recipe(self, setting: TrialConfig, seed: int, labels: np.ndarray) -> Recipe:
        """`labels` are those of an epoch's rows."""
        total_steps = self.total_steps(setting)
        is_balanced = setting["class_weights"] == "balanced"
        warmup_steps = setting.get("warmup_steps", math.ceil(round(setting.get("warmup", 0) * total_steps, 6)))
        derived = {
            "seed": seed,
            "total_steps": total_steps,
            "warmup_steps": warmup_steps,
            "scale": kind_of(self.info).scale,
            "class_weights": balanced_weights(labels, len(self.info.labels)) if is_balanced else None,
        }
        values = dict(self.training) | setting | derived
        return Recipe(**{each.name: values[each.name] for each in fields(Recipe)})
