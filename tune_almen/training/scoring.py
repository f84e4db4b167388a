"""The logits of a split."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from almen_runtime.readout.encoded import Encoded
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.devices import autocast, compute_dtype, is_out_of_memory, must_fit, too_large
from tune_almen.training.forward import Forward, choose_forward, with_frozen_cache
from tune_almen.training.loading import load_saved

# Tokens in a batch. A CPU is fastest while the activations stay in its cache.
_CPU_BATCH = 2048
_GPU_BATCH = 16384


def saved_scorer(
    model_folder: Path, device: str = "cpu", precision: str = "auto", forward: str = "auto", frozen_layers: int = 0
) -> "Scorer":
    """Load a member's model, to score with as often as needed."""
    place, notes = torch.device(device), list[str]()
    dtype = compute_dtype(precision, place)
    with must_fit(f"The model in {model_folder}", place):
        model = load_saved(model_folder).to(place)
    if place.type == "cpu":
        model.requires_grad_(False)
    chosen = with_frozen_cache(choose_forward(model, forward, place, notes), model, frozen_layers)
    return Scorer(chosen, model.config.num_labels, place, dtype, notes)


def checkpoints_in(model_folder: Path) -> list[Path]:
    """The folders of a set of folds, or else the model's own."""
    return sorted(Path(model_folder).glob("fold-*")) or [model_folder]


def score_saved(
    model_folder: Path, data: Encoded, *, progress: Callable[[int], None] | None = None, **options: Any
) -> np.ndarray:
    """Load a model with the `options` of `saved_scorer`, score `data` once, and free it. Folds give their mean."""
    logits = [saved_scorer(folder, **options).logits(data, progress) for folder in checkpoints_in(model_folder)]
    free_gpu_memory()
    return np.mean(logits, axis=0)


def free_gpu_memory() -> None:
    """Hand back the memory of models that are no longer referred to."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


class Scorer:
    """Scores sequences in order of length, in batches of a set number of tokens. The model must be in eval mode."""

    def __init__(
        self, forward: Forward, outputs: int, device: torch.device, dtype: torch.dtype, notes: list[str]
    ) -> None:
        self._forward = forward
        self._outputs = outputs
        self._device = device
        self._dtype = dtype
        self.notes = notes
        self._batch_tokens = _CPU_BATCH if device.type == "cpu" else _GPU_BATCH

    def logits(self, data: Encoded, progress: Callable[[int], None] | None = None) -> np.ndarray:
        """float32, a row for each row and a column for each class or option. An absent option has -inf.

        `progress` is called with the number of rows newly done.
        """
        return data.logits(self.outputs(data, progress))

    @torch.no_grad()
    def outputs(self, data: Encoded, progress: Callable[[int], None] | None = None) -> np.ndarray:
        """float32, with a line for each sequence, or for each word."""
        tokens = DeviceTokens(data, self._device)
        order = np.argsort(tokens.lengths, kind="stable")
        ascending = tokens.lengths[order]
        # A row is done when its longest sequence is.
        row_ends = np.sort(np.maximum.reduceat(np.argsort(order), data.row_starts[:-1]))
        lines = np.argsort(data.outputs.of(order))
        scores = torch.empty(len(lines), self._outputs, device=self._device)
        done = filled = 0
        with autocast(self._device, self._dtype):
            while done < len(order):
                count, batch = self._score_next(tokens, order[done:], ascending[done:])
                scores[filled : filled + len(batch)] = batch
                if progress is not None:
                    before, after = np.searchsorted(row_ends, [done, done + count])
                    progress(int(after - before))
                done, filled = done + count, filled + len(batch)
        return scores.cpu().numpy()[lines]

    def _score_next(self, tokens: DeviceTokens, sequences: np.ndarray, lengths: np.ndarray) -> tuple[int, torch.Tensor]:
        """How many of the first sequences fit, and their outputs."""
        while True:
            ends = np.cumsum(lengths[: self._batch_tokens])
            count = max(1, int(np.searchsorted(ends, self._batch_tokens, side="right")))
            try:
                return count, tokens.answering(self._forward(tokens, sequences[:count]), sequences[:count])
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if count == 1:
                    raise too_large(f"One text of {lengths[0]} tokens", self._device) from error
            self._batch_tokens = int(ends[count - 1]) // 2
            self.notes.append(f"Out of memory: now scoring {self._batch_tokens} tokens at a time.")
