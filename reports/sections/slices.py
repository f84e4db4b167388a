"""The ensemble's score by the length of the text, and by each column that has few values."""

from collections.abc import Iterator

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.split import Split
from ensemble.evaluation.bootstrap import ERROR_DRAWS, resampled_scores
from ensemble.evaluation.intervals import Intervals
from ensemble.kinds import ensemble_kind, objective_of
from reports.blocks import Table
from reports.report_data import AnswersShown
from tune_almen.formatting import TextTable

_LEAST_ROWS = 10
"""A score on fewer would be mostly noise."""
_LENGTH_BANDS = 4
_LONGEST_VALUE = 60


def slice_blocks(data: AnswersShown) -> Iterator[Table]:
    if (rows := _scored_rows(data)) is None:
        return
    metric = objective_of(data.ensemble.task).metric
    title = f"{metric.title[0].upper()}{metric.title[1:]} on {data.split} by"
    note = f"Fewer than {_LEAST_ROWS} rows get no score, nor do rows that give the metric nothing to find."
    if len(bands := _length_bands(rows)) > 1:
        lines = [{"characters": name, **_cells(data, rows, own)} for name, own in bands.items()]
        yield Table("by-length", TextTable(f"{title} the length of the text", lines), note)
    for number, (column, cells) in enumerate(rows.categories.items(), start=1):
        values, places = np.unique(np.array(cells, object), return_inverse=True)
        lines = [
            {"value": _shown(values[value]), **_cells(data, rows, np.flatnonzero(places == value))}
            for value in np.argsort(-np.bincount(places), kind="stable")
        ]
        # A column's name is the user's, and so is no name for a file.
        yield Table(f"by-column-{number}", TextTable(f"{title} {column}", lines))


def _scored_rows(data: AnswersShown) -> Split | None:
    """In the order of the answers. None if the run has other rows than were answered."""
    if data.texts is None:
        return None
    places = {row_id: row for row, row_id in enumerate(data.texts.ids)}
    ids = readout_of(data.ensemble.task).row_ids(data.answered.ids)
    return data.texts.take(np.array([places[row_id] for row_id in ids])) if places.keys() >= set(ids) else None


def _length_bands(rows: Split) -> dict[str, Array]:
    """About equal in their rows. A row's length is that of all its texts and options."""
    options = rows.choices or [()] * len(rows)
    lengths = np.array([len("".join(texts + own)) for texts, own in zip(rows.texts, options, strict=True)])
    count = min(_LENGTH_BANDS, len(rows) // _LEAST_ROWS)
    bands = np.searchsorted(np.sort(lengths)[len(rows) * np.arange(1, count) // count], lengths, side="right")
    members = (np.flatnonzero(bands == band) for band in np.unique(bands))
    return {f"{lengths[own].min():,} to {lengths[own].max():,}": own for own in members}


def _shown(value: str) -> str:
    if not value.strip():
        return "(empty)"
    return value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}…"


def _cells(data: AnswersShown, rows: Split, own: Array) -> dict[str, str]:
    task, answered = data.ensemble.task, data.answered
    objective, cells = objective_of(task), {"rows": f"{len(own):,}"}
    lines = flat_labels(readout_of(task).by_row(np.arange(len(answered.ids)), answered.ids)[own])
    labels, groups = data.labels[lines], None if rows.groups is None else rows.groups[own]
    if len(own) < _LEAST_ROWS or not objective.cases(labels):
        return cells
    answers = ensemble_kind(task).answers_from(data.predictions[lines], answered.probabilities[lines])
    score, show = objective.score(answers, labels), objective.metric.show
    draws = resampled_scores([answers], labels, objective, ERROR_DRAWS, 0, groups)[0]
    interval = Intervals.of(objective, labels, groups).of_new_score(score, draws)
    return cells | {objective.metric.title: show(score), "95% interval": " to ".join(map(show, interval))}
