"""What `ensemble.json` holds. Scores are fractions, and a figure that needs test labels is None without them."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ensemble.methods.calibration import Calibration, Objective
from ensemble.methods.combiners import Rule, combiner_named
from search_spaces.errors import InputError
from tune_almen.data.task import TaskInfo
from tune_almen.store.ensembles import FORMAT_VERSION, EnsembleFolder
from tune_almen.store.run import Run


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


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
    run: int | None = None
    """An index into `Ensemble.runs`."""
    name_in_run: str | None = None
    backbone: str | None = None
    seed: int | None = None
    trial: str | None = None
    step: int | None = None
    setting: dict[str, Any] = {}
    separate: dict[str, Any] = {}
    digest: str | None = None
    """Of its dev logits, by which a replaced member is noticed."""
    read_as: str | None = None
    """How an outside member's dev file was read."""


class MemberResult(Scores, Origin):
    pass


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
    def open(cls, place: "str | Path | Run | Ensemble") -> Self:
        """Read the ensemble of a run, an export, or a folder that `fit` wrote."""
        folder = EnsembleFolder.find(place.folder if isinstance(place, Run | Ensemble) else place)
        try:
            return cls.model_validate({**folder.record(), "folder": folder.path})
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise InputError(f"{folder.record_file} is damaged ({where}: {first['msg']}). Fit it again.") from None

    @property
    def result(self) -> MethodResult:
        return self.methods[self.chosen]

    @property
    def needed(self) -> list[MemberResult]:
        """The members that have weight in the chosen method."""
        return [member for member in self.members if self.result.weights[member.name] > 0]

    def rule(self) -> Rule:
        """The chosen method, for the logits of the `needed` members."""
        result = self.result
        calibration = Calibration(result.temperature, Objective.of(self.task).shifted_class, result.bias, result.cutoff)
        return Rule(combiner_named(self.chosen), np.array([result.weights[m.name] for m in self.needed]), calibration)
