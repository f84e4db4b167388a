"""The scale on which models learn a number. Their logits are on it, and labels, answers and scores are not."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from ..arrays import Array
from ..rows.task_info import TaskInfo

_LARGEST_LOG = 40.0
"""Beyond that of any label. The square of its exponential is still finite."""


@dataclass(frozen=True)
class NumberScale:
    """The default one changes nothing."""

    least_label: float | None = None
    """Known only if no label is negative. Then no answer is."""
    log_shift: float | None = None
    """If it is given, a logit is the logarithm of the number plus this."""
    largest_label: float | None = None
    """On a log scale no answer is larger, since a logit that overshoots a little would be many times too large."""

    @classmethod
    def of(cls, task: TaskInfo) -> Self:
        return cls(task.least_label, task.log_shift, task.largest_label)

    @property
    def is_log(self) -> bool:
        return self.log_shift is not None

    @property
    def is_valid(self) -> bool:
        if self.least_label is None or self.log_shift is None or self.largest_label is None:
            return self.log_shift is None and self.largest_label is None
        return min(self.figures) >= 0 and self.least_label + self.log_shift > 0 and sum(self.figures) < np.inf

    @property
    def figures(self) -> tuple[float, ...]:
        """Those that are given, in order."""
        return tuple(each for each in astuple(self) if each is not None)

    def logits(self, numbers: Array) -> Array:
        """One under all labels, such as another tool's negative answer, counts as the least of them."""
        if self.log_shift is None:
            return numbers
        usable = np.where(np.isfinite(numbers), np.maximum(numbers, self.least_label or 0.0), np.nan)
        return np.log(usable + self.log_shift)

    def capped(self, logits: Array) -> Array:
        return logits if self.largest_label is None else np.minimum(logits, self.logits(np.array(self.largest_label)))

    def numbers(self, logits: Array) -> Array:
        if self.log_shift is not None:
            logits = np.exp(np.minimum(logits, _LARGEST_LOG, dtype=float)) - self.log_shift
        return logits if self.least_label is None else np.maximum(logits, 0.0)

    def converted(self, logits: Array, own: "NumberScale") -> Array:
        """Of a member that has a scale of its `own`."""
        return logits if own.log_shift == self.log_shift else self.logits(own.numbers(own.capped(logits)))

    def logit_name(self, column: str) -> str:
        if self.log_shift is None:
            return column
        return f"log({column} + {self.log_shift!r})" if self.log_shift else f"log({column})"
