"""Turning a space and a task into a checked plan, without training or writing anything."""

import itertools
import time
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.text.readability import unreadable
from search_spaces.schema import Backbone, Space
from tune_almen.backbone import CheckedBackbone
from tune_almen.store.run import Run
from tune_almen.task import Task
from tune_almen.tuning.planning.allocation import Allocation, Footprint, allocate, gpus_per_trial
from tune_almen.tuning.planning.checks import MAX_GRID_POINTS, check_grids, points_of
from tune_almen.tuning.planning.defaults import Dimensions, default_backbones, default_windows, dimensions_of
from tune_almen.tuning.planning.footprints import footprint_of
from tune_almen.tuning.planning.groups import BackboneGrid, Group, backbone_slug, group_name
from tune_almen.tuning.planning.hardware import Machine, this_machine
from tune_almen.tuning.planning.trial_data import TrialData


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
    def is_windowed(self) -> bool:
        return any(max(grid.extremes("windows")) > 1 for grid in self.grids)

    @property
    def grid_points(self) -> int:
        return sum(map(self._points, self.space.backbones))

    def _points(self, backbone: Backbone) -> int:
        return points_of(self.space, backbone.dimensions(), len(backbone.seeds or self.space.seeds))

    @property
    def trials(self) -> int:
        """The trials left after merging. A backbone that cannot be checked counts unmerged."""
        unchecked = [backbone for backbone in self.space.backbones if backbone.name in self.problems]
        return sum(map(self._points, unchecked)) + sum(group.trial_count for group in self.groups)

    def disk_needed(self, run: Run | None) -> int:
        """Members still to come, and for each running trial two candidates and two checkpoints, one being written."""
        weights = {group: 4 * group.grid.backbone.parameters * self.task.fold_count for group in self.groups}
        missing = [size for group, size in weights.items() if run is None or not run.member_folder(group.name).exists()]
        copies = 2 if self.space.search.refit else 1
        members = copies * sum(missing) if self.space.search.keep_weights else 0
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
        self.default_windows = default_windows(task, self.gpu_defaults, run)
        self.data = TrialData.of(task, space.training)
        self._slugs = {name: stored["slug"] for name, stored in run.record["backbones"].items()} if run else {}
        self.revisions: dict[str, str] = dict(run.revisions) if run else {}
        """The commit of each backbone from the Hub. A run keeps the one that it began with."""
        self._judged: set[str] = set()
        self.download_seconds = 0.0
        self._checked: dict[str, CheckedBackbone] = {}

    def checked(self, name: str, *, weights: bool = True) -> CheckedBackbone:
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
                if downloads:
                    self.download_seconds += time.time() - began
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

    def _dimensions(self, space: Space, backbone: Backbone, checked: CheckedBackbone | None = None) -> Dimensions:
        stored = self._run.record["backbones"].get((checked or backbone).name) if self._run else None
        windows = tuple(stored["grid"].get("windows", ())) if stored else ()
        return dimensions_of(space, backbone, self.task.info, self.gpu_defaults, checked, self.default_windows, windows)

    def plan(self, space: Space) -> Plan:
        from tune_almen.tuning.planning.backbones import check_limits  # It takes seconds to import.

        task, data = self.task, self.data
        asked = space.backbones or (default_backbones(self.gpu_defaults) if space.probes is None else ())
        resolved = {backbone.name: self._dimensions(space, backbone) for backbone in asked}
        own_seeds = {backbone.name: backbone.seeds for backbone in asked}
        check_grids(space, task.info, [(each, len(own_seeds[name] or space.seeds)) for name, each in resolved.items()])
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
                check_limits(grid)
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
        return Plan(
            space=space.model_copy(update=named),
            task=task,
            data=data,
            groups=groups,
            slugs=self._slugs,
            revisions=self.revisions,
            allocation=self._allocate(space, grids, groups),
            on_cluster=bool(self.machines[0].node_id),
            gpu_defaults=self.gpu_defaults,
            problems=problems,
            on_demand=self.machines[0].was_awaited,
        )

    def _allocate(self, space: Space, grids: list[BackboneGrid], groups: list[Group]) -> Allocation:
        sizes = [(grid.backbone.name, footprint_of(grid)) for grid in grids] or [("", Footprint(0, 0))]
        sizes.sort(key=lambda each: each[1].total(self.gpu))  # Of a backbone's grids, the largest stays.
        trials = max(1, sum(group.trial_count for group in groups))
        # Trials that start together cannot prune one another, so on CPUs further cores become threads.
        useful = trials if self.gpu else min(trials, max(4, 2 * len(groups)))
        return allocate(self.machines, space.resources, dict(sizes), useful)


def _name_in_run(backbone: CheckedBackbone, run: Run | None, taken: Container[str]) -> str:
    """The same weights under another path are the backbone that the run knows, or all its trials would run again."""
    stored = run.record["backbones"] if run else {}
    same = (name for name in stored if stored[name]["weights_digest"] == backbone.weights_digest and name not in taken)
    return backbone.name if backbone.name in stored else next(same, backbone.name)


def _separate_settings(space: Space, dimensions: Dimensions) -> list[dict[str, Any]]:
    listed = {name: values for name in space.search.separate if isinstance(values := dimensions.get(name), tuple)}
    return [dict(zip(listed, values, strict=True)) for values in itertools.product(*listed.values())]
