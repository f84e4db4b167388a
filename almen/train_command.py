"""`tune-almen train`."""

import argparse
import json
import os
import shlex
from collections.abc import Sequence
from typing import Any

from almen.model import Model
from almen.training import abstention_options, fit_and_report
from almen_runtime.command import exit_status, say
from almen_runtime.errors import InputError
from almen_runtime.paths import address_of
from ensemble.display.headline import headline
from ensemble.fit import add_abstention_flags, predict_command
from search_spaces.schema import OPTIONS
from tune_almen.search import add_search_flags, print_plan, request_of
from tune_almen.store.run import Run
from tune_almen.tuning.pipeline import run_search


def build_parser(prog: str = "tune-almen train") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=prog,
        usage="%(prog)s [FILE ...] [--label COL] [--time-budget TIME] [--out RUN] [options]",
        description="Search how to fine-tune encoders on labelled text, fit an ensemble of the best, and write its "
        "report. The same command continues where it stopped.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="Your labelled rows: a file, a folder, or a data set on the Hub. Further ones add their rows. Leave it "
        "out with --task or --space. With none of the three, the demo runs.",
    )
    add_search_flags(parser)
    add_abstention_flags(parser)
    return parser


def _train_files(flags: argparse.Namespace) -> list[str] | None:
    if flags.files and flags.train is not None:
        raise InputError(f"Both {flags.files[0]} and --train {flags.train[0]} name the rows. Leave one out.")
    if flags.files:
        return flags.files
    if flags.train is None and flags.task is None:
        _refuse_swallowed_file(flags)
    return flags.train


def _refuse_swallowed_file(flags: argparse.Namespace) -> None:
    """In `train --label team tickets.csv`, the flag takes both words."""
    for name, option in OPTIONS.items():
        values = getattr(flags, name)
        if option.several and values and len(values) > 1 and os.path.isfile(str(values[-1])):  # noqa: PTH113
            raise InputError(
                f"{option.flag} takes several values, and took {values[-1]} for one. Name the file first: "
                f"tune-almen train {shlex.quote(values[-1])} {option.flag} ..."
            )


def _result(model: Model, run: Run) -> dict[str, Any]:
    page = run.folder / "report.html"
    result = {
        "run": run.place,
        "finished": run.finished,
        "metric": model.metric,
        "score": model.score,
        "interval": model.interval,
        "scored_on": model.scored_on,
        "expected_interval": model.ensemble.expected_interval,
        "overlaps": {split: each.model_dump() for split, each in model.ensemble.overlaps.items()},
        "findings": model.ensemble.findings,
        "abstention": model.ensemble.abstention and model.ensemble.abstention.model_dump(mode="json"),
        "labels": model.labels,
        "report": address_of(page) or str(page),
        "next": None,
    }
    try:
        result["next"] = predict_command(model.ensemble, [run], run.place)
    except InputError as obstacle:
        say(f"It cannot label new rows. {obstacle}")
    return result


def _result_text(model: Model, result: dict[str, Any]) -> str:
    lines = ["", *headline(model.ensemble), "", f"Report: {result['report']}"]
    if result["next"]:
        lines.append(f"Next:   {result['next']}")
    return "\n".join(lines)


def main(argv: Sequence[str] | None = None, prog: str = "tune-almen train") -> int:
    flags = build_parser(prog).parse_args(argv)

    def command() -> None:
        flags.train = _train_files(flags)
        abstention = abstention_options(flags.min_precision, flags.out_of_scope, flags.out_of_scope_share)
        request = request_of(flags)
        if flags.dry_run or flags.estimate:
            print_plan(request, flags)
            return
        run = run_search(request)
        try:
            model = fit_and_report(run, say, abstention)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Interrupted. The same command goes on from the search in {run.place}.") from None
        result = _result(model, run)
        print(json.dumps(result, indent=2) if flags.json else _result_text(model, result))

    return exit_status(command)
