"""The losses that `--loss` can name. A new one is one more entry in `LOSSES`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Loss:
    targets: str
    """The `TaskKind.targets` that it suits. A kind's default is the first loss that suits it."""
    of_rows: Callable[[Tensor, Tensor], Tensor]
    """From logits and labels to each row's loss. An option that a row lacks has the logit minus infinity."""


LOSSES = {"cross-entropy": Loss("index", partial(functional.cross_entropy, reduction="none"))}


def losses_for(targets: str) -> list[str]:
    return [name for name, loss in LOSSES.items() if loss.targets == targets]
