"""A batch's loss, in parts that each fit in memory and that add up to the whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tune_almen.training.batches import DeviceTokens, by_row, pooled
from tune_almen.training.devices import autocast, upload
from tune_almen.training.forward import Forward
from tune_almen.training.losses import LOSSES
from tune_almen.training.recipe import Recipe
from tune_almen.training.selective import Selection
from tune_almen.training.words import parts_of_a_step, rows_at_once


@dataclass(frozen=True, eq=False)
class BatchLoss:
    forward: Forward
    tokens: DeviceTokens
    """Of the train rows."""
    targets: np.ndarray
    """Their labels, or a teacher's, on the scale on which they are learnt."""
    recipe: Recipe
    dtype: torch.dtype
    selection: Selection | None
    """With one, rows with a small loss are read and learnt from only by chance."""

    def parts(self, rows: np.ndarray, micro_batch: int, step: int, own: slice) -> Iterator[Tensor]:
        """Those of `rows[own]`. Each part's backward pass must come before the next part is asked for."""
        if not len(rows[own]):
            return iter(())
        by_level = {"sequence": self._of_rows, "token": self._of_words}
        return by_level[self.tokens.data.outputs.level](rows, micro_batch, step, own)

    def _of_words(self, rows: np.ndarray, micro_batch: int, step: int, own: slice) -> Iterator[Tensor]:
        """Every word of the batch counts alike."""
        words, device = sum(map(len, self.targets[rows])), self.tokens.device
        for sequences, tags in parts_of_a_step(self.tokens.data, rows[own], micro_batch):
            with autocast(device, self.dtype):
                logits = self.tokens.answering(self.forward(self.tokens, sequences), sequences).float()
            yield LOSSES[self.recipe.loss].of_rows(logits, upload(tags, device)).sum() / words

    def _of_rows(self, rows: np.ndarray, micro_batch: int, step: int, own: slice) -> Iterator[Tensor]:
        weights = np.ones(len(rows))
        if self.recipe.class_weights is not None:
            assert self.tokens.data.labels is not None
            weights = np.array(self.recipe.class_weights)[self.tokens.data.labels[rows]]
        # Shares of the whole batch's weight, so that the micro-batches' gradients add up to the batch's.
        shares = (weights / (weights.sum() or 1)).astype(np.float32)
        if self.selection is None:
            for part in self._micro_batches(rows, np.arange(len(rows))[own], micro_batch):
                yield (self._of_each_row(rows[part]) * upload(shares[part], self.tokens.device)).sum()
        else:
            yield from self._of_selected_rows(self.selection, rows, shares, micro_batch, step, own)

    def _of_selected_rows(
        self, selection: Selection, rows: np.ndarray, shares: np.ndarray, micro_batch: int, step: int, own: slice
    ) -> Iterator[Tensor]:
        """In expectation, both the loss and its gradient are those of all rows."""
        draws = np.random.default_rng([self.recipe.seed % 2**64, step, 2]).random(len(rows))
        chances, places = selection.chances_to_read(rows), np.arange(len(rows))[own]
        found = []
        for part in self._micro_batches(rows, places[draws[places] < chances[places]], micro_batch):
            losses, read = self._of_each_row(rows[part]), torch.from_numpy(chances[part])
            losses.register_hook((selection.weights(losses, chances[part], draws[part]) * read).mul)
            found.append((rows[part], losses.detach().numpy()))
            yield (losses * torch.from_numpy(shares[part]) / read).sum()
        # Only now, since a step that runs out of memory begins again.
        for read_rows, their_losses in found:
            selection.remember(read_rows, their_losses)

    def _micro_batches(self, rows: np.ndarray, places: np.ndarray, most: int) -> list[np.ndarray]:
        size = rows_at_once(self.tokens.data, rows, most)
        return [places[start : start + size] for start in range(0, len(places), size)]

    def _of_each_row(self, rows: np.ndarray) -> Tensor:
        data, device = self.tokens.data, self.tokens.device
        sequences = data.sequences_of(rows)
        order = np.argsort(self.tokens.lengths[sequences], kind="stable")
        with autocast(device, self.dtype):
            scores = self.forward(self.tokens, sequences[order]).float()
        pool, in_order = data.pool.take(sequences), scores.index_select(0, upload(np.argsort(order), device))
        logits = by_row(pooled(in_order, pool), pool.answers(data.row_starts[rows + 1] - data.row_starts[rows]))
        return LOSSES[self.recipe.loss].of_rows(logits, upload(self.targets[rows], device))
