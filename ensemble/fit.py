"""Combine members, choose the method by cross-validation on dev, and write the ensemble with its test predictions."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("ensemble.fit")

import argparse
import json
import shlex
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypedDict, Unpack

from almen_runtime.command import Notify, add_text_format_flags, exit_status, say
from almen_runtime.errors import InputError
from almen_runtime.keywords import Name, Rows, checked_keywords
from almen_runtime.paths import Place, address_of, is_address
from ensemble.display.summary import summary
from ensemble.evaluation.selection import Settings
from ensemble.fitting import pipeline
from ensemble.members.external_files import parse_member_flags
from ensemble.members.kinds import stored_models
from ensemble.methods.combiners import COMBINERS
from ensemble.record import Ensemble
from tune_almen.metrics import METRICS
from tune_almen.store.remote import adding_to, fetched, uploading
from tune_almen.store.run import Run
from tune_almen.tracking import track_ensemble

__all__ = ["fit", "main"]


class FitOptions(TypedDict, total=False):
    """The flags of `fit`."""

    method: str | None
    """Use this method, whatever cross-validation says."""
    skip: str | Sequence[str]
    """Do not try these methods."""
    max_members: int | None
    """Use at most this many models."""
    max_cost: float | None
    """Use models that together cost at most this many GFLOP a row."""
    metric: str | None
    """Fit for another metric than the run's."""
    positive: str | None
    """Which of two classes is the positive one."""
    min_precision: float | None
    """Abstain so that at least this share of the classes, labels or entities that are given is right."""
    out_of_scope: Rows | None
    """With `min_precision`, examples of rows that should get no answer. They need no labels."""
    out_of_scope_share: float | None
    """With `min_precision`, the share of rows out of scope to leave room for. By default a sixth."""
    folds: int
    """The folds of the cross-validation."""
    repeats: int
    """How often the cross-validation is repeated."""
    seed: int
    """The seed of the folds, of the method `de` and of the intervals."""
    members: Mapping[str, Rows] | None
    """Members from other tools, by name: the answers on dev, or a pair of those on dev and on test. Each is a path, a
    DataFrame, a Dataset or an array in row order."""
    dev_labels: Rows | None
    """The dev ids with their right labels. Needed if no run is given."""
    test_labels: Rows | None
    """The test ids with their right labels, to score on test."""
    label: str | None
    """The column of labels in those rows, if it is unclear."""
    kind: str | None
    """`classification`, `multi-label` or `regression`. By default the labels decide."""
    classes: Sequence[Name] | None
    """All classes, in the order of unnamed columns. By default they are sorted."""
    answers_file: str | None
    """Also write the test answers under this name, as `id,answer`."""
    encoding: str | None
    """The encoding of text files, such as `cp1250`."""
    separator: str | None
    """The character between the cells of a row, or `tab`."""


@checked_keywords
def fit(*runs: Place, out: Place | None = None, notify: Notify = say, **options: Unpack[FitOptions]) -> Ensemble:
    """Combine the members of runs, choose the method by cross-validation on dev, and write the ensemble.

    Args:
        *runs: The folders of searches on the same rows.
        out: The folder to write into. By default it is `ensemble/` in the first run.
        notify: Receives every message. The default prints them to standard error.
        **options: The command's flags, with underscores.

    Returns:
        The ensemble, with the fields of `ensemble.json`. It can be given wherever its folder can.

    Raises:
        InputError: The runs, the members or the options are wrong.
    """
    return _fit([fetched(run) for run in runs], out, {**options, "notify": notify})


def _fit(runs: list[Place], out: Place | None, options: dict[str, Any]) -> Ensemble:
    """Addresses become local copies, and the result goes to the store and to the trackers of the runs."""
    options = options | {name: fetched(options[name]) for name in ("dev_labels", "test_labels") if name in options}
    options["members"] = {
        name: list(map(fetched, each)) if isinstance(each, tuple | list) else fetched(each)
        for name, each in (options.get("members") or {}).items()
    }
    with ExitStack() as stack:
        if is_address(out):
            out = stack.enter_context(uploading(out))
        elif out is None and runs:
            stack.enter_context(adding_to(Run.open(runs[0]).ensemble_folder))
        ensemble = pipeline.fit(*runs, out=out, **options)
    track_ensemble(map(Run.open, runs), ensemble.folder, options.get("notify", say))
    return ensemble


def predict_command(ensemble: Ensemble, runs: list[Run], place: str) -> str:
    """The command that labels new rows. If the ensemble cannot, an InputError says why."""
    is_in_a_store = any(address_of(run.folder) and run.keeps_weights for run in runs)
    if not is_in_a_store:  # From a store, the models were not downloaded.
        stored_models(ensemble)
    return f"tune-almen predict {shlex.quote(place)} FILE --out predictions.csv"


def next_step(ensemble: Ensemble, runs: list[Run], place: str) -> str:
    try:
        return f"To label new rows: {predict_command(ensemble, runs, place)}"
    except InputError as obstacle:
        return f"It cannot label new rows. {obstacle}"


def add_abstention_flags(parser: argparse.ArgumentParser) -> None:
    """`train` has them too."""
    add = parser.add_argument_group("answering only when sure").add_argument
    add("--min-precision", type=float, metavar="P", help="Abstain so that this share of the answers is right, or more.")
    add("--out-of-scope", metavar="FILE", help="Examples of rows that should get no answer. They need no labels.")
    room = "The share of rows out of scope to leave room for. (default: a sixth)"
    add("--out-of-scope-share", type=float, metavar="S", help=room)


def _parser(prog: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    add, usual = parser.add_argument, " (default: %(default)s)"
    add("runs", nargs="*", metavar="RUN", help="The --out folder of a search. Several must be on the same data.")
    add("--out", metavar="DIR", help="The folder to write into. (default: ensemble/ in the first run)")
    add("--method", metavar="NAME", help=f"Use this method, whatever cross-validation says: {', '.join(COMBINERS)}.")
    add("--skip", action="append", default=[], metavar="NAME", help="Do not try this method. It may be repeated.")
    add("--max-members", type=int, metavar="K", help="Use at most K models.")
    add("--max-cost", type=float, metavar="GFLOP", help="Use models that cost at most this much a row, together.")
    add("--metric", metavar="NAME", help=f"Fit for another metric than the run's, such as {', '.join(METRICS)}.")
    add("--positive", metavar="LABEL", help="Which of two classes is the positive one.")
    add("--folds", type=int, default=Settings.folds, metavar="N", help=f"The folds of the cross-validation.{usual}")
    add("--repeats", type=int, default=Settings.repeats, metavar="N", help=f"How often it is repeated.{usual}")
    add("--seed", type=int, default=Settings.seed, metavar="N", help=f"The seed of the folds, de and intervals.{usual}")
    add("--json", action="store_true", help="Print ensemble.json in place of the tables.")
    add("--details", action="store_true", help="Also print every method, each size, and why this method was chosen.")
    add_abstention_flags(parser)
    add = parser.add_argument_group("members from other tools").add_argument
    files = "Files of ids with logits, probabilities or predicted labels, or .npy arrays in row order."
    add("--member", action="extend", nargs="+", default=[], metavar="NAME=DEV_FILE[,TEST_FILE]", help=files)
    add("--dev-labels", metavar="FILE", help="The dev ids with their right labels. Needed if no run is named.")
    add("--test-labels", metavar="FILE", help="The test ids with their right labels, to score on test.")
    add("--label", metavar="COL", help="The column of labels in those files, if it is unclear.")
    add("--kind", metavar="NAME", help="classification, multi-label or regression. (default: by the labels)")
    add("--classes", nargs="+", metavar="LABEL", help="All classes, in the order of unnamed columns. (default: sorted)")
    add("--answers-file", metavar="NAME", help="Also write the test answers under this name, as id,answer.")
    add_text_format_flags(add)
    return parser


def main(argv: Sequence[str] | None = None, prog: str = "python -m ensemble.fit") -> int:
    flags = vars(_parser(prog).parse_intermixed_args(argv))

    def command() -> None:
        details = flags.pop("details")
        runs, as_json, members = flags.pop("runs"), flags.pop("json"), parse_member_flags(flags.pop("member"))
        out, folders = flags.pop("out"), [fetched(run, weights=flags["out_of_scope"] is not None) for run in runs]
        ensemble = _fit(folders, out, flags | {"members": members})
        shown = json.dumps(ensemble.model_dump(mode="json"), indent=2) if as_json else summary(ensemble, details)
        print(shown, flush=True)
        written = "and its test predictions are" if "test" in ensemble.rows else "is"
        say(f"\nThe ensemble {written} in {ensemble.folder}")
        say(next_step(ensemble, list(map(Run.open, folders)), out or runs[0]))

    return exit_status(command)
