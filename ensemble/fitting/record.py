"""What `ensemble.json` holds. Scores are fractions, and a figure that needs test labels is None without them."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from search_spaces.errors import InputError
from search_spaces.paths import Place
from tune_almen.command import Notify
from tune_almen.data.task import TaskInfo
from tune_almen.kinds import metric_of
from tune_almen.store.ensembles import FORMAT_VERSION, EnsembleFolder
from tune_almen.store.members import QUICK
from tune_almen.store.run import Run


class Frozen(BaseModel):
    """A record takes the fields that it declares, so it can be made from a value that has more."""

    model_config = ConfigDict(frozen=True, extra="ignore")


class Figures(Frozen):
    dev: float
    test: float | None
    precision: float | None
    """Of the positive class on test, as are `recall` and `f1`. Only for two classes."""
    recall: float | None
    f1: float | None


class Scores(Figures):
    cv: float
    test_interval: tuple[float, float] | None
    untuned: Figures
    """With no threshold and no calibration, as the papers score."""


class Origin(Frozen):
    """Where a member came from: a run, or another tool's files."""

    name: str
    kind: str
    """A key of `MEMBER_KINDS`."""
    flops_per_row: float | None = None
    """Its cost: the floating-point operations of an average dev row, if they are known."""
    run: int | None = None
    """An index into `Ensemble.runs`."""
    name_in_run: str | None = None
    backbone: str | None = None
    seed: int | None = None
    trial: str | None = None
    step: int | None = None
    setting: dict[str, Any] = {}
    separate: dict[str, Any] = {}
    learnt_from_dev: bool = False
    """Whether the model that answers test and new rows also learnt from dev, unlike the one that answered dev."""
    digest: str | None = None
    """Of its dev logits, by which a replaced member is noticed."""
    read_as: str | None = None
    """How an external member's dev file was read."""

    @model_validator(mode="before")
    @classmethod
    def _with_kind(cls, stored: Any) -> Any:
        """The first release stored no kind, and had these two."""
        is_object = isinstance(stored, dict)
        return {"kind": "fine-tuned" if stored.get("name_in_run") else "external", **stored} if is_object else stored


class MemberResult(Scores, Origin):
    """A member, and its scores on its own."""


class MethodResult(Scores):
    cv_log_loss: float
    weights: dict[str, float]
    temperature: float
    bias: float
    cutoff: float
    threshold: float | None
    """The calibrated probability above which the answer is the positive class, if one was fitted."""


class Size(Frozen):
    """`stack` on the first `size` members of a forward selection."""

    size: int
    added: str
    dev: float
    cv: float
    test: float | None


class Gain(Frozen):
    """The chosen method's test score less the best member's, with its paired interval."""

    over: str
    difference: float
    interval: tuple[float, float]


class Separate(Frozen):
    """One model against the max ensemble, among the members that share a value of `search.separate`."""

    setting: dict[str, Any]
    members: list[str]
    one_model: Figures
    """The mean of the members' untuned figures."""
    max: Scores


class LeftOut(Frozen):
    name: str
    reason: str


class RunReference(Frozen):
    path: str
    """Relative to the ensemble's folder."""
    members_digest: str
    finished: bool


class Selection(Frozen):
    forced: bool
    leader: str
    near_ties: list[str]
    max_members: int | None
    folds: int
    repeats: int
    seed: int


class Ensemble(Frozen):
    format_version: int = FORMAT_VERSION
    metric: str
    chosen: str
    methods: dict[str, MethodResult]
    members: list[MemberResult]
    left_out: list[LeftOut]
    selection: Selection
    expected_interval: tuple[float, float] | None = None
    """Around the chosen method's cross-validated score: where its score on test, or else on new rows, should fall 95%
    of the time. It needs no test labels. Older ensembles lack it."""
    gain: Gain | None
    sizes: list[Size]
    separate: list[Separate]
    task: TaskInfo
    rows: dict[str, int]
    test_is_subset: bool
    """Whether `--max-eval` cut the test set."""
    runs: list[RunReference]
    folder: Path = Field(exclude=True)

    @classmethod
    def open(cls, place: Place) -> Self:
        """Read the ensemble of a run, an export, or a folder that `fit` wrote."""
        folder = EnsembleFolder.find(place)
        try:
            return cls.model_validate({**folder.record(), "folder": folder.path})
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise InputError(f"{folder.record_file} is damaged ({where}: {first['msg']}). Fit it again.") from None

    def __fspath__(self) -> str:
        """An ensemble can be given wherever its folder can."""
        return str(self.folder)

    @property
    def result(self) -> MethodResult:
        return self.methods[self.chosen]

    @property
    def needed(self) -> list[MemberResult]:
        """The members that have weight in the chosen method."""
        return [member for member in self.members if self.result.weights[member.name] > 0]

    @property
    def floor(self) -> MemberResult | None:
        """The best quick member, which fine-tuning has to beat to be worth its time."""
        quick, sign = [member for member in self.members if member.kind in QUICK], metric_of(self.task).sign
        return max(quick, key=lambda member: sign * member.cv, default=None)

    def run_of(self, origin: Origin) -> Run | None:
        """The run that holds a member, or None if this is an export."""
        try:
            return None if origin.run is None else EnsembleFolder(self.folder).run_at(self.runs[origin.run].path)
        except InputError as error:
            raise InputError(
                f"The run of {origin.name} cannot be opened: {str(error).partition(', so it')[0]}. "
                f"Put it back where it stood relative to {self.folder}, or fit again."
            ) from None

    def warn_if_stale(self, notify: Notify) -> None:
        for index, origin in {member.run: member for member in self.needed if member.run is not None}.items():
            if (run := self.run_of(origin)) and run.members_digest() != self.runs[index].members_digest:
                notify(f"Warning: the members of {run.folder} have changed since the fit. A new fit may do better.")
