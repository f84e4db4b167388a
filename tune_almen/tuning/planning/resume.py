"""What a run records of its search, and which later commands may continue it."""

import platform
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from almen_runtime.errors import InputError
from almen_runtime.files.safe_paths import relative_path
from almen_runtime.paths import is_address, user_path
from search_spaces.schema import GRID, SECTIONS, SETTINGS, Space, with_older_values
from tune_almen.data.sources import input_paths
from tune_almen.data.splitting import fold_fingerprint
from tune_almen.kinds import kind_of
from tune_almen.store.run import Run
from tune_almen.task import Task
from tune_almen.tuning.planning.plan import Plan

_LIBRARIES = ("tune-almen", "torch", "transformers", "ray", "optuna", "numpy")
_READ_OTHERWISE = " If the files are unchanged, the version that began the run misread them."


def run_record(plan: Plan, folder: Path, earlier: Run | None) -> dict[str, Any]:
    """The content of `run.json`. Backbones of earlier commands stay in it."""
    before = earlier.record if earlier else {}
    grids = {backbone.name: backbone.model_dump(mode="json", exclude_none=True) for backbone in plan.space.backbones}
    backbones = {
        grid.backbone.name: {
            "slug": plan.slugs[grid.backbone.name],
            "parameters": grid.backbone.parameters,
            "weights_digest": grid.backbone.weights_digest,
            "grid": {key: values for key, values in grids[grid.backbone.name].items() if key not in ("name", "seeds")},
        }
        for grid in plan.grids
    }
    record = {
        "created": before.get("created", datetime.now(UTC).isoformat(timespec="seconds")),
        "finished": False,
        "seconds": before.get("seconds", 0.0),
        "space": plan.space.model_dump(mode="json", exclude_none=True),
        **_data_record(plan.task),
        "inputs": sorted({*before.get("inputs", ()), *(relative_path(path, folder) for path in _inputs(plan.space))}),
        "backbones": before.get("backbones", {}) | backbones,
        "revisions": dict(plan.revisions),
        "rungs": before.get("rungs", {}) | {group.name: group.grid.rungs for group in plan.groups},
        "grid_points": plan.grid_points,
        "trials": plan.trials,
        "gpu_defaults": plan.gpu_defaults,
        "windowed": before.get("windowed", False) or plan.is_windowed,
        "automatic": before.get("automatic"),
        "versions": {"python": platform.python_version(), **{name: _version(name) for name in _LIBRARIES}},
    }
    if earlier and "data_checks" not in before:  # By its absence a fit knows to repeat the figures that the run had.
        del record["data_checks"]
    return record


def _inputs(space: Space) -> list[Path]:
    names = [each.name for listed in (space.backbones, space.probes or ()) for each in listed]
    models = [user_path(name) for name in names if not is_address(name)]
    return [*input_paths(space.data), *(path for path in models if path.is_dir())]


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _data_record(task: Task) -> dict[str, Any]:
    values = partial(kind_of(task.info).label_values, task.info)
    return {
        "task": task.info.to_json(),
        "rows": {name: len(split) for name, split in task.splits.items()},
        "subset_of": task.subset_of,
        "data_checks": None if task.checks is None else asdict(task.checks),
        "folds": task.fold_count,
        "fold_fingerprint": None if task.folds is None else fold_fingerprint(task.folds),
        "fingerprints": {name: split.fingerprint for name, split in task.splits.items()},
        "label_fingerprints": {name: split.label_fingerprint(values) for name, split in task.splits.items()},
    }


def check_same_task(run: Run, space: Space, task: Task) -> None:
    """Refuse other data or training settings. This needs no model, so it comes before any is loaded."""
    old, differences = run.record, []
    if run.folds != task.fold_count and space.data.folds is not None:
        _refuse(run, [f"folds was {run.folds}, and is now {task.fold_count}"])
    if space.data.features and run.task.feature_columns != task.info.feature_columns:  # They are part of the texts.
        _refuse(run, [f"feature_columns was {run.task.feature_columns}, and is now {task.info.feature_columns}"])
    if change := next(_changes_of_data(old, _data_record(task)), None):
        may_be_misread = run.task.kept_labels is None and run.task.name == "custom"
        raise InputError(
            f"{run.place} began with other data: {change}.{_READ_OTHERWISE if may_be_misread else ''}\n"
            f"To start from what it has learnt, add --from {shlex.quote(run.place)} and give a new --out."
        )
    compared: list[tuple[Any, Any, list[str]]] = [
        (run.task, task.info, ["name", "kind", "labels", "metric", "positive", "group_column", "time_column"]),
        (run.task, task.info, ["feature_columns"]),
    ]
    for name in ("training", "search"):
        stored = SECTIONS[name].model_validate(with_older_values(name, old["space"][name]))
        compared.append(
            (stored, getattr(space, name), [key for key, each in SETTINGS[name].items() if not each.may_change])
        )
    for before, now, keys in compared:
        for key in keys:
            if (was := getattr(before, key)) != (value := getattr(now, key)):
                differences.append(f"{'task' if key == 'name' else key} was {was}, and is now {value}")
    _refuse(run, differences)


def _changes_of_data(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for split in ("train", "dev", "test"):
        had, has = old["rows"].get(split, 0), new["rows"].get(split, 0)
        if had != has:
            yield f"the {split} data had {had} rows, and now has {has}"
        elif old["fingerprints"].get(split) != new["fingerprints"].get(split):
            yield f"the {split} data has other texts or ids"
        elif old["label_fingerprints"].get(split) != new["label_fingerprints"].get(split):
            yield f"the {split} data has other labels, or another order of rows"
    if old.get("fold_fingerprint") != new["fold_fingerprint"]:
        yield "the rows fall into other folds"


def check_same_backbones(run: Run, plan: Plan, *, grids_too: bool) -> None:
    differences = []
    if plan.is_windowed and not run.is_windowed and run.trials():  # Its members have another folder.
        differences.append("windows was 1 in all its trials, and is now more")
    for name, now in run_record(plan, run.folder, None)["backbones"].items():
        before = run.record["backbones"].get(name)
        if before is None:
            continue
        if now["weights_digest"] not in (None, before["weights_digest"]):
            differences.append(f"the backbone {name} has other weights")
        older = {key: [value] for key, value in with_older_values("grid", {}).items()}
        for key, values in (older | before["grid"]).items() if grids_too else ():
            # A key that loses a value was more likely changed than extended.
            if not GRID[key].may_change and not _covers(now["grid"].get(key, []), values):
                differences.append(f"{key} was {values}, and is now {now['grid'].get(key)} (to add a value, give both)")
    _refuse(run, list(dict.fromkeys(differences)))


def _covers(now: Any, before: Any) -> bool:
    """Each is a list of values, or a range as a dict."""
    if isinstance(now, dict):
        values = [before["low"], before["high"]] if isinstance(before, dict) else before
        return all(now["low"] <= value <= now["high"] for value in values)
    return isinstance(before, list) and set(before) <= set(now)


def _refuse(run: Run, differences: list[str]) -> None:
    if differences:
        raise InputError(
            f"{run.folder} holds a different search: {'; '.join(differences)}. "
            "Go back to what it began with, or give a new --out. Seeds, backbones and grid values may be added."
        )
