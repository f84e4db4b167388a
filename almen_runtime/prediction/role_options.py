"""The keywords that name columns. `make generate` writes this file from `rows.roles`."""

from typing import TypedDict

from ..keywords import Name, OneOrMore


class RoleOptions(TypedDict, total=False):
    """Which columns of new rows have which role."""

    id: Name | None
    """The id column, if it has another name."""
    text: OneOrMore[Name] | None
    """The text columns, if they have other names than in the search."""
    choices: OneOrMore[Name] | None
    """The option columns, if they have other names."""
    features: OneOrMore[Name] | None
    """The feature columns, if they have other names."""
