"""A task in memory: what its rows mean, and the rows of each split."""

from dataclasses import dataclass, field

import numpy as np

from almen_runtime.readout.lines import lines_of
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from tune_almen.data_checks import DataChecks


@dataclass(frozen=True, eq=False)
class Task:
    info: TaskInfo
    train: Split
    dev: Split
    test: Split | None
    subset_of: dict[str, int] = field(default_factory=dict)
    """For each split that is a subset, the rows of the whole."""
    dev_is_held_out: bool = False
    """Whether the dev rows came out of the user's train rows."""
    folds: np.ndarray | None = None
    """The fold of each train row, if there are folds. Dev is then train itself."""
    checks: DataChecks | None = None
    """None for a built-in task, which keeps its official protocol, and for a run that began without them."""
    is_new: np.ndarray | None = None
    """With `--from`, whether each train row is one that the old weights have not learnt, or not with this label. None
    if the split is such that those weights may not be used."""

    @property
    def must_refit(self) -> bool:
        """Dev then has the latest rows, which are those that a model for tomorrow needs most."""
        return self.info.time_column is not None and self.dev_is_held_out and self.folds is None

    @property
    def scored_lines(self) -> np.ndarray:
        """The lines of dev's logits that count for a score or a choice."""
        return lines_of(self.dev.known_labels, self.dev.fresh_rows)

    @property
    def fold_count(self) -> int:
        return 1 if self.folds is None else int(self.folds.max()) + 1

    @property
    def splits(self) -> dict[str, Split]:
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {name: split for name, split in named.items() if split is not None}
