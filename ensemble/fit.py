"""Combine members, choose the method by cross-validation on dev, and write the ensemble with its test predictions."""

import argparse
import json
import shlex
import sys
from collections.abc import Sequence

from ensemble.display.summary import summary
from ensemble.evaluation.selection import Settings
from ensemble.fitting.pipeline import fit
from ensemble.fitting.record import Ensemble
from ensemble.members.external.sources import parse_member_flags
from ensemble.members.fine_tuned import fitted_member
from ensemble.methods.combiners import COMBINERS
from search_spaces.errors import InputError
from tune_almen.command import exit_status, say
from tune_almen.metrics import METRICS

__all__ = ["fit", "main"]


def _next_step(ensemble: Ensemble, place: str) -> str:
    try:
        for member in ensemble.needed:
            fitted_member(ensemble, member)
    except InputError as obstacle:
        return f"It cannot label new rows. {obstacle}"
    return f"To label new rows: python -m ensemble.predict {shlex.quote(place)} FILE --out predictions.csv"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m ensemble.fit", description=__doc__)
    add = parser.add_argument
    add("runs", nargs="*", metavar="RUN", help="the --out folder of a search; several must be on the same data")
    add("--out", metavar="DIR", help="where to write (default: ensemble/ in the first run)")
    add("--method", metavar="NAME", help=f"use this one, whatever cross-validation says: {', '.join(COMBINERS)}")
    add("--skip", action="append", default=[], metavar="NAME", help="do not try this method; may be repeated")
    add("--max-members", type=int, metavar="K", help="use at most K models")
    add("--metric", metavar="NAME", help=f"one of {', '.join(METRICS)} (default: the run's, or one to suit the labels)")
    add("--positive", metavar="LABEL", help="the positive one of two classes")
    add("--folds", type=int, default=Settings.folds, metavar="N", help="of the cross-validation (default: %(default)s)")
    add("--repeats", type=int, default=Settings.repeats, metavar="N", help="likewise (default: %(default)s)")
    add("--seed", type=int, default=Settings.seed, metavar="N", help="for folds, de and intervals (default: 0)")
    add("--json", action="store_true", help="print ensemble.json in place of the tables")
    add = parser.add_argument_group("members from other tools").add_argument
    add(
        "--member",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME=DEV_FILE[,TEST_FILE]",
        help="ids with logits, probabilities or predicted labels; or .npy in row order",
    )
    add("--dev-labels", metavar="FILE", help="ids with their right labels; needed if no run is named")
    add("--test-labels", metavar="FILE", help="likewise, to score on test")
    add("--label", metavar="COL", help="the column of labels in those files, if it is unclear")
    add("--classes", nargs="+", metavar="LABEL", help="all classes, in the order of unnamed columns (default: sorted)")
    add("--answers-file", metavar="NAME", help="also write the test answers under this name, as id,answer")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    flags = vars(_parser().parse_intermixed_args(argv))

    def command() -> None:
        runs, as_json, members = flags.pop("runs"), flags.pop("json"), parse_member_flags(flags.pop("member"))
        ensemble = fit(*runs, members=members, **flags)
        print(json.dumps(ensemble.model_dump(mode="json"), indent=2) if as_json else summary(ensemble), flush=True)
        written = "and its test predictions are" if "test" in ensemble.rows else "is"
        say(f"\nThe ensemble {written} in {ensemble.folder}")
        say(_next_step(ensemble, flags["out"] or runs[0]))

    return exit_status(command)


if __name__ == "__main__":
    sys.exit(main())
