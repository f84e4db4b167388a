"""How fast a predictor answers on this machine."""

import os
import platform
import statistics
import time
from dataclasses import dataclass
from typing import Self

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.prediction.base import BasePredictor
from almen_runtime.rows.split import Split
from almen_runtime.wording import counted

_SINGLE_CALLS, _SINGLE_SECONDS = 50, 3.0
"""Calls enough for a steady median, unless a slow model takes longer than this over them."""


@dataclass(frozen=True, eq=False)
class Timed:
    answers: Answers
    rows_per_second: float
    single_seconds: float
    """The median time of a call with one row."""

    @classmethod
    def of(cls, predictor: BasePredictor, rows: Split) -> Self:
        """The single rows come first, and so warm the models up."""
        singles: list[float] = []
        for row in np.random.default_rng(0).integers(len(rows), size=(_SINGLE_CALLS, 1)):
            one, began = rows.take(row), time.perf_counter()
            predictor.answers(one)
            singles.append(time.perf_counter() - began)
            if len(singles) > 2 and sum(singles) > _SINGLE_SECONDS:
                break
        began = time.perf_counter()
        answers = predictor.answers(rows)
        return cls(answers, len(rows) / (time.perf_counter() - began), statistics.median(singles))


def sample_of(rows: Split, most: int) -> Split:
    return rows.take(np.sort(np.random.default_rng(0).permutation(len(rows))[:most]))


def this_cpu() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return f"{counted(cores, 'core')} of an {platform.machine()} CPU"
