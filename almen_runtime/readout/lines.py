"""Logits are a table of lines by outputs. A line is a row, or in tagging a word."""

import numpy as np

from ..arrays import runs


def flat_labels(labels: np.ndarray) -> np.ndarray:
    """One for each line of logits. A row whose label is an array of its words' tags has a line for each."""
    return np.concatenate(list(labels)).astype(np.int64) if labels.dtype == object else labels


def lines_a_row(labels: np.ndarray) -> np.ndarray:
    return np.array(list(map(len, labels))) if labels.dtype == object else np.ones(len(labels), np.int64)


def lines_of(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Which lines of logits belong to these rows."""
    counts = lines_a_row(labels)
    return runs((np.cumsum(counts) - counts)[rows], counts[rows])


def full_width(logits: np.ndarray, labels: int) -> np.ndarray:
    """No row of a split need have as many options as the task allows."""
    if logits.shape[1] == labels:
        return logits
    return np.pad(logits, ((0, 0), (0, labels - logits.shape[1])), constant_values=-np.inf)
