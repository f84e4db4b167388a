"""`python -m tune_almen.search`, and its Python twins `search` and `plan`."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("tune_almen.search")

import argparse
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from almen_runtime.command import Notify, exit_status, say
from almen_runtime.errors import InputError
from almen_runtime.keywords import checked_keywords
from almen_runtime.paths import Place
from search_spaces.flags import add_option
from search_spaces.loading import SpaceSource, preset_names
from search_spaces.options import SearchOptions
from search_spaces.schema import OPTIONS, SECTIONS
from tune_almen.store.run import Run
from tune_almen.tuning.display.result_summary import result_json, result_text
from tune_almen.tuning.pipeline import dry_run, run_search
from tune_almen.tuning.request import Request, resolve

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler
    from ray.tune import Callback

__all__ = ["main", "plan", "search"]


@checked_keywords
def search(
    space: SpaceSource = None,
    *,
    out: Place | None = None,
    notify: Notify = say,
    callbacks: "Callback | Sequence[Callback]" = (),
    sampler: "BaseSampler | None" = None,
    **options: Unpack[SearchOptions],
) -> Run:
    """Run a search into the folder `out`, or continue the one that is there.

    Args:
        space: A preset's name, a TOML file, or the same content as a dict. With no space and no rows, the demo runs.
        out: The run's folder, or an `s3://` address. By default it is `runs/NAME`.
        notify: Receives every message. The default prints them to standard error.
        callbacks: Ray Tune's callbacks.
        sampler: One of Optuna's samplers, which then draws the settings.
        **options: The command's flags, with underscores: `train="reviews.csv", learning_rates=[2e-5, 5e-5]`.
            `train`, `dev` and `test` may also be DataFrames or Datasets.

    Returns:
        The run, which can be given wherever its folder can.

    Raises:
        InputError: The rows or the settings are wrong.
        WorkError: The search failed.
    """
    return run_search(resolve(space, out, notify, {**options, "callbacks": callbacks, "sampler": sampler}))


@checked_keywords
def plan(
    space: SpaceSource = None,
    *,
    out: Place | None = None,
    estimate: bool = False,
    notify: Notify = say,
    callbacks: "Callback | Sequence[Callback]" = (),
    sampler: "BaseSampler | None" = None,
    **options: Unpack[SearchOptions],
) -> dict[str, Any]:
    """Check a search, and train nothing. It takes the arguments of `search`.

    Args:
        estimate: Time a few steps, to tell how long the search would take.

    Returns:
        What `--dry-run --json` prints.

    Raises:
        InputError: The search would be refused.
    """
    request = resolve(space, out, notify, {**options, "callbacks": callbacks, "sampler": sampler})
    facts, _ = dry_run(request, timed=estimate)
    _refuse_problems(facts)
    return facts


def _refuse_problems(facts: dict[str, Any]) -> None:
    if facts["problems"]:
        raise InputError("\n".join(facts["problems"]))


def build_parser(prog: str = "python -m tune_almen.search") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=prog,
        usage="%(prog)s [--space NAME | --task NAME | --train FILE] [--out RUN] [options]",
        description="Search the fine-tuning settings of text encoders, and keep the best model of each backbone and "
        "seed. With no flags, it runs the demo. The same command on the same folder continues a search.",
        allow_abbrev=False,
    )
    add_search_flags(parser)
    return parser


def add_search_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--space", metavar="NAME", help=f"A TOML file of settings, or a preset: {', '.join(preset_names())}."
    )
    parser.add_argument("--out", metavar="RUN", help="The folder for the results. (default: runs/NAME)")
    parser.add_argument("--dry-run", action="store_true", help="Check everything and print the plan, without training.")
    parser.add_argument(
        "--estimate", action="store_true", help="A dry run that times a few steps to tell the duration."
    )
    parser.add_argument("--json", action="store_true", help="Print the plan or the result as JSON.")
    groups = {name: parser.add_argument_group(name, section.__doc__) for name, section in SECTIONS.items()}
    for each in OPTIONS.values():
        add_option(groups.get(each.path[0], parser).add_argument, each)


def request_of(flags: argparse.Namespace) -> Request:
    return resolve(flags.space, flags.out, say, {name: getattr(flags, name) for name in OPTIONS})


def print_plan(request: Request, flags: argparse.Namespace) -> None:
    """What `--dry-run` and `--estimate` do."""
    facts, text = dry_run(request, timed=flags.estimate)
    print(json.dumps(facts, indent=2) if flags.json else text, flush=True)
    _refuse_problems(facts)


def main(argv: Sequence[str] | None = None, prog: str = "python -m tune_almen.search") -> int:
    flags = build_parser(prog).parse_args(argv)

    def command() -> None:
        request = request_of(flags)
        if flags.dry_run or flags.estimate:
            print_plan(request, flags)
        else:
            run = run_search(request)
            print(json.dumps(result_json(run), indent=2) if flags.json else "\n" + result_text(run))

    return exit_status(command)
