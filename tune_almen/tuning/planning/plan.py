"""Turning a space and a task into a checked plan, without training or writing anything."""

import itertools
import shutil
from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from search_spaces.errors import InputError
from search_spaces.schema import Backbone, Space
from search_spaces.validation_messages import suggestion
from search_spaces.values import Range
from tune_almen.command import Notify
from tune_almen.data.task import Task, TaskInfo
from tune_almen.data.text.templates import check_template
from tune_almen.kinds import kind_of
from tune_almen.store.files import nearest_existing
from tune_almen.store.run import Run
from tune_almen.training.recipe import FROZEN_CACHE_BYTES
from tune_almen.tuning.planning.defaults import (
    OPTUNA_TRIALS,
    Dimensions,
    default_backbones,
    default_dimensions,
    layered,
)
from tune_almen.tuning.planning.groups import BackboneGrid, Group, backbone_slug, grid_size, group_name
from tune_almen.tuning.planning.hardware import Allocation, Footprint, Machine, allocate, gigabytes, gpus_per_trial
from tune_almen.tuning.planning.trial_data import TrialData

if TYPE_CHECKING:
    from tune_almen.tuning.planning.backbones import CheckedBackbone

MAX_GRID_POINTS = 10_000


@dataclass(frozen=True, eq=False)
class Plan:
    space: Space
    """With its backbones named, and the whole grid of each spelt out."""
    task: Task
    data: TrialData
    groups: list[Group]
    slugs: dict[str, str]
    allocation: Allocation
    on_cluster: bool
    gpu_defaults: bool
    problems: dict[str, str]
    """Why each backbone that cannot be used cannot. Such a backbone has no groups."""

    @property
    def grids(self) -> list[BackboneGrid]:
        return [group.grid for group in self.groups if group.seed_index == 0]

    @property
    def grid_points(self) -> int:
        return sum(_points(self.space, backbone.dimensions()) for backbone in self.space.backbones)

    @property
    def trials(self) -> int:
        """The trials left after merging. A backbone that cannot be checked counts unmerged."""
        unchecked = [backbone for backbone in self.space.backbones if backbone.name in self.problems]
        unmerged = sum(_points(self.space, backbone.dimensions()) for backbone in unchecked)
        return unmerged + sum(group.trial_count for group in self.groups)

    def disk_needed(self, run: Run | None) -> int:
        """Members still to come, and for each running trial two candidates and two checkpoints, one being written."""
        weights = {group: 4 * group.grid.backbone.parameters for group in self.groups}
        missing = [size for group, size in weights.items() if run is None or run.member(group.name) is None]
        members = sum(missing) if self.space.search.keep_weights else 0
        # A checkpoint holds the trained weights and their two moments.
        running = [size * (2 + 2 * 3 * group.grid.trained_share) for group, size in weights.items()]
        return members + self.allocation.at_once * int(max(running, default=0))


def make_plan(
    space: Space,
    task: Task,
    machines: list[Machine],
    run: Run | None,
    *,
    download_weights: bool,
    notify: Notify,
) -> Plan:
    gpu = gpus_per_trial(machines, space.resources) > 0
    # A run that moves to other hardware keeps the defaults it began with.
    gpu_defaults = run.record["gpu_defaults"] if run else gpu
    optuna = space.search.searcher == "optuna"
    asked = space.backbones or default_backbones(gpu_defaults)
    losses = _losses_for(task.info)

    def dimensions_of(backbone: Backbone, width: int = 768, limit: int = 512, has_dropout: bool = True) -> Dimensions:
        defaults = default_dimensions(width, limit, task.info.template, gpu_defaults, optuna, has_dropout)
        return layered(defaults | {"loss": (losses[0],)}, space.grid, backbone)

    resolved = {backbone.name: dimensions_of(backbone) for backbone in asked}
    _check_grids(space, task.info, list(resolved.values()))

    from tune_almen.tuning.planning.backbones import (
        check_backbone,  # After the quick checks: it takes seconds to import.
    )

    data = TrialData.of(task, space.training)
    slugs = {name: stored["slug"] for name, stored in run.record["backbones"].items()} if run else {}
    grids, problems = [], {}
    for backbone in asked:
        notify(f"Checking {backbone.name}")
        try:
            checked = check_backbone(backbone.name, data.head.outputs, download_weights=download_weights)
        except InputError as error:
            problems[backbone.name] = str(error)
            continue
        name = _name_in_run(checked, run, resolved)
        if name != backbone.name:
            notify(f"{backbone.name} has the weights of the run's backbone {name}, and counts as that one.")
            resolved = {name if key == backbone.name else key: value for key, value in resolved.items()}
            checked = replace(checked, name=name)
        slugs.setdefault(name, backbone_slug(name, set(slugs.values())))
        dimensions = dimensions_of(backbone, checked.hidden_size, checked.length_limit, checked.has_dropout)
        resolved[name] = dimensions
        for separate in _separate_settings(space, dimensions):
            grid = BackboneGrid(
                checked, dimensions | {k: (v,) for k, v in separate.items()}, separate, data, space.search
            )
            _check_limits(grid)
            for texts in grid.combinations("cleaning", "template"):
                data.add(task, checked.tokenizer, checked.tokenizer_digest, **texts)
            grids.append(grid)
    groups = [
        Group(group_name(slugs[grid.backbone.name], seed, grid.separate), seed, index, grid)
        for index, seed in enumerate(space.seeds)
        for grid in grids
    ]
    backbones = tuple(Backbone.model_validate({"name": name, **dimensions}) for name, dimensions in resolved.items())
    sizes = [(grid.backbone.name, _footprint(grid)) for grid in grids] or [("", Footprint(0, 0))]
    footprints = dict(sorted(sizes, key=lambda each: each[1].on_host(gpu) + gpu * each[1].on_gpu))  # The largest stays.
    trials = max(1, sum(group.trial_count for group in groups))
    # Trials that start together cannot prune one another, so on CPUs further cores become threads.
    useful = trials if gpu else min(trials, max(4, 2 * len(groups)))
    allocation = allocate(machines, space.resources, footprints, useful)
    space = space.model_copy(update={"backbones": backbones, "metric": task.info.metric})
    return Plan(space, task, data, groups, slugs, allocation, bool(machines[0].node_id), gpu_defaults, problems)


def _name_in_run(backbone: "CheckedBackbone", run: Run | None, taken: Container[str]) -> str:
    """The same weights under another path are the backbone that the run knows, or all its trials would run again."""
    stored = run.record["backbones"] if run else {}
    same = (name for name in stored if stored[name]["weights_digest"] == backbone.weights_digest and name not in taken)
    return backbone.name if backbone.name in stored else next(same, backbone.name)


def check_disk(plan: Plan, folder: Path, run: Run | None) -> None:
    reusable = sum(file.stat().st_size for file in run.work_folder.rglob("*") if file.is_file()) if run else 0
    free, needed = shutil.disk_usage(nearest_existing(folder)).free + reusable, plan.disk_needed(run)
    if needed > free:
        raise InputError(
            f"The search needs up to {gigabytes(needed)} of disk at {folder}, and {gigabytes(free)} is free. "
            "Free some space, give another --out, or use --no-weights or a lower --max-concurrent."
        )


def _separate_settings(space: Space, dimensions: Dimensions) -> list[dict[str, Any]]:
    listed = {name: values for name in space.search.separate if isinstance(values := dimensions.get(name), tuple)}
    return [dict(zip(listed, values, strict=True)) for values in itertools.product(*listed.values())]


def _points(space: Space, dimensions: Dimensions) -> int:
    """One backbone's trials over all seeds, before merging."""
    groups = grid_size({name: dimensions[name] for name in space.search.separate if name in dimensions})
    searched = grid_size(dimensions)
    if space.search.searcher == "optuna":
        asked = groups * (space.search.trials or OPTUNA_TRIALS)
        searched = asked if any(isinstance(values, Range) for values in dimensions.values()) else min(asked, searched)
    return searched + (len(space.seeds) - 1) * (groups if space.search.first_seed_only else searched)


def _losses_for(info: TaskInfo) -> list[str]:
    from tune_almen.training.losses import LOSSES  # It imports torch, which a refusal of the data need not wait for.

    return [name for name, loss in LOSSES.items() if loss.targets == kind_of(info).targets]


def _check_grids(space: Space, info: TaskInfo, grids: list[Dimensions]) -> None:
    points = sum(_points(space, dimensions) for dimensions in grids)
    if points > MAX_GRID_POINTS:
        raise InputError(
            f"The space has {points:,} grid points, and the limit is {MAX_GRID_POINTS:,}. "
            "Give fewer values, or draw from them with --searcher optuna --trials 30."
        )
    if space.search.trials and space.search.searcher == "grid":
        raise InputError("--trials sets how many trials Optuna draws. Add --searcher optuna, or leave it out.")
    for dimensions in grids:
        templates, losses = dimensions["template"], dimensions["loss"]
        assert isinstance(templates, tuple) and isinstance(losses, tuple)
        for template in templates:
            check_template(template, info)
        if unknown := [name for name in losses if name not in _losses_for(info)]:
            raise InputError(
                f"--loss: this task has no loss {unknown[0]!r}.{suggestion(unknown[0], _losses_for(info))}"
            )
        for name in space.search.separate:
            if name not in dimensions:
                raise InputError(f"--separate names {name}, which has no values. Give some, or leave it out.")
        for name in ("sampling", "class_weights"):
            if not kind_of(info).has_classes and dimensions[name] != ("none",):
                raise InputError(f"{name} balances classes, and this task has none. Set it to none.")


def _check_limits(grid: BackboneGrid) -> None:
    backbone, longest = grid.backbone, int(max(grid.extremes("max_length")))
    if longest > backbone.length_limit:
        raise InputError(
            f"The max length {longest} is more than the {backbone.length_limit} tokens that {backbone.name} takes. "
            "Lower --max-lengths."
        )
    backbone.check_frozen_layers(int(max(grid.extremes("frozen_layers"))))
    if grid.warmup_share >= 1:
        raise InputError(
            f"The warm-up of {max(grid.extremes('warmup_steps')):g} steps lasts as long as a whole trial. "
            "Lower --warmup-steps, give a share with --warmup, or train for longer."
        )


def _footprint(grid: BackboneGrid) -> Footprint:
    backbone, setting = grid.backbone, grid.likeliest
    train, dev, *_ = grid.data.encoded(backbone.tokenizer_digest, setting).values()
    lengths = train.lengths.astype(float)
    # For each token and layer, training keeps some 20 hidden states, and three attention rows a head of 64 units.
    floats = backbone.layers * backbone.hidden_size * (20 * lengths + 3 * lengths**2 / 64).sum() / len(train)
    rows = min(max(grid.extremes("batch_size")), len(train))
    frozen, trained = grid.extremes("frozen_layers"), grid.trained_share
    tokens = lengths.sum() + len(dev.token_ids)
    return Footprint(
        weights=4 * backbone.parameters,
        activations=int(1.5 * 4 * floats * rows * trained),
        trained=trained,
        frozen_cache=int(min(4 * backbone.hidden_size * tokens, FROZEN_CACHE_BYTES)) if max(frozen) else 0,
    )
