"""Search, fit and report in one go. What is slow to import waits for the call."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from almen.model import Model, load
from almen_runtime.command import Notify, say
from almen_runtime.errors import InputError
from almen_runtime.files.atomic import check_folder_can_be_made
from almen_runtime.keywords import Rows, checked_keywords
from almen_runtime.paths import Place
from search_spaces.options import SearchOptions

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler
    from ray.tune import Callback

    from ensemble.fit import FitOptions
    from search_spaces.loading import SpaceSource
    from tune_almen.store.run import Run


@checked_keywords
def train(
    rows: Rows | None = None,
    *,
    space: "SpaceSource" = None,
    out: Place | None = None,
    min_precision: float | None = None,
    out_of_scope: Rows | None = None,
    out_of_scope_share: float | None = None,
    notify: Notify = say,
    callbacks: "Callback | Sequence[Callback]" = (),
    sampler: "BaseSampler | None" = None,
    **options: Unpack[SearchOptions],
) -> Model:
    """Search how to fine-tune encoders on labelled rows, fit an ensemble of the best, and write its report.

    Args:
        rows: A file, a folder, a data set on the Hub, a DataFrame or a Dataset, or a list of those. Leave it out
            with a `task`, or with a `space` that names the rows. With none of these, the demo runs.
        space: The settings to search: a preset's name, a TOML file, or the same content as a dict.
        out: The run's folder, or an `s3://` address. A search that is there is continued. By default each call makes
            a new folder: `runs/NAME`, then `runs/NAME-2`, and so on.
        min_precision: Abstain so that at least this share of the classes, labels or entities that are given is right.
        out_of_scope: With `min_precision`, examples of rows that should get no answer. They need no labels.
        out_of_scope_share: With `min_precision`, the share of such rows to leave room for. By default a sixth.
        notify: Receives every message. The default prints them to standard error.
        callbacks: Ray Tune's callbacks.
        sampler: One of Optuna's samplers, which then draws the settings.
        **options: The search's flags, with underscores: `label="team", time_budget="5m"`. The budget is the
            search's, and the fit and the report come after it.

    Raises:
        InputError: The rows or the settings are wrong.
        WorkError: The search failed.
    """
    if rows is not None:
        if options.get("train") is not None:
            raise InputError("The rows are given twice: as the first argument, and as train. Leave one out.")
        options["train"] = rows
    from tune_almen.tuning.pipeline import run_search
    from tune_almen.tuning.request import resolve

    abstention = abstention_options(min_precision, out_of_scope, out_of_scope_share)
    given = {**options, "callbacks": callbacks, "sampler": sampler}
    with ExitStack() as stack:
        request = resolve(space, out, notify, given, lambda default: stack.enter_context(_new_folder(default)))
        return fit_and_report(run_search(request), notify, abstention)


def abstention_options(min_precision: float | None, out_of_scope: Rows | None, share: float | None) -> "FitOptions":
    """Checked, so far as they can be before the search."""
    from ensemble.abstention.request import check_flags

    check_flags(min_precision, out_of_scope, share)
    return {"min_precision": min_precision, "out_of_scope": out_of_scope, "out_of_scope_share": share}


def fit_and_report(run: "Run", notify: Notify, abstention: "FitOptions") -> Model:
    """An ensemble that is up to date stays, with any options of the user's own, unless a precision is asked for."""
    from ensemble.fit import fit
    from reports.page import report

    asks_for_precision = abstention["min_precision"] is not None
    if asks_for_precision or not _has_current_ensemble(run.place):
        notify("Fitting the ensemble")
        try:
            fit(run.place, notify=notify, **abstention)
        except InputError as error:
            if not asks_for_precision:
                raise
            raise InputError(f"{error} The search is kept: go on with `tune-almen fit` on {run.place}.") from None
    report(run.place)
    return load(run.place, notify=notify)


def _has_current_ensemble(place: str) -> bool:
    from ensemble.record import Ensemble
    from tune_almen.store.run import Run

    run = Run.open(place)  # From a store, a search copies only its own files.
    if not (run.ensemble_folder / "ensemble.json").is_file() or run.ensemble_is_stale():
        return False
    return not Ensemble.open(run).is_of_unfinished_search


@contextmanager
def _new_folder(first: Path) -> Iterator[Path]:
    """Making the folder claims its name, so that two programs never take the same one."""
    check_folder_can_be_made(first.parent)
    numbered = (first.with_name(f"{first.name}-{number}") for number in itertools.count(2))
    for folder in itertools.chain([first], numbered):
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    try:
        yield folder
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Interrupted. To continue, call train again with out={str(folder)!r}.") from None
    finally:
        with suppress(OSError):  # It is empty only if the search was refused.
            os.removedirs(folder)
