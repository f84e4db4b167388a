"""The budget, the folds and the workers that an automatic search gets where the user names none."""

import math

THREADS_A_TRIAL = 8
"""One good model needs the threads that it can use more than it needs rivals."""
FEW_ROWS = 1000
"""Below this, a dev split would have under 200 rows, and holding them out would cost a fifth of the labels."""
_FOLDS, _LEAST_ROWS_FOR_FOLDS = 5, 10
"""Each model learns from four fifths of the rows, and each fold has two rows at least."""
_MOST_ROWS_FOR_FOLDS = 20_000
"""With more, a dev split is large enough to choose by."""
_GPU_SECONDS_A_ROW_IN_FOLDS = 0.018
"""Of a large encoder's trial, with three epochs in each of five folds."""
_TRIALS_IN_FOLDS, _TRIALS_IN_TURN = 40, 4
"""Folds must leave time for so many such trials in all, and for so many one after another."""
_MINUTES = {1_000: 3, 5_000: 5, 50_000: 10, math.inf: 30}
"""The default budget, by the most train rows. More rows take longer to learn from, but a user waits only so long."""


def default_budget(rows: int) -> float:
    return 60.0 * next(minutes for most_rows, minutes in _MINUTES.items() if rows <= most_rows)


def default_folds(rows: int) -> int:
    return _FOLDS if _LEAST_ROWS_FOR_FOLDS <= rows < FEW_ROWS else 1


def affordable_folds(rows: int, seconds: float | None, gpus: int) -> int:
    """With time to spare, every row can both teach and judge."""
    trials_in_turn = (seconds or default_budget(rows)) / (_GPU_SECONDS_A_ROW_IN_FOLDS * rows)
    has_time = trials_in_turn >= _TRIALS_IN_TURN and gpus * trials_in_turn >= _TRIALS_IN_FOLDS
    return _FOLDS if has_time and _LEAST_ROWS_FOR_FOLDS <= rows <= _MOST_ROWS_FOR_FOLDS else 1
