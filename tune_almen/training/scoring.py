"""The logits of a split."""

import gc
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from tune_almen.training.batches import DeviceTokens
from tune_almen.training.devices import autocast, compute_dtype, is_out_of_memory, must_fit, too_large
from tune_almen.training.encoded import Encoded, offsets
from tune_almen.training.forward import Forward, choose_forward
from tune_almen.training.models import load_saved

# Tokens in a batch. A CPU is fastest while the activations stay in its cache.
_CPU_BATCH = 2048
_GPU_BATCH = 16384

_log = logging.getLogger(__name__)


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def score_saved(
    model_folder: Path,
    data: Encoded,
    *,
    device: str = "cpu",
    precision: str = "auto",
    forward: str = "auto",
    progress: Callable[[int], None] | None = None,
) -> np.ndarray:
    """Load a member's model, score `data` as `Scorer.logits` does, and free the model.

    `progress` is called with the number of rows newly done.
    """
    place = torch.device(device)
    dtype = compute_dtype(precision, place)
    notes: list[str] = []
    with must_fit(f"The model in {model_folder}", place):
        model = load_saved(model_folder).to(place)
    scorer = Scorer(choose_forward(model, forward, place, notes), model.config.num_labels, place, dtype, notes)
    logits = scorer.logits(data, progress)
    for note in notes:
        _log.info("%s: %s", model_folder, note)
    del model, scorer
    if place.type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()
    return logits


def full_width(logits: np.ndarray, labels: int) -> np.ndarray:
    """No row of a split need have as many options as the task allows."""
    return np.pad(logits, ((0, 0), (0, labels - logits.shape[1])), constant_values=-np.inf)


class Scorer:
    """Scores sequences in order of length, in batches of a set number of tokens. The model must be in eval mode."""

    def __init__(
        self, forward: Forward, outputs: int, device: torch.device, dtype: torch.dtype, notes: list[str]
    ) -> None:
        self._forward = forward
        self._outputs = outputs
        self._device = device
        self._dtype = dtype
        self._notes = notes
        self._batch_tokens = _CPU_BATCH if device.type == "cpu" else _GPU_BATCH

    @torch.no_grad()
    def logits(self, data: Encoded, progress: Callable[[int], None] | None = None) -> np.ndarray:
        """float32, a row for each row and a column for each class or option. An absent option has -inf."""
        tokens = DeviceTokens(data, self._device)
        order = np.argsort(tokens.lengths, kind="stable")
        ascending = tokens.lengths[order]
        ranks = np.argsort(order)
        # A row is done when its longest sequence is.
        row_ends = np.sort(np.maximum.reduceat(ranks, data.row_starts[:-1]))
        scores = torch.empty(len(order), self._outputs, device=self._device)
        done = 0
        with autocast(self._device, self._dtype):
            while done < len(order):
                batch = self._score_next(tokens, order[done:], ascending[done:])
                scores[done : done + len(batch)] = batch
                if progress is not None:
                    before, after = np.searchsorted(row_ends, [done, done + len(batch)])
                    progress(int(after - before))
                done += len(batch)
        by_sequence = scores.cpu().numpy()[ranks]
        return by_sequence if self._outputs > 1 else _by_row(by_sequence[:, 0], np.diff(data.row_starts))

    def _score_next(self, tokens: DeviceTokens, sequences: np.ndarray, lengths: np.ndarray) -> torch.Tensor:
        """The outputs of as many of the first sequences as fit."""
        while True:
            ends = np.cumsum(lengths[: self._batch_tokens])
            count = max(1, int(np.searchsorted(ends, self._batch_tokens, side="right")))
            try:
                return self._forward(tokens, sequences[:count])
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if count == 1:
                    raise too_large(f"One text of {lengths[0]} tokens", self._device) from error
            self._batch_tokens = int(ends[count - 1]) // 2
            self._notes.append(f"Out of memory: now scoring {self._batch_tokens} tokens at a time.")


def _by_row(scores: np.ndarray, options: np.ndarray) -> np.ndarray:
    table = np.full((len(options), options.max(initial=0)), -np.inf, dtype=np.float32)
    table[np.repeat(np.arange(len(options)), options), offsets(options)] = scores
    return table
