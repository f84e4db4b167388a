"""Fine-tuning a model for each fold, in step, so that together they can be scored and pruned as one trial."""

import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np

from almen_runtime.readout.encoded import Encoded
from almen_runtime.readout.lines import lines_of
from tune_almen.training.finetuner import FineTuner, Progress


def fold_folder(folder: Path, fold: int) -> Path:
    return folder / f"fold-{fold + 1}"


class FoldTuner:
    """It has the methods of a `FineTuner`. `folds` gives each train row's fold, and `tuner_without` a fold's model."""

    def __init__(self, folds: np.ndarray, tuner_without: Callable[[int], FineTuner]) -> None:
        self._folds = folds
        self._tuners = [tuner_without(fold) for fold in range(int(folds.max()) + 1)]
        self.notes = self._tuners[0].notes

    @property
    def step(self) -> int:
        return self._tuners[0].step

    def prepare(self) -> None:
        for tuner in self._tuners:
            tuner.prepare()

    def train(self, until_step: int, seconds: float) -> Progress:
        first = self._tuners[0].train(until_step, seconds / len(self._tuners))
        done = [first, *(tuner.train(first.step) for tuner in self._tuners[1:])]
        loss, tokens = statistics.fmean(each.loss for each in done), sum(each.tokens for each in done)
        return Progress(first.step, loss, first.learning_rate, tokens, first.share_read)

    def end_at(self, total_steps: int) -> None:
        for tuner in self._tuners:
            tuner.end_at(total_steps)

    def logits(self, train: Encoded) -> np.ndarray:
        """Each train row's, from the model that has not seen it."""
        held_out = [np.flatnonzero(self._folds == fold) for fold in range(len(self._tuners))]
        parts = [tuner.logits(train.take(rows)) for tuner, rows in zip(self._tuners, held_out, strict=True)]
        assert train.labels is not None
        logits = np.full((sum(map(len, parts)), max(part.shape[1] for part in parts)), -np.inf, np.float32)
        for rows, part in zip(held_out, parts, strict=True):
            logits[lines_of(train.labels, rows), : part.shape[1]] = part
        return logits

    def save_model(self, folder: Path) -> list[Path]:
        return [each for fold, tuner in enumerate(self._tuners) for each in tuner.save_model(fold_folder(folder, fold))]

    def save_checkpoint(self, path: Path) -> None:
        path.mkdir()
        for fold, tuner in enumerate(self._tuners):
            tuner.save_checkpoint(fold_folder(path, fold))

    def load_checkpoint(self, path: Path) -> None:
        for fold, tuner in enumerate(self._tuners):
            tuner.load_checkpoint(fold_folder(path, fold))

    def limit_micro_batch(self, rows: int) -> None:
        for tuner in self._tuners:
            tuner.limit_micro_batch(rows)
