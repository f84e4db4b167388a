"""`python -m tune_almen.search`, and its Python twins `search` and `plan`."""

import argparse
import atexit
import gc
import json
import os
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from search_spaces.errors import InputError
from search_spaces.loading import load_space, preset_names
from search_spaces.options import OPTIONS
from search_spaces.paths import user_path
from search_spaces.schema import Space
from tune_almen.command import Notify, exit_status, say

# The rest is imported where it is used, so that --help and a bad flag answer at once.
if TYPE_CHECKING:
    from tune_almen.store.run import Run
    from tune_almen.tuning.pipeline import Request

__all__ = ["main", "plan", "search"]

SpaceSource = str | Path | Mapping[str, Any] | Space | None


def search(space: SpaceSource = None, *, out: str | Path | None = None, notify: Notify = say, **options: Any) -> "Run":
    """Run a search into the folder `out`, or continue the one that is there.

    `space` is a preset's name, a TOML file, or the same content as a dict. `options` are the command's flags, with
    underscores: `train="reviews.csv", learning_rates=[2e-5, 5e-5]`. `train`, `dev` and `test` may also be DataFrames
    or Datasets. Raises InputError for wrong input and WorkError if the work fails.
    """
    request = _request(space, out, notify, options)
    from tune_almen.tuning.pipeline import run_search

    return run_search(request)


def plan(
    space: SpaceSource = None,
    *,
    out: str | Path | None = None,
    estimate: bool = False,
    notify: Notify = say,
    **options: Any,
) -> dict[str, Any]:
    """Check a search and train nothing. Returns what `--dry-run --json` prints."""
    request = _request(space, out, notify, options)
    from tune_almen.tuning.pipeline import dry_run

    facts, _ = dry_run(request, timed=estimate)
    _refuse_problems(facts)
    return facts


def _request(source: SpaceSource, out: str | Path | None, notify: Notify, options: dict[str, Any]) -> "Request":
    began = time.time()
    splits = {name: options[name] for name in ("train", "dev", "test") if options.get(name) is not None}
    tables = {name: rows for name, rows in splits.items() if not isinstance(rows, str | os.PathLike)}
    if source is None and not splits and options.get("task") is None:
        source = "demo"
    space = load_space(source, **options | {name: f"<{type(rows).__name__}>" for name, rows in tables.items()})
    if space.task is None and space.data.train is None:
        raise InputError("There is no data to search on. Give --train FILE, or --task NAME.")
    if out is None:
        named = source if isinstance(source, str | Path) else space.task or ("run" if tables else space.data.train)
        out = Path("runs") / (Path(str(named)).name.split(".")[0] or "run")
    from tune_almen.tuning.pipeline import Request

    return Request(space, user_path(out), tables, notify, began)


def _refuse_problems(facts: dict[str, Any]) -> None:
    if facts["problems"]:
        raise InputError("\n".join(facts["problems"]))


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tune_almen.search",
        usage="%(prog)s [--space NAME | --task NAME | --train FILE] [--out RUN] [options]",
        description="Search the fine-tuning settings of text encoders, and keep the best model of each backbone and "
        "seed. With no flags, the demo. The same command on the same folder continues a search.",
        allow_abbrev=False,
    )
    parser.add_argument("--space", metavar="NAME", help=f"a TOML file, or a preset: {', '.join(preset_names())}")
    parser.add_argument("--out", metavar="RUN", help="the run folder (default: runs/NAME)")
    parser.add_argument("--dry-run", action="store_true", help="check everything, print the plan and train nothing")
    parser.add_argument("--estimate", action="store_true", help="a dry run that times a few steps, for the duration")
    parser.add_argument("--json", action="store_true", help="print the plan or the result as JSON")
    titles = {"data": "data", "grid": "grid (each takes several values)", "training": "training"}
    titles |= {"search": "search", "resources": "resources"}
    sections = {section: parser.add_argument_group(title) for section, title in titles.items()}
    for option in OPTIONS.values():
        place = sections.get(option.path[0], parser)
        if option.metavar is None:
            place.add_argument(option.flag, action="store_const", const=True, help=option.help)
        else:
            nargs = "+" if option.several else None
            place.add_argument(option.flag, type=option.parse, nargs=nargs, metavar=option.metavar, help=option.help)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    flags = build_parser().parse_args(argv)

    def command() -> None:
        request = _request(flags.space, flags.out, say, {name: getattr(flags, name) for name in OPTIONS})
        from tune_almen.tuning.display.result_summary import result_json, result_text
        from tune_almen.tuning.pipeline import dry_run, run_search

        if flags.dry_run or flags.estimate:
            facts, text = dry_run(request, timed=flags.estimate)
            print(json.dumps(facts, indent=2) if flags.json else text, flush=True)
            _refuse_problems(facts)
        else:
            result = result_json(run_search(request))
            print(json.dumps(result, indent=2) if flags.json else "\n" + result_text(result))

    return exit_status(command)


if __name__ == "__main__":
    # Importing torch and Ray makes many lasting objects. Looking through them for garbage takes seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.exit(main())
