"""The types that public functions' keywords share, and the refusal of a keyword that a function lacks."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Sized
from typing import Any, TypeAlias, TypeVar, cast, get_args

from .errors import InputError
from .paths import Place
from .wording import suggestion

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])

Rows = Place | Sized | Iterable[Any]
"""A file, a folder or an address, or rows in memory, such as a DataFrame or a Dataset."""
Name = str | int
"""A column or a label. A number is a column's position, or a label that is written in digits."""
OneOrMore: TypeAlias = T | Collection[T]
"""A single value, or a list, tuple, range or array of them."""


def checked_keywords(function: Function) -> Function:
    """Make a wrong keyword an InputError that names the nearest right one, before any work is done.

    `**options` must be annotated as `Unpack[SomeTypedDict]`.
    """
    known: list[str] = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            (options,) = get_args(parameter.annotation)
            known += options.__annotations__
        elif parameter.kind is not parameter.VAR_POSITIONAL and parameter.name not in ("self", "cls"):
            known.append(parameter.name)

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in known:
                raise InputError(f"There is no option {name!r}.{suggestion(name, known)}")
        return function(*arguments, **keywords)

    return cast(Function, checked)
