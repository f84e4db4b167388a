"""What a search was asked to do: its space, with the options laid over it, and its folder."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.paths import Place, address_of, is_address, user_path
from search_spaces.loading import SpaceSource, load_space
from search_spaces.schema import Space
from tune_almen.data.ancestry import Ancestry
from tune_almen.data.sources import sources_in
from tune_almen.store.damage import is_whole
from tune_almen.store.remote import fetched
from tune_almen.store.run import Run
from tune_almen.store.writer import existing_run
from tune_almen.tracking import check_installed
from tune_almen.tuning.inheriting import ancestry_for, next_folder, with_old_settings
from tune_almen.tuning.scheduling.trial_queue import Draw
from tune_almen.tuning.strategies.automatic.decisions import Decisions, continued_by_hand, with_shared_settings


@dataclass(frozen=True)
class Request:
    space: Space
    folder: Path
    tables: Mapping[str, Any]
    """DataFrames or Datasets that stand in for the files of "train", "dev" and "test"."""
    notify: Notify
    began: float
    """When the time budget began, as `time.time` gives it."""
    callbacks: Sequence[Any] = ()
    draw: Draw | None = None
    """From the user's own sampler."""
    ancestry: Ancestry | None = None
    """Of the run that `--from` names."""


def resolve(
    source: SpaceSource,
    out: Place | None,
    notify: Notify,
    given: Mapping[str, Any],
    in_place_of: Callable[[Path], Path] = lambda default: default,
) -> Request:
    """Lay the options over the space, and name the run's folder.

    Without `out`, the folder is the one that `in_place_of` gives for the default.
    """
    began, options = time.time(), dict(given)
    callbacks, draw = _checked_callbacks(options.pop("callbacks", None)), _drawing(options.pop("sampler", None))
    if draw:
        if options.get("searcher") == "grid":
            raise InputError("A sampler draws the settings, so the searcher cannot be the grid. Leave one of them out.")
        options["searcher"] = "optuna"
    splits = {name: options[name] for name in ("train", "dev", "test") if options.get(name) is not None}
    tables = {name: rows for name, rows in splits.items() if not all(map(_is_named, sources_in(rows)))}
    if isinstance(options.get("from_run"), os.PathLike):
        old = Path(options["from_run"])
        options["from_run"] = address_of(old) or str(old)
    if source is None and not splits and options.get("task") is None and options.get("from_run") is None:
        source = "demo"
    options |= {name: _stand_in(rows) for name, rows in tables.items()}
    space = load_space(fetched(source), **options)
    check_installed(space.search.track)
    if space.from_run is None:
        _check_has_data(space)
    if out is None:
        out = in_place_of(_default_folder(source, space, "train" in tables))
    if is_address(out):
        from tune_almen.store.remote.publisher import copy_of_run

        out = copy_of_run(str(out))
    earlier = existing_run(user_path(out))
    if ancestry := ancestry_for(space, user_path(out), earlier):
        space = with_old_settings(space, user_path(out), ancestry.record)
        _check_has_data(space)
    elif earlier and earlier.is_automatic:
        stored = earlier.record["space"]
        if space.named_choices and source is None:
            space = load_space(continued_by_hand(stored), **options)
        elif not space.named_choices and earlier.finished and _has_work_without_a_clock(earlier, space):
            unhurried = space.model_copy(update={"search": space.search.model_copy(update={"time_budget": None})})
            space = Decisions.of(earlier).space(with_shared_settings(unhurried))
    return Request(space, user_path(out), tables, notify, began, callbacks, draw, ancestry)


def _check_has_data(space: Space) -> None:
    if space.task is None and space.data.train is None:
        raise InputError("There is no data to search on. Give --train FILE, or --task NAME.")


def _is_named(rows: Any) -> bool:
    return isinstance(rows, str | os.PathLike)


def _stand_in(rows: Any) -> Any:
    """What the space records of rows in memory, and of the files that are given with them."""
    if isinstance(rows, list | tuple):
        return list(map(_stand_in, rows))
    return rows if _is_named(rows) else f"<{type(rows).__name__}>"


def _default_folder(source: SpaceSource, space: Space, is_in_memory: bool) -> Path:
    """`runs/NAME`, after the space, the task, the train file or the run that it starts from."""
    if space.from_run is not None:
        return next_folder(space.from_run)
    if isinstance(source, str | os.PathLike):
        named = os.fspath(source)
    elif is_in_memory:
        named = "run"
    else:
        named = str(space.task or space.data.train_files[0])
    return Path("runs") / (Path(named).name.split(".")[0] or "run")


def _checked_callbacks(callbacks: Any) -> Sequence[Any]:
    if not callbacks:
        return ()
    from ray.tune import Callback  # The user has imported it already.

    listed = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    if wrong := [each for each in listed if not isinstance(each, Callback)]:
        raise InputError(f"callbacks holds {wrong[0]!r}. Give instances of ray.tune.Callback.")
    return listed


def _drawing(sampler: Any) -> Draw | None:
    if sampler is None:
        return None
    from tune_almen.tuning.strategies.own_sampler import OwnSampler  # Other searches need not import Optuna.

    return OwnSampler(sampler).draw


def _has_work_without_a_clock(run: Run, space: Space) -> bool:
    """Of a finished automatic search: a refit, or members to make again."""
    if space.search.refit and not run.record["space"]["search"].get("refit"):
        return True
    return (space.search.time_budget or 0) <= Decisions.of(run).budget and not is_whole(run)
