"""Score an ensemble or an export on new labelled rows, and find the labels that are likeliest wrong."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("ensemble.evaluate")

import argparse
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from almen_runtime.command import Notify, exit_status, say
from almen_runtime.errors import InputError, WorkError
from almen_runtime.keywords import Rows, checked_keywords
from almen_runtime.paths import Place, user_path
from almen_runtime.prediction.destination import check_destination
from almen_runtime.prediction.flags import add_reading_flags
from almen_runtime.prediction.options import LabelOptions
from almen_runtime.prediction.writers import write_predictions
from almen_runtime.wording import counted
from ensemble.display.comparison import comparison_text, gate_failure
from ensemble.display.evaluation import evaluation_text, seen_warnings
from ensemble.predict import add_ensemble_flags
from ensemble.prediction.against import Against, check_min_gain
from ensemble.prediction.predictor import Predictor
from ensemble.record import Ensemble
from ensemble.scoring.answered import rule_and_drift
from ensemble.scoring.evaluation import Evaluation, evaluated
from ensemble.scoring.excluded import without_excluded
from ensemble.scoring.labelled import read_labelled
from ensemble.scoring.seen import overlap_of
from ensemble.scoring.suspects import suspect_columns
from ensemble.scoring.unknown import widened
from tune_almen.data.sources import sources_in
from tune_almen.store.remote import fetched, uploading

__all__ = ["Evaluation", "evaluate", "main"]


@checked_keywords
def evaluate(
    ensemble: Place | Predictor,
    source: Rows,
    *,
    out: Place | None = None,
    against: Place | Predictor | None = None,
    changes: Place | None = None,
    min_gain: float | None = None,
    exclude: Rows | None = None,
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
        against: An older model, to compare it with on the rows that neither has seen.
        changes: With `against`, a file for the rows that were fixed and broken.
        min_gain: With `against`, the gain that the whole interval must reach for `comparison.passes`, as a fraction.
        exclude: A file or a DataFrame, or a list of those, whose rows are left out, such as an export's train rows.
        device: Where the models run, such as `cpu` or `cuda:1`. By default, on a GPU if there is one.
        precision: `auto`, `fast`, `bf16`, `fp16` or `fp32`. By default, that of the search.
        notify: Receives every message. The default prints them to standard error.
        **options: How the rows and their labels are read.

    Returns:
        The figures that `--json` prints.
    """
    if against is None and (changes is not None or min_gain is not None):
        raise InputError("--changes and --min-gain are for a comparison. Name the older model with --against.")
    if out is not None and changes is not None and os.path.normpath(out) == os.path.normpath(changes):
        raise InputError(f"--out and --changes both name {out}. Give them a file each.")

    def loaded(model: Place | Predictor) -> Predictor:
        if isinstance(model, Predictor):
            return model
        return Predictor.load(model, device=device, precision=precision, keep_models=False, notify=notify)

    predictor, old = loaded(ensemble), None if against is None else loaded(against)
    task, source = predictor.task, list(source) if isinstance(source, Iterator) else fetched(source)
    check_min_gain(min_gain, task)
    options["labels_file"] = labels_file = fetched(options.get("labels_file"))
    with uploading(out) as path, uploading(changes) as changes_path:
        sources = (source, labels_file, *sources_in(exclude))
        read = [user_path(each) for each in sources if isinstance(each, str | os.PathLike)]
        for each in filter(None, (path, changes_path)):
            learnt = [*predictor.ensemble.inputs, *(old.ensemble.inputs if old else ())]
            check_destination(each, [*read, *learnt], any_format=False)
        labelled = without_excluded(read_labelled(source, task, notify, **options), exclude, notify)
        overlap = overlap_of(predictor.ensemble, labelled)
        for warning in seen_warnings(overlap.seen):
            notify(f"Warning: {warning}")
        read_again = partial(read_labelled, source, notify=lambda _: None, **options)
        rival = old and Against(predictor, old, labelled, overlap, read_again, notify, exclude is not None)
        own = predictor.answers_in_blocks(labelled.rows, with_novelty=True)
        answers = widened(own, task, labelled.task)
        suspects = suspect_columns(labelled, answers)
        if path is not None:
            write_predictions(path, [suspects])
        written: dict[str, Any] = {"suspects_file": out and os.fspath(out)}
        written |= rule_and_drift(predictor.ensemble, labelled, own, overlap, notify)
        if rival:
            comparison, changed = rival.comparison(answers, min_gain)
            if changes_path is not None:
                write_predictions(changes_path, [changed])
            written["comparison"] = comparison.model_copy(update={"changes_file": changes and os.fspath(changes)})
    return evaluated(task, labelled, answers, overlap, len(suspects["id"])).model_copy(update=written)


def _free_name(source: str, ending: str) -> str:
    """An earlier list may hold the user's corrections by now."""
    stem = Path(Path(source).name.removesuffix(".gz")).stem
    name, number = f"{stem}-{ending}.csv", 1
    while os.path.lexists(name):
        number += 1
        name = f"{stem}-{ending}-{number}.csv"
    return name


def main(argv: Sequence[str] | None = None, prog: str = "python -m ensemble.evaluate") -> int:
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    add = parser.add_argument
    add_ensemble_flags(add)
    add("source", metavar="LABELLED_FILE", help="Rows with the columns that the search read, and their labels.")
    add("--out", metavar="FILE", help="Where the suspect rows go. (default: a new NAME-suspects.csv here)")
    add("--json", action="store_true", help="Print all the figures as JSON.")
    add("--against", metavar="MODEL", help="An older model, to compare it with on the rows that neither has seen.")
    add("--changes", metavar="FILE", help="Where the fixed and broken rows go. (default: a new NAME-changes.csv here)")
    add(
        "--min-gain",
        type=float,
        metavar="X",
        help="Exit with 1 unless it surely gains this much. 0 asks for a better model, and -0.01 lets it lose a point.",
    )
    add("--exclude", nargs="+", metavar="FILE", help="Rows to leave out, such as an export's train rows.")
    add("--label", nargs="+", metavar="COL", help="The column of the labels, or one column of 0 and 1 for each.")
    add("--labels-file", metavar="FILE", help="A file with the label of each row, line by line.")
    add("--label-separator", metavar="TEXT", help="What stands between a row's labels. (default: detected)")
    add("--drop-labels", nargs="+", default=(), metavar="LABEL", help="Leave out the rows with these labels.")
    add_reading_flags(add)
    flags = vars(parser.parse_args(argv))

    def command() -> None:
        as_json, out = flags.pop("json"), flags.pop("out") or _free_name(flags["source"], "suspects")
        if flags["against"] is not None:
            flags["changes"] = flags["changes"] or _free_name(flags["source"], "changes")
        found = evaluate(out=out, **flags)
        task = Ensemble.open(flags["ensemble"]).task
        print(found.model_dump_json(indent=2) if as_json else evaluation_text(task, found), flush=True)
        listing = "has their rows, the likeliest wrong first" if found.suspects else "has no rows"
        say(f"\nIt contradicts {counted(found.suspects, 'label')}. {out} {listing}.")
        if found.comparison and not as_json:
            print(f"\n{comparison_text(task, found.comparison)}", flush=True)
        if found.comparison and found.comparison.passes is False:
            raise WorkError(gate_failure(task, found.comparison))

    return exit_status(command)
