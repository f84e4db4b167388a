"""How far the ensemble's confidence can be trusted: its calibration, and its surest mistakes."""

from collections.abc import Iterator

import numpy as np

from almen_runtime.wording import counted
from reports.blocks import COLOURS, Block, Picture, Table, new_figure
from reports.report_data import AnswersShown
from tune_almen.formatting import TextTable

MISTAKES = 15
"""So many rows, with their texts, fill about a screen."""
_MOST_BINS, _LEAST_BIN_ROWS = 10, 20
"""The usual deciles of a reliability diagram, or fewer where a bin's share of right answers would be mostly noise."""


def mistake_blocks(data: AnswersShown) -> Iterator[Block]:
    task, answered, split = data.ensemble.task, data.answered, data.split
    labels, predictions = data.labels, data.predictions
    confidence = answered.probabilities[np.arange(len(labels)), predictions]
    yield _calibration(confidence, predictions == labels)
    wrong = np.flatnonzero(predictions != labels)
    if len(wrong):
        rows = [
            {
                "id": answered.ids[row],
                "text": data.text(answered.ids[row]),
                "label": task.labels[labels[row]],
                "predicted": task.labels[predictions[row]],
                "probability": f"{confidence[row]:.3f}",
            }
            for row in wrong[np.argsort(-confidence[wrong], kind="stable")][:MISTAKES]
        ]
        yield Table("mistakes", TextTable(f"The most confident of {counted(len(wrong), 'mistake')} on {split}", rows))


def _calibration(confidence: np.ndarray, right: np.ndarray) -> Picture:
    count = min(_MOST_BINS, max(1, len(confidence) // _LEAST_BIN_ROWS))
    bins = np.array_split(np.argsort(confidence, kind="stable"), count)
    stated, found = (np.array([values[rows].mean() for rows in bins]) for values in (confidence, right))
    low = max(0.0, min(stated.min(), found.min()) - 0.05)
    figure = new_figure(4.4, 3.6)
    axes = figure.add_subplot(xlabel="stated probability of the answer", ylabel="share of answers that are right")
    axes.plot([low, 1], [low, 1], "--", color="#c9ccd1")
    axes.plot(stated, found, "o-", color=COLOURS[0])
    gap = 100 * np.abs(stated - found).mean()
    note = (
        f"The rows are sorted by the probability of their answer into {counted(len(bins), 'equal bin')}. On the dashed "
        f"line, probabilities mean what they say. The bins lie {gap:.1f} points from it on average."
    )
    return Picture("calibration", "Calibration", figure, note)
