"""The checks of a space that need neither torch nor a backbone's weights, and so take no time."""

import importlib.util
from pathlib import Path

from almen_runtime.errors import InputError
from almen_runtime.paths import is_address, user_path
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.templates import check_template
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.wording import suggestion
from search_spaces.schema import Backbone, Space
from search_spaces.values import Range
from tune_almen.kinds import kind_of
from tune_almen.training.losses import losses_for
from tune_almen.tuning.planning.defaults import OPTUNA_TRIALS, Dimensions, dimensions_of
from tune_almen.tuning.planning.groups import grid_size

MAX_GRID_POINTS = 10_000


def check_space(space: Space, info: TaskInfo, *, backbones_too: bool) -> None:
    """The plan checks all this again, with the defaults of the hardware and of each backbone."""
    check_grids(space, info, _grids(space, info))
    for backbone in space.backbones if backbones_too else ():
        if not is_address(backbone.name):
            check_backbone_folder(backbone.name, user_path(backbone.name))


def _grids(space: Space, info: TaskInfo) -> list[tuple[Dimensions, int]]:
    backbones = space.backbones or (Backbone(name="default"),)
    return [(dimensions_of(space, each, info), len(each.seeds or space.seeds)) for each in backbones]


def grid_points(space: Space, info: TaskInfo) -> int:
    """About how many trials the plan will have."""
    return sum(points_of(space, *grid) for grid in _grids(space, info))


def check_backbone_folder(name: str, local: Path) -> None:
    """A name that can be one of the Hub passes."""
    is_path = local.exists() or name.startswith((".", "/", "~")) or name.partition("@")[0].count("/") > 1
    if is_path and not local.is_dir():
        raise InputError(
            f"The backbone {name} is not a folder. Give a folder that save_pretrained wrote, or a Hub name."
        )
    if local.is_dir() and not (local / "config.json").exists():
        advice = (
            f"Give {local / 'model'}." if (local / "model").is_dir() else "Give a folder that save_pretrained wrote."
        )
        raise InputError(f"The backbone {name} has no config.json. {advice}")


def points_of(space: Space, dimensions: Dimensions, seeds: int) -> int:
    """One backbone's trials over all seeds, before merging."""
    groups = grid_size({name: dimensions[name] for name in space.search.separate if name in dimensions})
    searched = grid_size(dimensions)
    if space.search.searcher == "optuna":
        asked = groups * (space.search.trials or OPTUNA_TRIALS)
        searched = asked if any(isinstance(values, Range) for values in dimensions.values()) else min(asked, searched)
    return searched + (seeds - 1) * (groups if space.search.first_seed_only else searched)


def check_grids(space: Space, info: TaskInfo, grids: list[tuple[Dimensions, int]]) -> None:
    """Each grid comes with its number of seeds."""
    points = sum(points_of(space, *grid) for grid in grids)
    if points > MAX_GRID_POINTS:
        raise InputError(
            f"The space has {points:,} grid points, and the limit is {MAX_GRID_POINTS:,}. "
            "Give fewer values, or draw from them with --searcher optuna --trials 30."
        )
    if space.search.trials and space.search.searcher == "grid":
        raise InputError("--trials sets how many trials Optuna draws. Add --searcher optuna, or leave it out.")
    if space.training.selective_backprop and readout_of(info).outputs.level != "sequence":
        raise InputError("--selective-backprop skips whole rows by their loss, and tags have one a word. Leave it out.")
    is_windowed = any(dimensions["windows"] != (1,) for dimensions, _ in grids)
    if readout_of(info).reads_whole_text and (is_windowed or any(probe.windows for probe in space.probes or ())):
        raise InputError("A text to tag is always read in as many windows as it needs. Leave out --windows.")
    for dimensions, _ in grids:
        templates, losses = dimensions["template"], dimensions["loss"]
        assert isinstance(templates, tuple) and isinstance(losses, tuple)
        for template in templates:
            check_template(template, info)
        known = losses_for(kind_of(info).targets)
        if unknown := [name for name in losses if name not in known]:
            raise InputError(f"--loss: this task has no loss {unknown[0]!r}.{suggestion(unknown[0], known)}")
        if dimensions["lora_rank"] != (0,) and importlib.util.find_spec("peft") is None:
            raise InputError('--lora-rank needs the package peft. In the project\'s folder, run: pip install ".[lora]"')
        for name in space.search.separate:
            if name not in dimensions:
                raise InputError(f"--separate names {name}, which has no values. Give some, or leave it out.")
        if readout_of(info).needs_offsets and (any(templates) or dimensions["cleaning"] != ("none",)):
            raise InputError("Tags point into the text as it is, so it takes no template or cleaning. Leave them out.")
        for name in ("sampling", "class_weights"):
            if not kind_of(info).has_classes and dimensions[name] != ("none",):
                raise InputError(f"{name} balances classes, and this task has none. Set it to none.")
