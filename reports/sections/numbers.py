"""How far an ensemble's numbers lie from the true ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from reports.blocks import COLOURS, Block, Picture, Table, new_figure
from reports.report_data import AnswersShown
from reports.sections.mistakes import MISTAKES
from tune_almen.formatting import TextTable

_MOST_POINTS = 3000
"""More would only cover one another, and swell the page."""


def number_blocks(data: AnswersShown) -> Iterator[Block]:
    labels, answers, (low, high) = data.labels, data.predictions, data.answered.probabilities.T
    errors, shown = labels - answers, np.random.default_rng(0).permutation(len(labels))[:_MOST_POINTS]
    some = f" A random {_MOST_POINTS:,} of the rows are shown." if len(labels) > _MOST_POINTS else ""
    dots: dict[str, Any] = {
        "s": 9,
        "alpha": max(0.25, min(0.9, 200 / len(shown))),
        "color": COLOURS[0],
        "linewidths": 0,
    }

    figure = new_figure(4.6, 4.2)
    axes = figure.add_subplot(xlabel="true", ylabel="predicted")
    axes.scatter(labels[shown], answers[shown], **dots)
    ends = [min(labels.min(), answers.min()), max(labels.max(), answers.max())]
    axes.plot(ends, ends, linestyle="--", color="#8a9099")
    is_log = data.ensemble.task.log_shift is not None
    if is_log and ends[0] > 0:
        axes.set(xscale="log", yscale="log")
    yield Picture(
        "predicted", f"Predicted against true on {data.split}", figure, f"On the dashed line they are equal.{some}"
    )

    figure = new_figure(8, 3.2)
    by_answer, overall = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    by_answer.scatter(answers[shown], errors[shown], **dots)
    by_answer.set(xlabel="predicted", ylabel="true less predicted")
    overall.hist(errors, bins=40, orientation="horizontal", color=COLOURS[0])
    overall.set(xlabel="rows")
    rising = shown[np.argsort(answers[shown])]
    band = answers[rising], (low - answers)[rising], (high - answers)[rising]
    by_answer.fill_between(*band, color=COLOURS[4], alpha=0.15, linewidth=0, zorder=0)
    for axes in (by_answer, overall):
        axes.axhline(0, linestyle="--", color="#8a9099")
    held = ((low <= labels) & (labels <= high)).mean()
    width = "widens with the answer" if is_log else "is as wide for every answer"
    note = f"The band is the prediction interval. It {width}, and holds {held:.1%} of these rows."
    yield Picture("residuals", "Residuals", figure, note + some)

    rows = [
        {
            "id": data.answered.ids[row],
            "text": data.text(data.answered.ids[row]),
            "true": f"{labels[row]:.6g}",
            "predicted": f"{answers[row]:.6g}" if abs(answers[row]) >= 1000 else f"{answers[row]:.3g}",
        }
        for row in np.argsort(-np.abs(errors), kind="stable")[:MISTAKES]
    ]
    yield Table("mistakes", TextTable(f"The worst rows on {data.split}", rows))
