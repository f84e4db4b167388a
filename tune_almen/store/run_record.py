"""The shape of `run.json`, against which it is checked when a run is opened."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from search_spaces.schema import Backbone, Grid, Probe, Space
from search_spaces.values import Windows
from tune_almen.data_checks import DataChecks
from tune_almen.store.inheritance import Inheritance
from tune_almen.store.records import Natural, PlainName, Seconds, StoredTask

Sentence = Annotated[str, Field(min_length=1)]


@dataclass
class AutomaticRecord:
    """What an automatic search has decided."""

    budget: Seconds
    """Over all the commands that continue the search."""
    reasons: list[str] = field(default_factory=list)
    seconds: Seconds = 0.0
    """Spent so far, downloads aside."""
    ngram_rows: Annotated[int, Field(gt=0)] | None = None
    max_length: Annotated[int, Field(ge=4)] | None = None
    windows: Windows = 1
    pooling: Literal["peak", "mean"] = "peak"
    scouting_rows: Annotated[int, Field(gt=0)] | None = None
    scouted: dict[str, float] = field(default_factory=dict)
    """The loss of a probe on each encoder that was tried on a sample."""
    skipped: list[str] = field(default_factory=list)
    """The encoders that the latest command could not download or use."""
    probes: list[dict[str, Any]] = field(default_factory=list)
    backbones: list[dict[str, Any]] = field(default_factory=list)
    """The tables of those whose trials have begun."""


class _Backbone(BaseModel):
    slug: PlainName
    weights_digest: str | None
    grid: Grid


class RunRecord(BaseModel):
    """Keys that nothing reads back are left unchecked."""

    task: StoredTask
    finished: Annotated[bool, Field(strict=True)]
    seconds: Annotated[Seconds, Field(strict=True)]
    space: Space
    rows: dict[str, Annotated[Natural, Field(strict=True)]]
    subset_of: dict[str, Annotated[Natural, Field(strict=True)]] = {}
    folds: Annotated[int, Field(gt=0, strict=True)] = 1
    fingerprints: dict[str, str]
    label_fingerprints: dict[str, str]
    backbones: dict[str, _Backbone]
    rungs: dict[str, list[Annotated[Natural, Field(strict=True)]]]
    gpu_defaults: bool
    windowed: Annotated[bool, Field(strict=True)] = False
    data_checks: DataChecks | None = None
    automatic: AutomaticRecord | None = None
    inherited: Inheritance | None = None
    doubts: list[Sentence] = []
    inputs: list[str] = []
    members: list[tuple[PlainName, PlainName]] = []
    revisions: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]] = {}

    @model_validator(mode="after")
    def _check(self) -> "RunRecord":
        if lacking := {"backbones", "data", "training", "search"} - self.space.model_fields_set:
            raise ValueError(f"its space lacks {min(lacking)!r}")
        if not {"dev", *self.subset_of} <= self.rows.keys() == self.fingerprints.keys():
            raise ValueError("its rows and its fingerprints are of different splits")
        for table in self.automatic.backbones if self.automatic else ():
            Backbone.model_validate(table)
        for table in self.automatic.probes if self.automatic else ():
            Probe.model_validate(table)
        return self
