"""What the declaration of a setting holds. The settings themselves are declared in `schema`."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, Field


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

    @property
    def key(self) -> str:
        return self.path[-1]

    @property
    def keyword(self) -> str:
        """Its name as an argument of `search`."""
        return (self.flag or "").removeprefix("--").replace("-", "_")

    @property
    def shown_default(self) -> str:
        return self.default_text or ("" if self.default in (None, ()) or self.type is bool else str(self.default))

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
            types = _types_in(field.annotation)
            # A duration is a number of seconds, but is typed as text.
            own = next((each for each in (bool, int, float) if each in types and declared.metavar != "TIME"), str)
            text = " ".join((field.description or "").split())
            found[key] = replace(declared, path=(*section, key), help=text, type=own, several=tuple in types)
    return found


def _types_in(annotation: Any) -> set[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return set(map(type, arguments))
    return {origin or annotation}.union(*map(_types_in, arguments[:1] if origin is Annotated else arguments))
