"""Reading a space from a preset or a TOML file, and laying flags over it."""

import copy
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from almen_runtime.errors import InputError
from almen_runtime.paths import Place, user_path
from almen_runtime.wording import suggestion
from search_spaces.schema import OPTIONS, SECTIONS, SETTINGS, Space
from search_spaces.validation_messages import explain

SpaceSource = Place | Mapping[str, Any] | Space | None
_PRESETS = resources.files("search_spaces") / "presets"


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _PRESETS.iterdir() if file.name.endswith(".toml"))


def load_space(source: SpaceSource = None, **options: Any) -> Space:
    """Read a space, and override it with options, which are named as the flags are (`max_train=500`).

    `source` is a preset's name, a TOML file, the same content as a dict, or None for the defaults.
    """
    stated = _read(source)
    origin = str(source) if isinstance(source, str | Path) else "the space"
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in OPTIONS:
            raise InputError(f"There is no option {name!r}.{suggestion(name, OPTIONS)}")
    if {"epochs", "steps"} <= given.keys():
        raise InputError("--epochs and --steps both set the length of a trial. Give one of them.")
    try:
        _check_shape(stated)
        space = Space.model_validate(_overridden(stated, given))
    except ValidationError as error:
        flags = {OPTIONS[name].path: str(OPTIONS[name].flag) for name in given}
        raise InputError(explain(error, origin, flags)) from None
    if space.task is not None and space.data.train is not None:
        raise InputError(f"Both the task {space.task!r} and a train file are given. Use --task or --train, not both.")
    if space.candidates and space.named_choices:
        raise InputError(
            f"--candidates is for an automatic search, but {space.named_choices[0]} is given, which such a search "
            "chooses itself. Leave that out, or name the encoders with --backbones."
        )
    return space


def _read(source: SpaceSource) -> dict[str, Any]:
    if source is None or isinstance(source, Mapping):
        return copy.deepcopy(dict(source or {}))
    if isinstance(source, Space):
        return source.model_dump(mode="json", exclude_none=True)
    if source in preset_names():
        return tomllib.loads((_PRESETS / f"{source}.toml").read_text(encoding="utf-8"))
    path = user_path(source)
    if not path.is_file():
        raise InputError(f"{source} is neither a TOML file nor a preset.{suggestion(str(source), preset_names())}")
    try:
        stated = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as TOML in UTF-8: {error}. Mend the file.") from None
    return _with_paths_beside(stated, path.parent)


def _with_paths_beside(stated: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Relative paths in a file are relative to the file. A name that is no path there may be on the Hub."""

    def beside(name: Any) -> Any:
        if isinstance(name, list):
            return list(map(beside, name))
        is_there = isinstance(name, str) and name and ((folder / name).exists() or (folder / name).parent.is_file())
        return str(folder / name) if is_there else name

    if isinstance(data := stated.get("data"), dict):
        paths = [key for key, each in SETTINGS["data"].items() if each.metavar in ("FILE", "DIR")]
        data.update({key: beside(data[key]) for key in paths if key in data})
    for listing in stated.keys() & {"backbones", "probes"}:
        stated[listing] = [
            {key: beside(value) if key == "name" else value for key, value in each.items()}
            for each in _backbone_tables(stated[listing])
        ]
    if isinstance(stated.get("candidates"), list):
        stated["candidates"] = beside(stated["candidates"])
    if "from_run" in stated:
        stated["from_run"] = beside(stated["from_run"])
    return stated


def _backbone_tables(backbones: Any) -> list[dict[str, Any]]:
    listed = backbones if isinstance(backbones, list | tuple) else [backbones]
    return [dict(each) if isinstance(each, Mapping) else {"name": each} for each in listed]


def _check_shape(stated: dict[str, Any]) -> None:
    """Options are written into the sections, so each must be a table. The schema words the refusal."""
    Space.model_validate({name: stated[name] for name in SECTIONS if not isinstance(stated.get(name, {}), dict)})


def _overridden(stated: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    space = {**{name: {} for name in SECTIONS}, **stated}
    backbones = _backbone_tables(space.get("backbones", []))
    if "backbones" in given:
        known = {str(each.get("name")): each for each in backbones}
        backbones = [{**known.get(str(each.get("name")), {}), **each} for each in _backbone_tables(given["backbones"])]
    grids = [space["grid"], *backbones]
    if "epochs" in given or "steps" in given:
        for grid in grids:
            _keep_warmup_share(grid, _single(grid.pop("steps", space["training"].get("steps"))))
    for grid in grids:  # A flag also overrules what one backbone has for itself.
        if given.keys() & {"epochs", "evals_per_epoch", "evaluations"}:
            grid.pop("evaluations", None)
        if "seeds" in given:
            grid.pop("seeds", None)
    for name, value in given.items():
        option = OPTIONS[name]
        *section, key = option.path
        tables = grids if section == ["grid"] else [space[section[0]] if section else space]
        for table in tables:
            for replaced in (key, *option.replaces):
                if replaced == key or not any(OPTIONS[other].key == replaced for other in given):
                    table.pop(replaced, None)
        tables[0][key] = option.value_of(value)
    if "train" in given and "task" not in given:
        space.pop("task", None)
    if given.keys() & {"task", "train", "backbones", "max_train"}:  # It would tell of other data or models.
        space.pop("description", None)
    return {**space, "backbones": backbones}


def _single(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _keep_warmup_share(grid: dict[str, Any], steps: Any) -> None:
    """A warm-up counted in steps would outlast a shortened training, so it becomes the same share of it."""
    if isinstance(steps, int) and steps > 0 and isinstance(_single(grid.get("warmup_steps")), int):
        grid["warmup"] = round(_single(grid.pop("warmup_steps")) / steps, 4)
