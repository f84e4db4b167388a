"""A table of the scores of each label."""

import numpy as np


def score_rows(
    title: str,
    names: tuple[str, ...],
    right: np.ndarray,
    given: np.ndarray,
    actual: np.ndarray,
    more: dict[str, list[str]],
    unit: str = "rows",
) -> list[dict[str, str]]:
    """One for each name, from the lowest F1. `more` are further columns."""
    f1 = np.divide(2 * right, given + actual, out=np.full(len(names), np.inf), where=given + actual > 0)
    return [
        {
            title: names[label],
            "precision": _points(right[label], given[label]),
            "recall": _points(right[label], actual[label]),
            "F1": _points(2 * right[label], given[label] + actual[label]),
            unit: str(actual[label]),
            "predicted": str(given[label]),
            **{heading: cells[label] for heading, cells in more.items()},
        }
        for label in np.lexsort((-actual, f1))
    ]


def _points(part: int, whole: int) -> str:
    return f"{100 * part / whole:.1f}" if whole else "-"
