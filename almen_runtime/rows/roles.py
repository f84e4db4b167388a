"""Which column has which role. Reading, splitting, predicting and serving all ask one `Roles`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from ..tables import Table


@dataclass(frozen=True, eq=False)
class Role:
    """What a column can be for."""

    name: str
    """That of its flag and its keyword, and of its setting in a search."""
    several: bool = False
    """Whether it takes any number of columns, and not at most one."""
    is_input: bool = False
    """Whether the models read it, so that rows to predict need it."""
    is_carried: bool = False
    """Whether its cells travel with the rows, in `Split.carried`."""
    help: str | None = None
    """Of its flag in `predict`. Without one, `predict` has no flag for it."""

    @property
    def flag(self) -> str:
        return f"--{self.name}"


def _columns_of(role: Role) -> Any:
    return field(default=() if role.several else None, metadata={"role": role})


TEXT = Role("text", several=True, is_input=True, help="The text columns, if they have other names than in the search.")
OPTION = Role("choices", several=True, is_input=True, help="The option columns, if they have other names.")
FEATURE = Role(
    "features", several=True, is_input=True, is_carried=True, help="The feature columns, if they have other names."
)
LABEL = Role("label")
ID = Role("id", help="The id column, if it has another name.")
GROUP = Role("group", is_carried=True)
TIME = Role("time", is_carried=True)
SPLIT = Role("split")
AUTO = ("auto",)
"""In place of the features' names, it leaves them to be chosen."""


@dataclass(frozen=True, kw_only=True)
class Roles:
    """A run stores each field under its name. One that a stored run lacks has no column."""

    id_column: str | None = _columns_of(ID)
    text_columns: tuple[str, ...] = _columns_of(TEXT)
    """One text or a pair. For multiple choice, the context, if there is one."""
    choice_columns: tuple[str, ...] = _columns_of(OPTION)
    """One column an option, or a single column of lists."""
    feature_columns: tuple[str, ...] = _columns_of(FEATURE)
    """What the models read beside the text: numbers, categories, dates, truth values and further texts."""
    label_column: str | None = _columns_of(LABEL)
    group_column: str | None = _columns_of(GROUP)
    """Rows that share its value, such as a customer's, stay on one side of every split."""
    time_column: str | None = _columns_of(TIME)
    """The latest rows are held out."""
    split_column: str | None = _columns_of(SPLIT)
    """It says which rows are train, dev and test."""

    @classmethod
    def named_in(cls, options: Mapping[str, Any]) -> "Roles":
        """From flags or keywords, each of which is a name, several names or None."""
        named = Roles().with_columns({role: _names(options.get(role.name)) for role in ROLES})
        return replace(named, feature_columns=()) if named.feature_columns == AUTO else named

    @property
    def roles(self) -> "Roles":
        """Without the further fields of a subclass."""
        return Roles().with_columns(self.by_role)

    @property
    def by_role(self) -> dict[Role, tuple[str, ...]]:
        return {role: _names(getattr(self, name)) for role, name in _FIELDS.items()}

    @property
    def used(self) -> list[str]:
        return [name for names in self.by_role.values() for name in names]

    @property
    def inputs(self) -> list[str]:
        """The columns that the models read."""
        return [name for role, names in self.by_role.items() if role.is_input for name in names]

    def with_columns(self, columns: Mapping[Role, tuple[str, ...]]) -> Self:
        changes: dict[str, Any] = {}
        for role, names in columns.items():
            changes[_FIELDS[role]] = names if role.several else next(iter(names), None)
        return replace(self, **changes)

    def required_in(self, table: Table) -> Self:
        """As the table spells the columns that flags have named."""
        spelt = {}
        for role, names in self.by_role.items():
            spelt[role] = tuple(table.require(name, f"Check {role.flag}.") for name in names)
        return self.with_columns(spelt)


def _names(given: Any) -> tuple[str, ...]:
    """A number is a column's position. An empty name stands for no column."""
    if given is None or (isinstance(given, tuple) and not given):  # Most roles have no column.
        return ()
    names = [given] if isinstance(given, str | int) else given
    return tuple(str(name) for name in names if name != "")


_FIELDS: dict[Role, str] = {each.metadata["role"]: each.name for each in fields(Roles)}
ROLES = tuple(_FIELDS)
