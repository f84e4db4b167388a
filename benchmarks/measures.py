"""Figures that several benchmarks take."""

import resource
import sys

import numpy as np


def peak_bytes(usage: resource.struct_rusage | None = None) -> int:
    """The peak resident memory of a process: of this one, unless another's usage is given."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def paired_gap(first: np.ndarray, second: np.ndarray) -> str:
    """The mean of one score a row less another, with its 95% interval."""
    gaps = first - second
    return f"{gaps.mean():+.1f} +/-{1.96 * gaps.std() / len(gaps) ** 0.5:.1f}"
