"""What a run that began with `--from` keeps of the older one, so that it can do without it once it is finished."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from search_spaces.schema import Space
from tune_almen.store.records import Natural, PlainName, Scalars, StoredTask


def _valid_space(stated: dict[str, Any]) -> dict[str, Any]:
    Space.model_validate(stated)
    return stated


@dataclass(frozen=True)
class OldMember:
    name: PlainName
    backbone: str
    """As it can be found from the current folder. Empty for an n-gram model."""
    is_trained: bool
    """Whether it is fine-tuned, and no quick member."""
    seed: int
    setting: Scalars
    """As for a training that starts from the backbone."""
    epochs: Annotated[float, Field(gt=0)]
    """The rows that such a training goes through, over those of train."""
    share: Annotated[float, Field(ge=0)]
    """Of the ensemble's answers. Without an ensemble, all have the same."""
    has_weights: bool
    weights_digest: str | None
    """Of its backbone."""


@dataclass(frozen=True)
class Inheritance:
    run: Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=4096)]
    """Where the old run was, from the new one's folder."""
    identity: str
    """By this it is known wherever it has been moved."""
    task: StoredTask
    folds: Annotated[int, Field(gt=0)]
    train_rows: Annotated[Natural, Field(gt=0)]
    train_fingerprint: str
    knows_train: bool
    """Whether the hashes of its train rows could be had."""
    knows_folds: bool
    settings: Annotated[dict[str, Any], AfterValidator(_valid_space)]
    """Those that the new run takes over, as a space."""
    members: list[OldMember]
    """The largest share first, and then the best on dev."""
    revisions: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]] = field(default_factory=dict)
    keeps_sides: bool = True
    """Whether the new run's split spares all that the old weights have learnt. If not, it uses none of them."""
    found_columns: dict[str, str] = field(default_factory=dict)
    """By role, the columns of groups and times that a check found, and that nobody named."""
    min_precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    """What the old run's ensemble promised, if it abstained."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"task": self.task.to_json()}
