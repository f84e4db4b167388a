"""What the declaration of a setting holds. The settings themselves are declared in `schema`."""

import keyword
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, Field

from search_spaces.values import Range


@dataclass(frozen=True)
class Setting:
    flag: str | None
    """None if only a space can give it."""
    default: Any = None
    metavar: str | None = None
    default_text: str = ""
    """The default in words, where it depends on the data, the backbone or the hardware."""
    older: Any = None
    """The value that runs had before the setting existed."""
    may_change: bool = False
    """Whether a command that continues a run may give another value."""
    replaces: tuple[str, ...] = ()
    """Keys of the same section that are dropped when this one is given."""
    short_name: str | None = None
    """What stands for it in the names of trials."""
    path: tuple[str, ...] = ()
    """Its section and key. This and the rest are read from the field by `settings_of`."""
    help: str = ""
    type: Any = str
    several: bool = False
    choices: tuple[Any, ...] = ()
    """The only values that it takes, if its type lists them."""
    takes_range: bool = False

    @property
    def key(self) -> str:
        return self.path[-1]

    @property
    def keyword(self) -> str:
        """Its name as an argument of `search`. Where Python has taken that of its flag, it is its key."""
        name = (self.flag or "").removeprefix("--").replace("-", "_")
        return self.key if keyword.iskeyword(name) else name

    @property
    def shown_default(self) -> str:
        if self.default_text or self.default in (None, ()) or self.type is bool:
            return self.default_text
        return str(self.default)

    def value_of(self, given: Any) -> Any:
        """A switch for a setting that is on by default, such as `--no-header`, turns it off."""
        return not given if self.default is True else given


def setting(flag: str | None, default: Any = None, metavar: str | None = None, **more: Any) -> Any:
    """Declare a field as a setting. Its annotation is its type, and its docstring is its help."""
    return _field(default, Setting(flag, default, metavar, **more))


def grid_setting(flag: str | None, default: Any = None, metavar: str | None = None, **more: Any) -> Any:
    """Declare a setting that can be searched. The field stays None until the plan fills in the default."""
    return _field(None, Setting(flag, default, metavar, **more))


def _field(default: Any, declared: Setting) -> Any:
    field = Field(default)
    field.metadata.append(declared)
    return field


def settings_of(model: type[BaseModel], *section: str) -> dict[str, Setting]:
    found = {}
    for key, field in model.model_fields.items():
        for declared in (each for each in field.metadata if isinstance(each, Setting)):
            parts = list(_parts_of(field.annotation))
            choices = [value for part in parts if get_origin(part) is Literal for value in get_args(part)]
            types = {get_origin(part) or part for part in parts} | set(map(type, choices))
            # A duration is a number of seconds, but is typed as text.
            own = next((each for each in (bool, int, float) if each in types and declared.metavar != "TIME"), str)
            found[key] = replace(
                declared,
                path=(*section, key),
                help=" ".join((field.description or "").split()),
                type=own,
                several=tuple in types,
                choices=tuple(choices),
                takes_range=Range in types,
            )
    return found


def _parts_of(annotation: Any) -> Iterator[Any]:
    """An annotation, and every type within it."""
    yield annotation
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from _parts_of(arguments[0])
    elif origin is not Literal:
        for argument in arguments:
            yield from _parts_of(argument)
