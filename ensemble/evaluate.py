"""Score an ensemble or an export on new labelled rows, and find the labels that are likeliest wrong."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("ensemble.evaluate")

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from almen_runtime.command import Notify, exit_status, say
from almen_runtime.keywords import Rows, checked_keywords
from almen_runtime.paths import Place, user_path
from almen_runtime.prediction.destination import check_destination
from almen_runtime.prediction.flags import add_reading_flags
from almen_runtime.prediction.options import LabelOptions
from almen_runtime.prediction.writers import write_predictions
from almen_runtime.wording import counted
from ensemble.display.evaluation import evaluation_text, seen_warnings
from ensemble.predict import add_ensemble_flags
from ensemble.prediction.predictor import Predictor
from ensemble.record import Ensemble
from ensemble.scoring.evaluation import Evaluation, evaluated
from ensemble.scoring.labelled import read_labelled
from ensemble.scoring.seen import overlap_of
from ensemble.scoring.suspects import suspect_columns
from ensemble.scoring.unknown import widened
from tune_almen.store.remote import fetched, uploading

__all__ = ["Evaluation", "evaluate", "main"]


@checked_keywords
def evaluate(
    ensemble: Place | Predictor,
    source: Rows,
    *,
    out: Place | None = None,
    device: str | None = None,
    precision: str | None = None,
    notify: Notify = say,
    **options: Unpack[LabelOptions],
) -> Evaluation:
    """Score an ensemble on new labelled rows. Those that it has seen are left out, where it has its run.

    Args:
        ensemble: A run with a fitted ensemble, an export, the folder of a fit, or a loaded `Predictor`.
        source: A file, a DataFrame or a Dataset.
        out: A file for the rows whose labels are likeliest wrong. Without it, nothing is written.
        device: Where the models run, such as `cpu` or `cuda:1`. By default, on a GPU if there is one.
        precision: `auto`, `fast`, `bf16`, `fp16` or `fp32`. By default, that of the search.
        notify: Receives every message. The default prints them to standard error.
        **options: How the rows and their labels are read.

    Returns:
        The figures that `--json` prints.
    """
    if not isinstance(predictor := ensemble, Predictor):
        predictor = Predictor.load(predictor, device=device, precision=precision, keep_models=False, notify=notify)
    task, source = predictor.task, fetched(source)
    options["labels_file"] = labels_file = fetched(options.get("labels_file"))
    with uploading(out) as path:
        if path is not None:
            read = [user_path(each) for each in (source, labels_file) if isinstance(each, str | os.PathLike)]
            check_destination(path, [*read, *predictor.ensemble.inputs], any_format=False)
        labelled = read_labelled(source, task, notify, **options)
        overlap = overlap_of(predictor.ensemble, labelled)
        for warning in seen_warnings(overlap.seen):
            notify(f"Warning: {warning}")
        answers = widened(predictor.answers_in_blocks(labelled.rows), task, labelled.task)
        suspects = suspect_columns(labelled, answers)
        if path is not None:
            write_predictions(path, [suspects])
    written = {"suspects_file": None if out is None else os.fspath(out)}
    return evaluated(task, labelled, answers, overlap, len(suspects["id"])).model_copy(update=written)


def _free_name(source: str) -> str:
    """An earlier list may hold the user's corrections by now."""
    stem = Path(Path(source).name.removesuffix(".gz")).stem
    name, number = f"{stem}-suspects.csv", 1
    while os.path.lexists(name):
        number += 1
        name = f"{stem}-suspects-{number}.csv"
    return name


def main(argv: Sequence[str] | None = None, prog: str = "python -m ensemble.evaluate") -> int:
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    add = parser.add_argument
    add_ensemble_flags(add)
    add("source", metavar="LABELLED_FILE", help="Rows with the columns that the search read, and their labels.")
    add("--out", metavar="FILE", help="Where the suspect rows go. (default: a new NAME-suspects.csv here)")
    add("--json", action="store_true", help="Print all the figures as JSON.")
    add("--label", nargs="+", metavar="COL", help="The column of the labels, or one column of 0 and 1 for each.")
    add("--labels-file", metavar="FILE", help="A file with the label of each row, line by line.")
    add("--label-separator", metavar="TEXT", help="What stands between a row's labels. (default: detected)")
    add("--drop-labels", nargs="+", default=(), metavar="LABEL", help="Leave out the rows with these labels.")
    add_reading_flags(add)
    flags = vars(parser.parse_args(argv))

    def command() -> None:
        as_json, out = flags.pop("json"), flags.pop("out") or _free_name(flags["source"])
        found = evaluate(out=out, **flags)
        task = Ensemble.open(flags["ensemble"]).task
        print(found.model_dump_json(indent=2) if as_json else evaluation_text(task, found), flush=True)
        listing = "has their rows, the likeliest wrong first" if found.suspects else "has no rows"
        say(f"\nIt contradicts {counted(found.suspects, 'label')}. {out} {listing}.")

    return exit_status(command)
