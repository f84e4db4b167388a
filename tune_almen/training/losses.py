"""The losses that `--loss` can name. A new one is one more entry in `LOSSES`.

A wrong name is refused before torch is imported, so each function imports it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Loss:
    targets: str
    """The `TaskKind.targets` that it suits. A kind's default is the first loss that suits it."""
    of_rows: Callable[[Tensor, Tensor], Tensor]
    """From logits and labels to each row's loss. An option that a row lacks has the logit minus infinity."""
    first_bias: Callable[[np.ndarray], np.ndarray] | None = None
    """From the train labels to the bias with which a fresh output layer starts."""


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """A label is an index, or a teacher's probability for each output."""
    from torch.nn import functional

    if labels.dim() == 1:
        return functional.cross_entropy(logits, labels, reduction="none")
    return -(labels[:, : logits.shape[1]] * logits.log_softmax(dim=1).masked_fill(logits.isneginf(), 0)).sum(dim=1)


def _binary_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    from torch.nn import functional

    return functional.binary_cross_entropy_with_logits(logits, labels.float(), reduction="none").sum(dim=1)


def _huber(logits: Tensor, labels: Tensor) -> Tensor:
    from torch.nn import functional

    return functional.huber_loss(logits[:, 0], labels.float(), reduction="none")


def _prior_log_odds(labels: np.ndarray) -> np.ndarray:
    """Most labels are rare, and from a bias of 0 the first epoch would go to learning just that."""
    counts = labels.sum(axis=0)
    return np.log((counts + 0.5) / (len(labels) - counts + 0.5))


LOSSES = {
    "cross-entropy": Loss("index", _cross_entropy),
    "binary-cross-entropy": Loss("set", _binary_cross_entropy, _prior_log_odds),
    "squared-error": Loss("number", lambda logits, labels: (logits[:, 0] - labels.float()) ** 2 / 2),
    "huber": Loss("number", _huber),
}


def losses_for(targets: str) -> list[str]:
    return [name for name, loss in LOSSES.items() if loss.targets == targets]
