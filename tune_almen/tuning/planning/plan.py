"""Turning a space and a task into a checked plan, without training or writing anything."""

import itertools
import shutil
import time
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
from tune_almen.data.text.readability import unreadable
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
from tune_almen.tuning.planning.hardware import (
    Allocation,
    Footprint,
    Machine,
    allocate,
    gigabytes,
    gpus_per_trial,
    this_machine,
)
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
    revisions: dict[str, str]
    allocation: Allocation
    on_cluster: bool
    gpu_defaults: bool
    problems: dict[str, str]
    """Why each backbone that cannot be used cannot. Such a backbone has no groups."""
    on_demand: bool
    """Whether the cluster started its nodes only when it was asked."""

    @property
    def grids(self) -> list[BackboneGrid]:
        return [group.grid for group in self.groups if group.seed_index == 0]

    @property
    def grid_points(self) -> int:
        return sum(map(self._points, self.space.backbones))

    def _points(self, backbone: Backbone) -> int:
        return _points(self.space, backbone.dimensions(), len(backbone.seeds or self.space.seeds))

    @property
    def trials(self) -> int:
        """The trials left after merging. A backbone that cannot be checked counts unmerged."""
        unchecked = [backbone for backbone in self.space.backbones if backbone.name in self.problems]
        return sum(map(self._points, unchecked)) + sum(group.trial_count for group in self.groups)

    def disk_needed(self, run: Run | None) -> int:
        """Members still to come, and for each running trial two candidates and two checkpoints, one being written."""
        weights = {group: 4 * group.grid.backbone.parameters * self.task.fold_count for group in self.groups}
        missing = [size for group, size in weights.items() if run is None or not run.member_folder(group.name).exists()]
        members = sum(missing) * (1 + self.space.search.refit) if self.space.search.keep_weights else 0
        # A checkpoint holds the trained weights and their two moments.
        running = [size * (2 + 2 * 3 * group.grid.trained_share) for group, size in weights.items()]
        return members + min(self.allocation.at_once, self.trials) * int(max(running, default=0))


class Planner:
    """Plans spaces on one task. It checks each backbone and tokenizes the rows once, however often it is asked."""

    def __init__(
        self, task: Task, space: Space, machines: list[Machine], run: Run | None, *, download: bool, notify: Notify
    ) -> None:
        """All its spaces have the training settings of `space`. Without `download`, no weights are fetched."""
        self.task, self.machines, self._run, self._download, self._notify = task, machines, run, download, notify
        for note in machines[0].notes if space.resources.gpus_per_trial != 0 else ():
            notify(note)
        self.gpu = gpus_per_trial(machines, space.resources) > 0
        # A run that moves to other hardware keeps the defaults it began with. Those for GPUs would swamp a Mac.
        self.gpu_defaults = run.record["gpu_defaults"] if run else self.gpu and machines[0].device != "mps"
        self.data = TrialData.of(task, space.training)
        self._slugs = {name: stored["slug"] for name, stored in run.record["backbones"].items()} if run else {}
        self.revisions: dict[str, str] = dict(run.record.get("revisions", {})) if run else {}
        """The commit of each backbone from the Hub. A run keeps the one that it began with."""
        self._judged: set[str] = set()
        self.download_seconds = 0.0
        self._checked: dict[str, CheckedBackbone] = {}

    def checked(self, name: str, *, weights: bool = True) -> "CheckedBackbone":
        """Raises InputError if the backbone cannot be used. Without `weights`, it is only being considered."""
        from tune_almen.tuning.planning.backbones import check_backbone, is_on_disk  # It takes seconds to import.

        is_used, weights, known = weights, weights and self._download, self._checked.get(name)
        if known is None or (weights and known.weights_digest is None):
            revision = self.revisions.get(name)
            began, downloads = time.time(), not is_on_disk(name, revision)
            self._notify(f"{'Downloading' if downloads and weights else 'Checking'} {name}")
            try:
                self._checked[name] = found = check_backbone(
                    name, self.data.head, download_weights=weights, revision=revision, notify=self._notify
                )
            finally:
                self.download_seconds += downloads * (time.time() - began)
            if found.revision:
                self.revisions[name] = found.revision
        if is_used and name not in self._judged:
            self._judged.add(name)
            for warning in unreadable(name, self._checked[name].tokenizer, self.task.train):
                self._notify(warning)
        return self._checked[name]

    @property
    def own_device(self) -> str:
        """Where the driver computes. On a cluster it may have no GPU."""
        return this_machine().device if self.gpu else "cpu"

    def widest(self, space: Space) -> Allocation:
        """The share of the machines that a trial gets when there are many small ones."""
        return allocate(self.machines, space.resources, {"": Footprint(0, 0)}, MAX_GRID_POINTS)

    def slug(self, name: str) -> str:
        return self._slugs.setdefault(name, backbone_slug(name, set(self._slugs.values())))

    def _dimensions(self, space: Space, backbone: Backbone, checked: "CheckedBackbone | None" = None) -> Dimensions:
        info, optuna = self.task.info, space.search.searcher == "optuna"
        width, limit = (checked.hidden_size, checked.length_limit) if checked else (768, 512)
        has_dropout = checked is None or checked.has_dropout
        defaults = default_dimensions(width, limit, info.template, self.gpu_defaults, optuna, has_dropout)
        return layered(defaults | {"loss": (_losses_for(info)[0],)}, space.grid, backbone)

    def plan(self, space: Space) -> Plan:
        task, data = self.task, self.data
        asked = space.backbones or (default_backbones(self.gpu_defaults) if space.probes is None else ())
        resolved = {backbone.name: self._dimensions(space, backbone) for backbone in asked}
        own_seeds = {backbone.name: backbone.seeds for backbone in asked}
        _check_grids(space, task.info, [(each, len(own_seeds[name] or space.seeds)) for name, each in resolved.items()])
        grids, problems = [], {}
        for backbone in asked:
            try:
                checked = self.checked(backbone.name)
            except InputError as error:
                problems[backbone.name] = str(error)
                continue
            name = _name_in_run(checked, self._run, resolved)
            if name != backbone.name:
                self._notify(f"{backbone.name} has the weights of the run's backbone {name}, and counts as that one.")
                resolved = {name if key == backbone.name else key: value for key, value in resolved.items()}
                checked = self._checked[name] = replace(checked, name=name)
            resolved[name], own_seeds[name] = self._dimensions(space, backbone, checked), backbone.seeds
            for separate in _separate_settings(space, resolved[name]):
                dimensions = resolved[name] | {key: (value,) for key, value in separate.items()}
                grid = BackboneGrid(checked, dimensions, separate, data, space.search)
                _check_limits(grid)
                for texts in grid.combinations("cleaning", "template"):
                    data.add(task, checked.tokenizer, checked.tokenizer_digest, **texts)
                grids.append(grid)
        groups = [
            Group(group_name(self.slug(grid.backbone.name), seed, grid.separate), seed, index, grid)
            for grid in grids
            for index, seed in enumerate(own_seeds[grid.backbone.name] or space.seeds)
        ]
        groups.sort(key=lambda group: group.seed_index)
        backbones = [{"name": name, "seeds": own_seeds[name], **dimensions} for name, dimensions in resolved.items()]
        named = {"backbones": tuple(map(Backbone.model_validate, backbones)), "metric": task.info.metric}
        allocation, on_cluster = self._allocate(space, grids, groups), bool(self.machines[0].node_id)
        space = space.model_copy(update=named)
        rest = (allocation, on_cluster, self.gpu_defaults, problems, self.machines[0].was_awaited)
        return Plan(space, task, data, groups, self._slugs, self.revisions, *rest)

    def _allocate(self, space: Space, grids: list[BackboneGrid], groups: list[Group]) -> Allocation:
        sizes = [(grid.backbone.name, _footprint(grid)) for grid in grids] or [("", Footprint(0, 0))]
        sizes.sort(key=lambda each: each[1].on_host(self.gpu) + self.gpu * each[1].on_gpu)  # The largest stays.
        trials = max(1, sum(group.trial_count for group in groups))
        # Trials that start together cannot prune one another, so on CPUs further cores become threads.
        useful = trials if self.gpu else min(trials, max(4, 2 * len(groups)))
        return allocate(self.machines, space.resources, dict(sizes), useful)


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


def _points(space: Space, dimensions: Dimensions, seeds: int) -> int:
    """One backbone's trials over all seeds, before merging."""
    groups = grid_size({name: dimensions[name] for name in space.search.separate if name in dimensions})
    searched = grid_size(dimensions)
    if space.search.searcher == "optuna":
        asked = groups * (space.search.trials or OPTUNA_TRIALS)
        searched = asked if any(isinstance(values, Range) for values in dimensions.values()) else min(asked, searched)
    return searched + (seeds - 1) * (groups if space.search.first_seed_only else searched)


def _losses_for(info: TaskInfo) -> list[str]:
    from tune_almen.training.losses import losses_for  # It imports torch, which a refusal need not wait for.

    return losses_for(kind_of(info).targets)


def _check_grids(space: Space, info: TaskInfo, grids: list[tuple[Dimensions, int]]) -> None:
    """Each grid comes with its number of seeds."""
    points = sum(_points(space, *grid) for grid in grids)
    if points > MAX_GRID_POINTS:
        raise InputError(
            f"The space has {points:,} grid points, and the limit is {MAX_GRID_POINTS:,}. "
            "Give fewer values, or draw from them with --searcher optuna --trials 30."
        )
    if space.search.trials and space.search.searcher == "grid":
        raise InputError("--trials sets how many trials Optuna draws. Add --searcher optuna, or leave it out.")
    for dimensions, _ in grids:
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
        if kind_of(info).head(info).per_word and (any(templates) or dimensions["cleaning"] != ("none",)):
            raise InputError("Tags point into the text as it is, so it takes no template or cleaning. Leave them out.")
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
        weights=4 * backbone.parameters * grid.data.fold_count,  # The folds' models train in step.
        activations=int(1.5 * 4 * floats * rows * trained),
        trained=trained,
        frozen_cache=int(min(4 * backbone.hidden_size * tokens, FROZEN_CACHE_BYTES)) if max(frozen) else 0,
    )
