"""Which rows of a file an ensemble has seen, and which of them depend on each other."""

from dataclasses import dataclass

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.rows.split import Split
from ensemble.evaluation.intervals import Z
from ensemble.record import Ensemble, Frozen
from ensemble.scoring.labelled import LabelledRows
from ensemble.scoring.sketch import Sketch
from tune_almen.data.stored_rows import seen_rows
from tune_almen.kinds import kind_of
from tune_almen.leaks import identifiers
from tune_almen.leaks.repeats import merged, repeats_in
from tune_almen.leaks.resent_rows import as_compared
from tune_almen.leaks.seen_rows import SeenRows
from tune_almen.leaks.word_hashes import row_keys
from tune_almen.store.ensembles import EnsembleFolder

_ERRORS_TO_WARN = 3
"""So a file of new rows gets a warning once in about 700 times."""


class Seen(Frozen):
    """The rows of a file that the ensemble has learnt or was fitted to."""

    share: float
    rows: int | None = None
    """With near-duplicates. An export cannot tell which they are, and only estimates the `share` of exact repeats."""
    by_group: int = 0
    """Those of them that repeat no row, but are of a customer, author or the like that it has seen."""
    share_interval: tuple[float, float] | None = None
    """Of an export's estimate."""
    inflates_score: bool
    """Whether `score` includes such rows: with a run if all are, and with an export if it finds any beyond doubt."""
    knows_train: bool
    """False for an older run whose train file is gone or changed, which then knows only its dev rows."""


@dataclass(frozen=True, eq=False)
class Overlap:
    seen: Seen | None
    """None for an export without a sketch."""
    scored: Array
    """The rows of the headline."""
    groups: Array
    """A number for each row, the same for those that are resampled together."""


def overlap_of(ensemble: Ensemble, labelled: LabelledRows) -> Overlap:
    rows, everything = as_compared(labelled.rows, labelled.task), np.arange(len(labelled.rows))
    record, knows_train = seen_in_runs(ensemble)
    keys = _group_keys(labelled, by_signature=record is not None and bool(record.groups.any()))
    groups = repeats_in(rows, kind_of(labelled.task).strata(rows.known_labels), by_labels=False)
    if any(keys):
        groups = merged(identifiers.as_groups(keys), groups)
    if record is None:
        sketch = Sketch.read(EnsembleFolder(ensemble.folder))
        return Overlap(None if sketch is None else _estimated(sketch, rows), everything, groups)
    is_repeat = record.repeated_by(rows)
    is_seen = is_repeat | record.share_a_group(keys)
    seen = Seen(
        share=is_seen.mean(),
        rows=is_seen.sum(),
        by_group=(is_seen & ~is_repeat).sum(),
        inflates_score=bool(is_seen.all()),
        knows_train=knows_train,
    )
    return Overlap(seen, everything if seen.inflates_score else everything[~is_seen], groups)


def sketch_of(ensemble: Ensemble) -> Sketch | None:
    """For an export of it."""
    record, knows_train = seen_in_runs(ensemble)
    return Sketch.read(EnsembleFolder(ensemble.folder)) if record is None else Sketch.of(record.keys, knows_train)


def seen_in_runs(ensemble: Ensemble) -> tuple[SeenRows | None, bool]:
    """Runs that are combined share their dev rows, but each may have its own train."""
    origins = {origin.run: origin for origin in ensemble.needed}.values()
    runs = [run for origin in origins if (run := ensemble.run_of(origin))]
    by_train = {run.record["fingerprints"].get("train"): run for run in runs}
    found = [seen_rows(run) for run in by_train.values()]
    if not found:
        return None, False
    return SeenRows.joined([record for record, _ in found]), all(has_train for _, has_train in found)


def _group_keys(labelled: LabelledRows, by_signature: bool) -> list[str]:
    """Each row's customer, author or the like, or "". A search that found no column may have gone by signatures."""
    name, table = labelled.task.group_column, labelled.table
    if name is not None and (column := table.find(name)):
        return identifiers.group_keys(table.column(column))
    if name is None and by_signature:
        return identifiers.group_keys(identifiers.signatures(labelled.rows))
    return [""] * len(table)


def _estimated(sketch: Sketch, rows: Split) -> Seen:
    share, error = sketch.share_in(row_keys(rows))
    is_sure, share = share > _ERRORS_TO_WARN * error, float(np.clip(share, 0, 1))
    interval = (max(0.0, share - Z * error), min(1.0, share + Z * error))
    return Seen(share=share, share_interval=interval, inflates_score=is_sure, knows_train=sketch.has_train)
