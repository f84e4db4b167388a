"""What is searched where a space is silent."""

from typing import Any

from almen_runtime.rows.task_info import TaskInfo
from search_spaces.schema import GRID, Backbone, Grid, Space
from search_spaces.values import Range
from tune_almen.backbone import CheckedBackbone
from tune_almen.kinds import kind_of
from tune_almen.long_texts import BYTES_A_TOKEN, has_long_texts
from tune_almen.store.run import Run
from tune_almen.task import Task
from tune_almen.training.losses import losses_for

Dimensions = dict[str, tuple[Any, ...] | Range]

OPTUNA_TRIALS = 20

_GPU_BACKBONES = ("FacebookAI/roberta-base", "microsoft/deberta-v3-base", "google/electra-base-discriminator")
_CPU_BACKBONES = ("sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/nli-deberta-v3-xsmall")

# By the largest hidden size, the likeliest rate first. Narrow encoders want high rates, which collapse wide ones.
_RATES = {512: (1e-4, 5e-5, 2e-4), 768: (3e-5, 2e-5, 5e-5), 2**31: (1e-5, 2e-5, 5e-6)}
_WINDOWS = 16
"""About 2,500 words on a CPU. A shorter text takes only as many as it needs."""
_LORA_FACTOR = 10
"""Adapters start from nothing, and want so many times the rate."""


def default_backbones(gpu: bool) -> tuple[Backbone, ...]:
    return tuple(Backbone(name=name) for name in (_GPU_BACKBONES if gpu else _CPU_BACKBONES))


def default_max_length(gpu: bool) -> int:
    return 512 if gpu else 256


def default_windows(task: Task, gpu: bool, run: Run | None) -> int:
    """For a search that names no max length. A run keeps what it began with, and a built-in task its known results."""
    if run is not None:
        is_windowed = run.is_windowed
    else:
        is_windowed = task.info.name == "custom" and has_long_texts(task, BYTES_A_TOKEN * default_max_length(gpu))
    return _WINDOWS if is_windowed else 1


def always_lora(dimensions: Dimensions) -> bool:
    ranks = dimensions.get("lora_rank", (0,))
    return (ranks.low if isinstance(ranks, Range) else min(ranks)) > 0


def likely_rates(hidden_size: int, with_lora: bool = False) -> tuple[float, ...]:
    rates = next(rates for largest, rates in _RATES.items() if hidden_size <= largest)
    return tuple(round(_LORA_FACTOR * rate, 9) for rate in rates) if with_lora else rates


def default_dimensions(
    hidden_size: int,
    length_limit: int,
    template: str | None,
    gpu: bool,
    optuna: bool,
    has_dropout: bool = True,
    with_lora: bool = False,
) -> Dimensions:
    """The defaults that depend on the encoder, the hardware or the task, beside those that the settings declare."""
    rates = likely_rates(hidden_size, with_lora)
    return {key: (each.default,) for key, each in GRID.items() if each.default is not None} | {
        "learning_rate": Range(low=rates[0] / 4, high=rates[0] * 4, log=True) if optuna else rates,
        "max_length": (min(length_limit, default_max_length(gpu)),),
        # Dropout can keep an encoder that was pretrained without it, such as ALBERT v2, from learning.
        "dropout": (0.1 if has_dropout else 0.0,),
        "template": (template or "",),
    }


def dimensions_of(
    space: Space,
    backbone: Backbone,
    info: TaskInfo,
    gpu: bool = False,
    checked: CheckedBackbone | None = None,
    windows: int = 1,
    stored_windows: tuple[int, ...] = (),
) -> Dimensions:
    """A backbone's whole grid. One that has not been checked is taken to be of the base size."""
    width, limit, has_dropout = (
        (checked.hidden_size, checked.length_limit, checked.has_dropout) if checked else (768, 512, True)
    )
    optuna, with_lora = space.search.searcher == "optuna", always_lora(layered({}, space.grid, backbone))
    defaults = default_dimensions(width, limit, info.template, gpu, optuna, has_dropout, with_lora)
    if stored_windows:
        defaults["windows"] = stored_windows
    elif "max_length" not in layered({}, space.grid, backbone):
        defaults["windows"] = (windows,)
    return layered(defaults | {"loss": (losses_for(kind_of(info).targets)[0],)}, space.grid, backbone)


def layered(defaults: Dimensions, *grids: Grid) -> Dimensions:
    """Each grid's keys replace those before it."""
    dimensions = dict(defaults)
    for grid in grids:
        stated = grid.dimensions()
        replaced = {other for key in stated for other in GRID[key].replaces}
        dimensions = {key: values for key, values in dimensions.items() if key not in replaced} | stated
    return {key: dimensions[key] for key in GRID if key in dimensions}
