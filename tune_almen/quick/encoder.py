"""A frozen encoder on a task: the vectors of its rows, each computed once, and how long they take."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from almen_runtime.features.written import text_alone
from almen_runtime.prediction.models import encode
from almen_runtime.readout.encoded import Encoded
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.long_sequences import Windowing
from almen_runtime.readout.pairs import APART, compared, reads_apart
from almen_runtime.readout.tokenization import Tokenized, tokenize
from almen_runtime.rows.split import Split
from tune_almen.backbone import CheckedBackbone
from tune_almen.dev_sample import DevSample
from tune_almen.quick.features import beside
from tune_almen.quick.fitting import LinearFitter, Validation, first_few, learning_order, within_memory
from tune_almen.quick.known_vectors import KnownVectors
from tune_almen.task import Task
from tune_almen.training.linear import Features
from tune_almen.training.models import load_backbone
from tune_almen.training.pooling import pooling_scorer
from tune_almen.training.scoring import Scorer

PENALTIES = (1.0, 0.1, 0.01)
DEPTHS = ("both", "last", "middle")
_MOST_WINDOWS = 120_000
_MOST_PAIRS_BY_WIDTH = 50_000 * 384


class FrozenEncoder:
    """Train rows are taken in their `learning_order`, so a larger sample reuses the vectors of a smaller one."""

    def __init__(
        self,
        backbone: CheckedBackbone,
        task: Task,
        windowing: Windowing,
        device: str,
        precision: str,
        old_vectors: Path | None = None,
    ) -> None:
        self.vectors = KnownVectors(str(backbone.weights_digest), old_vectors)
        self.backbone, self.windowing, self.order = backbone, windowing, learning_order(task)
        self._task, self._fitter = task, LinearFitter(task, PENALTIES)
        self._device, self._precision = device, precision
        self._scorer: Scorer | None = None
        self._known: Features | None = None
        self._scored: dict[str, Features] = {}
        self._stretches: list[tuple[float, int]] = []
        """The seconds and the tokens of each time that it has encoded."""

    def unload(self) -> None:
        """Keep the vectors alone, until more are needed."""
        self._scorer = None

    @property
    def seconds_a_row(self) -> float:
        """The first stretch also warms up, so it counts only while it is the only one."""
        seconds, tokens = np.sum(self._stretches[1:] or self._stretches, axis=0)
        return float(seconds / tokens * self.tokens_a_row)

    @property
    def setting(self) -> dict[str, Any]:
        """How it reads a row. A checkpoint that is a classifier has learnt to compare texts within one sequence."""
        is_pair = len(self._task.info.text_columns) == 2 and self._task.train.choices is None
        is_apart = is_pair and self.windowing.windows == 1 and not self.backbone.has_head
        return self.windowing.setting | (APART if is_apart else {})

    def _texts(self, split: str, rows: np.ndarray | None) -> Split:
        chosen = self._task.splits[split] if rows is None else self._task.splits[split].take(rows)
        return text_alone(self._task.info.features, chosen)

    def encoded(self, split: str, rows: np.ndarray | None = None) -> Encoded:
        return encode(self._texts(split, rows), self._task.info, self.backbone.tokenizer, self.setting)

    def inputs(self, features: Features, depth: str = "both") -> Features:
        return probe_inputs(features, self.setting | {"depth": depth})

    def features(self, encoded: Encoded) -> Features:
        if self._scorer is None:
            model = load_backbone(str(self.backbone.folder), outputs=1, seed=0)
            self._scorer = pooling_scorer(model, self._device, self._precision)
        began = time.monotonic()
        vectors = self.vectors.of(encoded, self._scorer.outputs)
        self._stretches.append((time.monotonic() - began, len(encoded.token_ids)))
        return Features.of(vectors, encoded)

    @property
    def has_scored(self) -> bool:
        return bool(self._scored)

    def all_rows(self, split: str) -> Features:
        if split not in self._scored:
            self._scored[split] = self.features(self.encoded(split))
        return self._pooled(self._scored[split])

    def _pooled(self, features: Features) -> Features:
        if self.windowing.windows == 1:
            return features
        return features.pooled_by(readout_of(self._task.info).poolings[self.windowing.pooling])

    @property
    def known_rows(self) -> int:
        return 0 if self._known is None else len(self._known.counts)

    def first_rows(self, count: int) -> Features:
        if len(new := self.order[self.known_rows : count]):
            features = self.features(self.encoded("train", new))
            self._known = features if self._known is None else self._known.joined(features)
        assert self._known is not None
        return self._known.take(np.arange(min(count, self.known_rows)))

    @cached_property
    def _sample(self) -> Tokenized:
        rows = self._texts("train", first_few(self._task, self.order[:1000]))
        return tokenize(rows, self._task.info, self.backbone.tokenizer)

    @cached_property
    def tokens_a_row(self) -> float:
        return len(self._sample.read(self.windowing).token_ids) / len(self._sample)

    @property
    def share_read(self) -> float:
        return self._sample.share_read(self.windowing)

    @property
    def most_rows(self) -> int:
        """Each window has a vector, and a pair that is read apart has four. They must all fit in memory."""
        if self.windowing.windows == 1:
            return _MOST_PAIRS_BY_WIDTH // self.backbone.hidden_size if reads_apart(self.setting) else len(self.order)
        return int(_MOST_WINDOWS * len(self._sample) / len(self._sample.read(self.windowing).lengths))

    def best_depth(self, count: int) -> tuple[str, Validation]:
        """Which vectors serve best in cross-validation on the first train rows."""
        rows = within_memory(self._task, self.order[:count])
        features = self.first_rows(len(rows))
        split, info = self._task.train.take(rows), self._task.info
        tried = {
            depth: self._fitter.in_folds(beside(self.inputs(features, depth), split, info), rows) for depth in DEPTHS
        }
        return min(tried.items(), key=lambda pair: pair[1].loss)

    def scout(self, count: int, sample: DevSample) -> float:
        """The loss of a probe on the first train rows: on the sample of dev, or with folds in cross-validation."""
        task = self._task
        if task.folds is not None:
            return self.best_depth(count)[1].loss
        rows, dev = within_memory(task, self.order[:count]), task.dev.take(sample.rows)
        train = beside(self.inputs(self.first_rows(len(rows))), task.train.take(rows), task.info)
        held_out = beside(self.inputs(self.features(self.encoded("dev", sample.rows))), dev, task.info)
        return sample.loss(LinearFitter(replace(task, dev=dev), PENALTIES).on_dev(train, rows, held_out).logits)

    def choose_pooling(self, count: int, depth: str) -> None:
        """Go on with the one that serves best in cross-validation on the first train rows."""
        features, poolings = at_depth(self.first_rows(count), depth), readout_of(self._task.info).poolings

        def loss(name: str) -> float:
            return self._fitter.in_folds(features.pooled_by(poolings[name]), self.order[:count]).loss

        if self.windowing.windows > 1 and self._known is not None:
            self.windowing = replace(self.windowing, pooling=min(poolings, key=loss))
            self._known = self._pooled(self._known)


def probe_inputs(features: Features, setting: Mapping[str, Any]) -> Features:
    """From an encoder's vectors to what a probe's linear model reads."""
    chosen = at_depth(features, setting["depth"])
    return Features(compared(chosen.values), chosen.counts // 2) if reads_apart(setting) else chosen


def at_depth(features: Features, depth: str) -> Features:
    """Each vector has the middle layer's mean, and then the last one's."""
    half = features.values.shape[1] // 2
    columns = {"both": slice(None), "last": slice(half, None), "middle": slice(half)}[depth]
    return replace(features, values=features.values[:, columns])
