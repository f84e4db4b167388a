"""Choose the unlabelled rows that are most worth labelling next."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("ensemble.suggest")

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from almen_runtime.command import Notify, exit_status, say
from almen_runtime.errors import InputError
from almen_runtime.keywords import Rows, checked_keywords
from almen_runtime.paths import Place, user_path
from almen_runtime.prediction.destination import check_fits
from almen_runtime.prediction.flags import add_reading_flags
from almen_runtime.prediction.inputs import Inputs
from almen_runtime.prediction.options import ReadingOptions
from almen_runtime.prediction.progress import Progress
from almen_runtime.prediction.reading import Reading
from almen_runtime.prediction.writers import WRITERS, write_predictions
from almen_runtime.wording import counted
from ensemble.kinds import ensemble_kind
from ensemble.predict import add_ensemble_flags
from ensemble.prediction.predictor import Predictor
from ensemble.record import Ensemble
from ensemble.scoring.excluded import excluded_rows
from ensemble.scoring.seen import seen_in_runs
from ensemble.suggestion.sheet import check_sheet_destination, sheet_columns, without_blank_inputs
from ensemble.suggestion.shortlist import Candidates, Shortlist
from tune_almen.data.sources import local_source, sources_in
from tune_almen.labels.suggested import DOUBT
from tune_almen.leaks.seen_rows import SeenRows
from tune_almen.store.remote import uploading

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["main", "suggest"]

ROWS = 100


@checked_keywords
def suggest(
    ensemble: Place | Predictor,
    source: Rows,
    *,
    rows: int = ROWS,
    out: Place | None = None,
    exclude: Rows | None = None,
    device: str | None = None,
    precision: str | None = None,
    notify: Notify = say,
    **options: Unpack[ReadingOptions],
) -> "pd.DataFrame":
    """Choose rows to label: doubtful ones that are unlike each other, and repeat none that the ensemble has seen.

    Args:
        ensemble: A run with a fitted ensemble, an export, the folder of a fit, or a loaded `Predictor`.
        source: Unlabelled rows: a list of texts, a file of any size, a DataFrame or a Dataset.
        rows: How many to choose.
        out: A file to write them to as well.
        exclude: A file or a DataFrame, or a list of those, with further rows that must not be repeated.
        device: Where the models run, such as `cpu` or `cuda:1`. By default, on a GPU if there is one.
        precision: `auto`, `fast`, `bf16`, `fp16` or `fp32`. By default, that of the search.
        notify: Receives every message. The default prints them to standard error.
        **options: How the rows are read.

    Returns:
        From the most useful row: the input's columns, `model_guess`, `model_doubt` and an empty column for the label.
        Its index is that of a DataFrame, or else each row's position in the source.
    """
    if not isinstance(rows, Integral) or rows < 1:
        raise InputError(f"--rows is {rows!r}. Give a whole number, 1 or more.")
    if not isinstance(predictor := ensemble, Predictor):
        predictor = Predictor.load(predictor, device=device, precision=precision, keep_models=False, notify=notify)
    task, reading, pool = predictor.task, Reading.of(options), local_source(source)
    with uploading(out) as path:
        if path is not None:
            read = [user_path(each) for each in (pool, *sources_in(exclude)) if isinstance(each, str | os.PathLike)]
            check_sheet_destination(path, [*read, *predictor.ensemble.inputs], task)
        inputs = Inputs(pool, task, reading)
        for note in inputs.notes:
            notify(note)
        if path is not None:
            check_fits(path, min(rows, inputs.rows), inputs.longest_cells)
        shortlist = Shortlist(task, int(rows), _known_rows(predictor.ensemble, exclude, notify))
        best = _best_of(inputs, reading, predictor, shortlist, notify)
        if len(best.rows) < rows:
            notify(f"Only {counted(len(best.rows), 'row')} could be found that repeat no known row, nor each other.")
        if not any(best.columns[DOUBT]):
            notify("The ensemble shows no doubt of any row, so these are chosen to cover the pool.")
        columns = without_blank_inputs(best.columns, task)
        if path is not None:
            write_predictions(path, [columns])
    import pandas as pd  # It is slow to import, so every check comes first.

    if isinstance(source, pd.DataFrame | pd.Series) and len(source) == inputs.rows:
        return pd.DataFrame(columns, index=source.index[best.places])
    return pd.DataFrame(columns, index=best.places)


def _known_rows(ensemble: Ensemble, exclude: Any, notify: Notify) -> SeenRows | None:
    """Test's rows are among them, since a model that learnt those could no longer be scored on them."""
    (seen, knows_train), known = seen_in_runs(ensemble), excluded_rows(exclude, ensemble.task)
    if not knows_train and not known:
        cause = "an export has no list of its train rows" if seen is None else "the run's train file is gone or changed"
        notify(f"Warning: {cause}, so some may be suggested again. Name their file with --exclude.")
    if seen is not None:
        runs = filter(None, map(ensemble.run_of, ensemble.needed))
        test = next(runs).split("test")  # Runs that are combined share it.
        known += [seen] if test is None else [seen, SeenRows.of(replace(test, labels=None), ensemble.task)]
    return SeenRows.joined(known) if known else None


def _best_of(
    inputs: Inputs, reading: Reading, predictor: Predictor, shortlist: Shortlist, notify: Notify
) -> Candidates:
    task, progress, roles, done = predictor.task, Progress(inputs.rows, notify), None, 0
    for table, rows in inputs:
        roles = roles or reading.roles_in(table, task)
        logits = predictor.member_outputs(rows, progress.advance)[0]
        answers = predictor.combined(logits)
        doubts, places = ensemble_kind(task).doubts(answers, logits), done + np.arange(len(rows))
        shortlist.add(Candidates(rows, doubts, places, sheet_columns(task, table, roles, rows, answers, doubts)))
        done += len(rows)
    progress.finish()
    if (best := shortlist.best()) is None:
        raise InputError(f"Every row of {table.name} is empty, or repeats one that is known already. Give new rows.")
    return best


def main(argv: Sequence[str] | None = None, prog: str = "python -m ensemble.suggest") -> int:
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    add = parser.add_argument
    add_ensemble_flags(add)
    add("source", metavar="UNLABELLED_FILE", help="Rows with the columns that the search read.")
    add("--rows", type=int, default=ROWS, metavar="N", help=f"How many rows to choose. (default: {ROWS})")
    add("--out", required=True, metavar="FILE", help=f"The file to write. It may end with {', '.join(WRITERS)}.")
    add("--exclude", nargs="+", metavar="FILE", help="Rows not to repeat, such as an export's train rows.")
    add_reading_flags(add)
    flags = vars(parser.parse_args(argv))

    def command() -> None:
        found = suggest(**flags)
        say(
            f"Wrote {counted(len(found), 'row')} to {flags['out']}, the most useful first. Fill in the column "
            f"{found.columns[-1]!r}, and name the file after your train file in a new search."
        )

    return exit_status(command)
