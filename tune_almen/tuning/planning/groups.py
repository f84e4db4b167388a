"""Groups of trials: their distinct settings, their rungs and their names."""

import hashlib
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from almen_runtime.paths import is_address, user_path
from search_spaces.schema import GRID, Search
from search_spaces.values import Range
from tune_almen.backbone import CheckedBackbone
from tune_almen.tuning.planning.defaults import OPTUNA_TRIALS, Dimensions, always_lora, likely_rates
from tune_almen.tuning.planning.trial_data import TrialConfig, TrialData


@dataclass(frozen=True, eq=False)
class BackboneGrid:
    """The settings open to one backbone and one value of each separate key. All its seeds share them."""

    backbone: CheckedBackbone
    dimensions: Dimensions
    separate: TrialConfig
    data: TrialData
    search: Search

    @property
    def has_ranges(self) -> bool:
        return any(isinstance(values, Range) for values in self.dimensions.values())

    def extremes(self, name: str) -> tuple[Any, ...]:
        """A dimension's values, or the ends of its range."""
        values = self.dimensions[name]
        return (values.low, values.high) if isinstance(values, Range) else values

    def combinations(self, *names: str) -> Iterator[TrialConfig]:
        for values in itertools.product(*map(self.extremes, names)):
            yield dict(zip(names, values, strict=True))

    def identity(self, setting: TrialConfig) -> tuple[Any, ...]:
        """Equal for settings that give one and the same trial."""
        # A grid has one length, from which a trial that was fitted to its time may differ.
        setting = {key: value for key, value in setting.items() if key != "steps"}
        if any(setting[name] not in self.extremes(name) for name in ("cleaning", "template")):
            return tuple(sorted(setting.items()))
        longest = self.data.longest(self.backbone.tokenizer_digest, setting)
        return tuple(sorted({**setting, "max_length": min(setting["max_length"], longest)}.items()))

    def holds(self, setting: TrialConfig) -> bool:
        """Whether a setting, perhaps an earlier command's, is one of these or gives the same trial as one."""

        def has(name: str) -> bool:
            values, value = self.dimensions[name], setting.get(name)
            return values.low <= setting[name] <= values.high if isinstance(values, Range) else value in values

        alike = (self.identity({**setting, "max_length": length}) for length in self.extremes("max_length"))
        others = all(has(name) for name in self.dimensions if name != "max_length")
        return others and (has("max_length") or self.identity(setting) in alike)

    def merged_max_lengths(self, setting: TrialConfig) -> list[int]:
        if isinstance(self.dimensions["max_length"], Range):
            return []
        own = self.identity(setting)
        same = [
            length for length in self.extremes("max_length") if self.identity({**setting, "max_length": length}) == own
        ]
        return sorted(same) if len(same) > 1 else []

    @property
    def likeliest(self) -> TrialConfig:
        """The rate that suits the encoder's size, the largest max length, and the first value of all else."""
        setting = {}
        for name, values in self.dimensions.items():
            if not isinstance(values, Range):
                setting[name] = values[0]
            else:
                middle = math.sqrt(values.low * values.high) if values.log else (values.low + values.high) / 2
                setting[name] = round(middle) if GRID[name].type is int else float(f"{middle:.3g}")
        rates = self.dimensions["learning_rate"]
        likely = self._likely_rate
        rate = (
            min(max(likely, rates.low), rates.high) if isinstance(rates, Range) else min(rates, key=self._rate_distance)
        )
        return {**setting, "learning_rate": rate, "max_length": int(max(self.extremes("max_length")))}

    def _rate_distance(self, rate: float) -> float:
        return abs(math.log(rate / self._likely_rate))

    @property
    def _likely_rate(self) -> float:
        return likely_rates(self.backbone.hidden_size, always_lora(self.dimensions))[0]

    @cached_property
    def points(self) -> list[TrialConfig]:
        """The distinct settings, the likeliest first, since ASHA prunes a trial only for being worse than earlier ones.

        Of max lengths that truncate nothing, the largest stands for all. Empty if a dimension is a range.
        """
        if self.has_ranges:
            return []
        others = [name for name in self.dimensions if name not in ("learning_rate", "max_length")]
        rates = self.extremes("learning_rate")
        distinct: dict[tuple[Any, ...], TrialConfig] = {}
        for length in sorted(self.extremes("max_length"), reverse=True):
            for rest in self.combinations(*others):
                for rate in sorted(rates, key=self._rate_distance) if self.search.likeliest_first else rates:
                    setting = {"learning_rate": rate, "max_length": length, **rest}
                    distinct.setdefault(self.identity(setting), setting)
        return list(distinct.values())

    @property
    def trial_count(self) -> int:
        if self.search.searcher == "grid":
            return len(self.points)
        asked = self.search.trials or OPTUNA_TRIALS
        return asked if self.has_ranges else min(asked, len(self.points))

    @property
    def unfrozen_share(self) -> float:
        """The largest share of the layers that any trial's gradient passes through."""
        return 1 - min(self.extremes("frozen_layers")) / self.backbone.layers

    @property
    def trained_share(self) -> float:
        """The largest share of the weights that any trial trains."""
        adapters = 1.5 * max(self.extremes("lora_rank")) / self.backbone.hidden_size
        return self.unfrozen_share * (adapters if always_lora(self.dimensions) else 1)

    @property
    def evaluation_count(self) -> int:
        return self.data.evaluation_count(self.likeliest)

    @cached_property
    def warmup_share(self) -> float:
        """The largest share of any trial's steps that is warm-up."""
        if "warmup" in self.dimensions:
            return max(self.extremes("warmup"))
        shortest = min(
            self.data.total_steps(self.likeliest | each) for each in self.combinations("sampling", "batch_size")
        )
        return max(self.extremes("warmup_steps")) / shortest

    @cached_property
    def rungs(self) -> list[int]:
        """The evaluations at which ASHA may stop a trial. The first is not before the end of the warm-up."""
        count = self.evaluation_count
        rung, rungs = max(1, math.ceil(round(self.warmup_share * count, 6))), []
        while rung < count and self.search.scheduler == "asha":
            rungs.append(rung)
            rung *= self.search.reduction_factor
        return rungs


@dataclass(frozen=True, eq=False)
class Group:
    name: str
    seed: int
    seed_index: int
    grid: BackboneGrid

    @property
    def reuses_best(self) -> bool:
        """Whether it trains only the best setting of the first seed."""
        return self.grid.search.first_seed_only and self.seed_index > 0

    @property
    def trial_count(self) -> int:
        return 1 if self.reuses_best else self.grid.trial_count

    def trial_name(self, setting: TrialConfig) -> str:
        searched = [name for name in self.grid.dimensions if len(self.grid.extremes(name)) > 1]
        shown = dict.fromkeys(["learning_rate", "max_length", *searched])
        return self.name + "".join(_name_part(name, setting[name]) for name in shown)


def grid_size(dimensions: Dimensions) -> int:
    return math.prod(len(values) for values in dimensions.values() if not isinstance(values, Range))


def group_name(slug: str, seed: int, separate: TrialConfig) -> str:
    return f"{slug}-seed{seed}" + "".join(_name_part(name, value) for name, value in separate.items())


def backbone_slug(name: str, taken: set[str]) -> str:
    """A short name that is safe for a folder, also on a file system that ignores case."""
    without_revision = name if is_address(name) or user_path(name).exists() else name.partition("@")[0]
    parts = [part for part in PurePath(without_revision).parts if part not in ("model", "..", "/")] or ["model"]
    slug = re.sub(r"[^\w.]+", "-", parts[-1]).strip("-.").encode()[:48].decode(errors="ignore") or "model"
    return f"{slug}-{_digest(name)}" if slug.lower() in {each.lower() for each in taken} else slug


def _name_part(name: str, value: Any) -> str:
    if isinstance(value, str):
        return f"-{name}-{value if re.fullmatch(r'[a-z+]{1,20}', value) else _digest(value)}"
    text = re.sub(r"\.?0*e([+-])0?", r"e\1", f"{value:.2e}") if name == "learning_rate" else f"{value:g}"
    return f"-{GRID[name].short_name or name}{text}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]
