"""The schema of a space. docs/spaces.md describes each key."""

import re
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from search_spaces.errors import InputError

CLEANING_STEPS = ("repeats", "contractions", "emoji", "lemmas", "lowercase")

T = TypeVar("T")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _as_list(value: Any) -> Any:
    """From Python, values may also come as a range, or as a NumPy array or number."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    values = plain if isinstance(plain, list | tuple | range) else [plain]
    return [each.tolist() if hasattr(each, "tolist") else each for each in values]


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | PurePath) and not isinstance(value, bool) else value


def _without_repeats(values: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(values))


def cleaning_steps(cleaning: str) -> tuple[str, ...]:
    """From "none", "all" or steps joined by "+", to the steps in the order in which they run."""
    named = {"all": CLEANING_STEPS, "none": ()}.get(cleaning, [step.strip() for step in cleaning.split("+")])
    for step in named:
        if step not in CLEANING_STEPS:
            raise InputError(
                f"{step!r} is no cleaning step; use none, all, or join with +: {', '.join(CLEANING_STEPS)}"
            )
    return tuple(step for step in CLEANING_STEPS if step in named)


def _canonical_cleaning(value: str) -> str:
    steps = cleaning_steps(value)
    return "all" if steps == CLEANING_STEPS else "+".join(steps) or "none"


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    number = r"(\d+(?:\.\d+)?)"
    match = re.fullmatch(rf"(?:{number}h)?(?:{number}m(?:in)?)?(?:{number}s?)?", value.replace(" ", "").lower())
    if not value or match is None:
        raise ValueError("write a duration such as 90s, 30m or 1h30m")
    return sum(float(part or 0) * unit for part, unit in zip(match.groups(), (3600, 60, 1), strict=True))


Text = Annotated[str, BeforeValidator(_as_text)]
Count = Annotated[int, Field(gt=0, strict=True)]
Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
Values = Annotated[tuple[T, ...], BeforeValidator(_as_list), Field(min_length=1), AfterValidator(_without_repeats)]
Columns = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]


class Range(Section):
    """An interval for Optuna to draw from. Settings that are whole numbers get whole numbers."""

    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be less than high")
        if self.log and self.low <= 0:
            raise ValueError("a log range needs low above 0")
        return self


Numbers = Annotated[
    Annotated[Values[T], Tag("values")] | Annotated[Range, Tag("range")],
    Discriminator(lambda value: "range" if isinstance(value, dict | Range) else "values"),
]


class Grid(Section):
    """The settings that can be searched. Each takes one value, a list, or (for numbers) a range."""

    learning_rate: Numbers[Annotated[float, Field(gt=0)]] | None = None
    max_length: Numbers[Annotated[int, Field(ge=4)]] | None = None
    batch_size: Numbers[Count] | None = None
    weight_decay: Numbers[Annotated[float, Field(ge=0)]] | None = None
    warmup: Numbers[Annotated[float, Field(ge=0, lt=1)]] | None = None
    warmup_steps: Numbers[Annotated[int, Field(ge=0)]] | None = None
    dropout: Numbers[Annotated[float, Field(ge=0, lt=1)]] | None = None
    layer_decay: Numbers[Annotated[float, Field(gt=0, le=1)]] | None = None
    frozen_layers: Numbers[Annotated[int, Field(ge=0, strict=True)]] | None = None
    sampling: Values[Literal["none", "under", "over"]] | None = None
    class_weights: Values[Literal["none", "balanced"]] | None = None
    cleaning: Values[Annotated[str, AfterValidator(_canonical_cleaning)]] | None = None
    template: Values[str] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.warmup is not None and self.warmup_steps is not None:
            raise ValueError("give warmup (a share of the steps) or warmup_steps, not both")
        for name, values in self.dimensions().items():
            if isinstance(values, Range):
                ends = [
                    int(end) if name in WHOLE_NUMBERS and end.is_integer() else end for end in (values.low, values.high)
                ]
                try:
                    Grid.model_validate({name: ends})
                except ValueError:
                    raise ValueError(
                        f"the ends of the range, {ends[0]} and {ends[1]}, must be valid values of {name}"
                    ) from None
        return self

    def dimensions(self) -> dict[str, tuple[Any, ...] | Range]:
        return {name: values for name in Grid.model_fields if (values := getattr(self, name)) is not None}


WHOLE_NUMBERS = ("max_length", "batch_size", "warmup_steps", "frozen_layers")


class Backbone(Grid):
    """A pretrained encoder: a Hub name or a folder. Its own grid keys replace those of the space."""

    name: Annotated[Text, Field(min_length=1)]

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str | PurePath) else value


class Data(Section):
    """Where the rows come from: a built-in task's folder, or the user's files and their columns."""

    folder: Text | None = None
    train: Text | None = None
    dev: Text | None = None
    test: Text | None = None
    text: Annotated[Columns, Field(max_length=2)] | None = None
    choices: Columns | None = None
    label: Text | None = None
    id: Text | None = None
    header: bool = True
    label_base: Literal[0, 1] | None = None
    positive: Text | None = None
    dev_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    max_train: Annotated[int, Field(ge=2)] | None = None
    max_eval: Annotated[int, Field(ge=2)] | None = None
    seed: Annotated[int, Field(ge=0)] = 0


class Training(Section):
    """Settings that all trials share."""

    epochs: Count = 3
    steps: Count | None = None
    evals_per_epoch: Count = 2
    evaluations: Count | None = None
    max_grad_norm: Annotated[float, Field(ge=0)] = 1.0
    adam_epsilon: Annotated[float, Field(gt=0)] = 1e-8
    under_ratio: Annotated[float, Field(gt=0)] = 1.0
    over_ratio: Annotated[float, Field(gt=0)] = 1.0
    precision: Literal["auto", "fast", "bf16", "fp16", "fp32"] = "auto"
    forward: Literal["auto", "stock", "packed"] = "auto"

    @property
    def evaluation_count(self) -> int:
        """How often a trial that runs to its end is scored on dev."""
        return self.evaluations or (10 if self.steps else self.epochs * self.evals_per_epoch)


class Search(Section):
    """How trials are chosen and stopped."""

    scheduler: Literal["asha", "none"] = "asha"
    reduction_factor: Annotated[int, Field(ge=2)] = 3
    searcher: Literal["grid", "optuna"] = "grid"
    trials: Count | None = None
    separate: Annotated[tuple[str, ...], BeforeValidator(_as_list), AfterValidator(_without_repeats)] = ()
    first_seed_only: bool = False
    keep_weights: bool = True
    time_budget: Duration | None = None
    checkpoint_every: Duration = 180.0


class Resources(Section):
    """Where trials run. None means: decide from the hardware."""

    address: str | None = None
    gpus_per_trial: Annotated[float, Field(ge=0)] | None = None
    cpus_per_trial: Count | None = None
    max_concurrent: Count | None = None


class Space(Section):
    """A task, and what to search on it."""

    description: str = ""
    task: str | None = None
    metric: str | None = None
    backbones: Annotated[tuple[Backbone, ...], BeforeValidator(_as_list)] = ()
    seeds: Values[Annotated[int, Field(ge=0, lt=2**32)]] = (1,)
    data: Data = Data()
    grid: Grid = Grid()
    training: Training = Training()
    search: Search = Search()
    resources: Resources = Resources()

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [backbone.name for backbone in self.backbones]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"the backbone {name} is named twice; use seeds to train it more than once")
        for name in self.search.separate:
            if name not in Grid.model_fields:
                raise ValueError(
                    f"search.separate names {name!r}; use keys of the grid: {', '.join(Grid.model_fields)}"
                )
        for grid in (self.grid, *self.backbones):
            for name, values in grid.dimensions().items():
                if isinstance(values, Range) and name in self.search.separate:
                    raise ValueError(f"search.separate needs a list of values for {name}, not a range")
                if isinstance(values, Range) and self.search.searcher == "grid":
                    raise ValueError(f"{name} is a range, which a grid cannot list; give values, or --searcher optuna")
        return self


SECTIONS: dict[str, type[Section]] = {
    "data": Data,
    "grid": Grid,
    "training": Training,
    "search": Search,
    "resources": Resources,
}
