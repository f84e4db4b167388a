"""Reading stored files. Damage ends in one message, with the file, the field and the mend."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pyarrow as pa
from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from almen_runtime.answers.scales import NumberScale
from almen_runtime.errors import InputError
from almen_runtime.files.safe_paths import ENSEMBLE_RECORDS, is_plain_name
from almen_runtime.readout.templates import check_template
from almen_runtime.rows.task_info import TaskInfo
from search_spaces.schema import Grid
from tune_almen.kinds import KINDS, metric_of

T = TypeVar("T")

RESTORE = "Restore it from a copy."
_DEEPEST = 20


class DamageError(InputError):
    """A stored file is missing, cut short or altered."""

    def __init__(self, path: Path, cause: str | None, mend: str) -> None:
        self.fault = f"{path} is missing" if cause is None else f"{path} is damaged ({cause})"
        self._parts = (path, cause, mend)
        super().__init__(f"{self.fault}. {mend}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._parts


@contextmanager
def reading(path: Path, mend: str = RESTORE) -> Iterator[None]:
    """Whatever goes wrong inside is damage to this file."""
    try:
        yield
    except DamageError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        cause = [".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")]
        if first["type"] == "missing":
            cause = [f"it lacks {cause[0]!r}"]
        raise DamageError(path, ": ".join(filter(None, cause)), mend) from None
    except KeyError as error:
        raise DamageError(path, f"it lacks {error}", mend) from None
    except RecursionError:
        raise DamageError(path, "it is nested too deeply", mend) from None
    except PermissionError:
        raise
    except (ValueError, TypeError, OSError, pa.ArrowException) as error:
        raise DamageError(path, str(error).partition("\n")[0] if path.exists() else None, mend) from None


def read_json(path: Path, mend: str = RESTORE) -> dict[str, Any]:
    with reading(path, mend):
        record = json.loads(path.read_text(encoding="utf-8-sig"))
        if not isinstance(record, dict):
            raise ValueError("it holds no JSON object")
        _check_values(record, _DEEPEST)
        return record


def _check_values(value: Any, depth: int) -> None:
    if not depth:
        raise RecursionError
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _check_values(each, depth - 1)
    elif isinstance(value, int | float) and (abs(value) > 1e300 or math.isnan(value)):
        raise ValueError("it holds a number that is not finite")


def read_record(path: Path, newest_format: int, mend: str = RESTORE) -> dict[str, Any]:
    """A JSON object that states its format version."""
    record = read_json(path, mend)
    version = record.get("format_version")
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by tune-almen, or has lost its format_version. Name another folder.")
    if version > newest_format:
        raise InputError(
            f"{path} has format version {version}, and this tune-almen reads up to {newest_format}. "
            "Upgrade tune-almen to open it."
        )
    return record


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def validated(kind: type[T], stored: Any) -> T:
    """A dataclass from JSON, with each field checked against its annotation. Call it inside `reading`."""
    return _adapter(kind).validate_python(stored)


def can_name_answers(name: str) -> bool:
    return is_plain_name(name) and name.casefold() not in (*ENSEMBLE_RECORDS, "run.json")


def _plain(name: str) -> str:
    if not is_plain_name(name):
        raise ValueError(f"{name[:80]!r} is no plain name, and could lead outside the folder")
    return name


def _whole_task(task: TaskInfo) -> TaskInfo:
    if task.kind not in KINDS:
        raise ValueError(f"there is no kind of task {task.kind!r}")
    metric_of(task)
    if not task.labels or len(set(task.labels)) < len(task.labels):
        raise ValueError("its labels are missing or repeated")
    if task.positive is not None and not 0 <= task.positive < len(task.labels):
        raise ValueError("its positive class is none of its labels")
    if task.answers_file is not None and not can_name_answers(task.answers_file):
        raise ValueError(f"its answers_file {task.answers_file[:80]!r} is no plain name of a file of its own")
    if task.name != "outside" and not (task.choice_columns if KINDS[task.kind].has_options else task.text_columns):
        raise ValueError("it names no columns")
    if not NumberScale.of(task).is_valid:
        raise ValueError("its least_label, log_shift and largest_label make no scale")
    if tuple(feature.name for feature in task.features) != task.feature_columns:
        raise ValueError("its features are not those of its columns")
    for feature in task.features:
        if feature.type in ("number", "date", "text") and len(feature.quantiles) < 2:
            raise ValueError(f"its feature {feature.name[:80]!r} lacks quantiles")
    check_template(task.template, task)
    return task


def _scalars(values: dict[str, Any]) -> dict[str, Any]:
    if wrong := [key for key, value in values.items() if not isinstance(value, str | int | float)]:
        raise ValueError(f"{wrong[0]} is neither a text nor a number")
    return values


def checked_setting(setting: dict[str, Any]) -> dict[str, Any]:
    """A trial's setting: one valid value for each key of the grid that it has."""
    Grid.model_validate({key: [value] for key, value in setting.items()})
    return setting


PlainName = Annotated[str, AfterValidator(_plain)]
StoredTask = Annotated[TaskInfo, AfterValidator(_whole_task)]
Scalars = Annotated[dict[str, Any], AfterValidator(_scalars)]
Natural = Annotated[int, Field(ge=0, lt=2**53)]
Seconds = Annotated[float, Field(ge=0, lt=1e12)]
