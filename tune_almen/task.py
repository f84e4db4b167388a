"""A task in memory: what its rows mean, and the rows of each split."""

from dataclasses import dataclass, field

import numpy as np

from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo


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

    @property
    def fold_count(self) -> int:
        return 1 if self.folds is None else int(self.folds.max()) + 1

    @property
    def splits(self) -> dict[str, Split]:
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {name: split for name, split in named.items() if split is not None}
