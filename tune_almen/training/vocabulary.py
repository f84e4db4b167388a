"""Training only those rows of the word embeddings that the training texts use.

The table can be most of a small model, and a task uses a few thousand of its rows. AdamW does nothing to the others
but decay them, all by one factor, so they need no gradient and no moments.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch.nn import functional
from transformers import PreTrainedModel


class UsedRows(torch.nn.Module):
    """Replaces an Embedding. The last of `rows` starts as ones and has no gradient, so it is the decay so far."""

    pretrained: torch.Tensor
    slots: torch.Tensor

    def __init__(self, stock: torch.nn.Embedding, used: torch.Tensor) -> None:
        super().__init__()
        table = stock.weight.detach()
        self.rows = torch.nn.Parameter(torch.cat([table[used], torch.ones_like(table[:1])]))
        self._unused = len(used)
        slots = torch.full((len(table),), self._unused, device=table.device)
        slots[used] = torch.arange(len(used), device=table.device)
        self.register_buffer("pretrained", table, persistent=False)
        self.register_buffer("slots", slots, persistent=False)
        self._padding_slot = None if stock.padding_idx is None else int(slots[stock.padding_idx])

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        slots = self.slots[ids]
        trained = functional.embedding(slots, self.rows, self._padding_slot)
        decayed = functional.embedding(ids, self.pretrained) * self.rows[-1].detach()
        return trained.where((slots != self._unused)[..., None], decayed)

    @property
    def weight(self) -> torch.Tensor:
        """The whole table. It is built on the host, since a GPU may have no room for it."""
        used, rows = (self.slots.cpu() != self._unused).nonzero()[:, 0], self.rows.detach().cpu()
        return (self.pretrained.cpu() * rows[-1]).index_copy_(0, used, rows[:-1])


def train_used_rows_only(model: PreTrainedModel, token_ids: np.ndarray) -> None:
    """Replace the model's word embeddings, unless they are of a special kind or tied to another part."""
    try:
        stock = model.get_input_embeddings()
    except NotImplementedError:  # CANINE reads characters, and has no such table.
        return
    if type(stock) is not torch.nn.Embedding:
        return
    names = [name for name, weight in model.named_parameters(remove_duplicate=False) if weight is stock.weight]
    if len(names) == 1:
        used = np.zeros(stock.num_embeddings, dtype=bool)
        used[token_ids] = True
        rows = torch.from_numpy(np.flatnonzero(used)).to(stock.weight.device)
        model.set_submodule(names[0].removesuffix(".weight"), UsedRows(stock, rows))


@contextmanager
def full_vocabulary(model: PreTrainedModel) -> Iterator[None]:
    """Give the model a stock table with the present values, for saving."""
    replaced = {name: module for name, module in model.named_modules() if isinstance(module, UsedRows)}
    try:
        for name, module in replaced.items():
            model.set_submodule(name, torch.nn.Embedding.from_pretrained(module.weight))
        yield
    finally:
        for name, module in replaced.items():
            model.set_submodule(name, module)
