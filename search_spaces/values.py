"""The types that settings have."""

import re
from pathlib import PurePath
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from almen_runtime.text.cleaning_steps import CLEANING_STEPS, cleaning_steps

T = TypeVar("T")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


def _as_list(value: Any) -> Any:
    """From Python, values may also come as a range, or as a NumPy array or number."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    values = plain if isinstance(plain, list | tuple | range) else [plain]
    return [each.tolist() if hasattr(each, "tolist") else each for each in values]


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | PurePath) and not isinstance(value, bool) else value


def _without_repeats(values: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(values))


def _at_most_a_pair(columns: tuple[str, ...]) -> tuple[str, ...]:
    if len(columns) > 2:
        raise ValueError("it takes one column or a pair. Name further texts, numbers and categories with --features")
    return columns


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
Windows = Annotated[int, Field(ge=1, le=10_000, strict=True)]
One = Annotated[Values[T], Field(max_length=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Several = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
Distinct = Annotated[Several[T], AfterValidator(_without_repeats)]
TextColumns = Annotated[Several[Text], AfterValidator(_at_most_a_pair)]
OneOrSeveral = Annotated[
    Annotated[Text, Tag("one")] | Annotated[Several[Text], Field(min_length=2), Tag("several")],
    Discriminator(lambda value: "several" if isinstance(value, list | tuple) else "one"),
    BeforeValidator(lambda value: value[0] if isinstance(value, list | tuple) and len(value) == 1 else value),
]
Cleaning = Annotated[str, AfterValidator(_canonical_cleaning)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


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
