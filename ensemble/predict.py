"""Label new rows with a fitted ensemble."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemble.fitting.record import Ensemble
from ensemble.members.fine_tuned import fitted_member, warn_if_stale
from ensemble.prediction.columns import prediction_columns
from ensemble.prediction.writers import WRITERS, Columns, check_destination, check_fits, write_predictions
from search_spaces.paths import user_path
from tune_almen.command import Notify, exit_status, say
from tune_almen.data.inputs import read_inputs
from tune_almen.data.tables import Table
from tune_almen.store.ensembles import answers_text
from tune_almen.store.files import write_text
from tune_almen.store.run import Run

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["main", "predict"]


def predict(
    ensemble: str | Path | Run | Ensemble,
    source: Any,
    *,
    out: str | Path | None = None,
    answers: bool = False,
    text: str | Sequence[str] | None = None,
    choices: Sequence[str] | None = None,
    id: str | None = None,
    header: bool | None = None,
    device: str | None = None,
    notify: Notify = say,
) -> "pd.DataFrame":
    """Label the rows of a path, a DataFrame or a Dataset, with the ensemble of a run, an export or a `fit`.

    Returns, in the rows' order: `id`, `prediction`, `probability_LABEL` for each label, and the input's columns.
    """
    fitted = Ensemble.open(ensemble)
    for member in fitted.needed:
        fitted_member(fitted, member)
    warn_if_stale(fitted, notify)
    path = None if out is None else user_path(out)
    if path is not None:
        check_destination(path, source, any_format=answers)
    table, rows = read_inputs(source, fitted.task, text=text, choices=choices, id=id, header=header)
    for note in table.notes:
        notify(note)
    echoed = _echoed(table, rows.ids, fitted)
    if path is not None and not answers:
        check_fits(path, echoed, len(rows))

    # Both are slow to import, so every check comes first.
    import pandas as pd

    from ensemble.prediction.torch_backend import member_logits

    combined = fitted.rule().answers(member_logits(fitted, rows, device, notify))
    probabilities = np.exp(combined.log_probabilities)
    columns = prediction_columns(fitted.task, rows.ids, combined.predictions, probabilities, rows.choices) | echoed
    if path is not None and answers:
        write_text(path, answers_text(columns))
    elif path is not None:
        write_predictions(path, columns)
    # With the input's own index, `frame["guess"] = predict(...)["prediction"]` lines up.
    keeps_index = isinstance(source, pd.DataFrame) and len(source) == len(rows)
    return pd.DataFrame(columns, index=source.index if keeps_index else None)


def _echoed(table: Table, ids: list[str], ensemble: Ensemble) -> Columns:
    """The input's columns, renamed where a column of ours has the name."""
    ours = {"id", "prediction", *(f"probability_{label}" for label in ensemble.task.labels)}
    echoed: Columns = {}
    for column in table.columns:
        name, cells = column if table.has_header else f"column_{column}", table.column(column)
        if name == "id" and [cell.strip() for cell in cells] == ids:
            continue
        while name in ours or name in echoed:
            name = f"input_{name}"
        echoed[name] = cells
    return echoed


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m ensemble.predict", description=__doc__)
    add = parser.add_argument
    add("ensemble", metavar="RUN", help="a run with a fitted ensemble, an export, or the --out folder of ensemble.fit")
    add("source", metavar="INPUT_FILE", help="rows with the columns that the search read; labels are not needed")
    add("--out", required=True, metavar="FILE", help=f"where to write, as one of {', '.join(WRITERS)}")
    add("--answers", action="store_true", help="write only id,answer with no header, as official scorers want")
    add("--text", nargs="+", metavar="COL", help="the text columns, if they have other names than in the search")
    add("--choices", nargs="+", metavar="COL", help="likewise for the options")
    add("--id", metavar="COL", help="likewise for the ids")
    add("--header", action="store_true", default=None, help="the file has a header, though the train file had none")
    add("--no-header", action="store_false", default=None, dest="header", help="columns are named by position, from 0")
    add("--device", metavar="NAME", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    flags = vars(_parser().parse_args(argv))
    return exit_status(lambda: say(f"Wrote {len(predict(**flags)):,} predictions to {flags['out']}"))


if __name__ == "__main__":
    sys.exit(main())
