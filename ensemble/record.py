"""What `ensemble.json` holds. Scores are fractions, and a figure that needs test labels is None without them."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from almen_runtime.answers.abstention import AbstentionRule
from almen_runtime.answers.novelty import Novelty, NoveltyScale
from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.paths import Place
from ensemble.methods.combiners import combiner_named
from tune_almen.data_checks import DataChecks
from tune_almen.kinds import metric_of
from tune_almen.store.ensembles import FORMAT_VERSION, EnsembleFolder
from tune_almen.store.members import PROBE, PROBE_TREES, QUICK
from tune_almen.store.records import DamageError, Natural, PlainName, Scalars, StoredTask, reading
from tune_almen.store.remote import fetched
from tune_almen.store.run import Run

UNFINISHED = "the search had not finished when this ensemble was fitted. Finish it and fit again for a better one."
Share = Annotated[float, Field(ge=0, le=1)]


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
    share_read: Share | None = None
    """The share of the texts' tokens that it reads, if that is known."""
    run: Natural | None = None
    """An index into `Ensemble.runs`."""
    name_in_run: PlainName | None = None
    backbone: str | None = None
    seed: int | None = None
    trial: str | None = None
    step: int | None = None
    setting: Scalars = {}
    separate: Scalars = {}
    learnt_from_dev: bool = False
    """Whether the model that answers test and new rows also learnt from dev, unlike the one that answered dev."""
    refit_gain: float = 0.0
    """By how much that is expected to have improved its score, where this was measured."""
    digest: str | None = None
    """Of its dev logits, by which a replaced member is noticed."""
    read_as: str | None = None
    """How an external member's dev file was read."""
    precision_setting: Literal["auto", "fast", "bf16", "fp16", "fp32"] = "auto"
    forward_setting: Literal["auto", "stock", "packed"] = "auto"
    """These two are as its search had them. Only an export fills them in, since a run has its own record."""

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
    weights: dict[str, Annotated[float, Field(ge=0)]]
    temperature: Annotated[float, Field(gt=0)]
    bias: float
    cutoff: float
    details: tuple[float, ...] = ()
    """Each label's threshold in log-odds, or what to add to a number for the ends of its interval."""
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

    @property
    def could_be_chance(self) -> bool:
        low, high = self.interval
        return low <= 0 <= high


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


class Corrections(Frozen):
    """To the cross-validated score. The first makes it worse, and the second better."""

    luck: float = 0.0
    """Of the members on dev, where the search picked them."""
    refit_gain: float = 0.0
    """Of the members that learnt from dev afterwards."""


class Overlap(Frozen):
    """The rows of a given split that repeat an earlier split, or share a group with it. No other figure counts them."""

    rows: Natural
    whole_score: float | None
    """The chosen method's, on all the split's rows."""
    leaves_too_few: bool = False
    """Whether the rest are too few to be scored."""


class RunReference(Frozen):
    path: Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=4096)]
    """Relative to the ensemble's folder."""
    members_digest: str
    finished: bool


class Selection(Frozen):
    forced: bool
    leader: str
    near_ties: list[str]
    max_members: int | None
    max_cost: float | None = None
    folds: int
    repeats: int
    seed: int


class OnnxCheck(Frozen):
    """An ONNX export beside the same ensemble in torch and float32, on the machine that made it."""

    rows: Natural
    source: str
    """Which rows those were."""
    agreement: float
    """The share of them that got the same answer."""
    score: float
    torch_score: float
    rows_per_second: float
    torch_rows_per_second: float
    single_seconds: float
    """The median time of a call with one row."""
    torch_single_seconds: float
    machine: str


class Changes(Frozen):
    """How an ONNX export's answers to some rows differ from those of the ensemble in torch and float32."""

    rows: Natural
    answers: Natural
    """How many are others, guesses aside."""
    mean_shift: float
    """Of the probability that moves most in a row. For a number, its change as a share of its interval."""
    high_shift: float
    """One row in a hundred has a larger one."""


Precision = Literal["int8", "int8 in blocks", "float32"]
"""Of ONNX graphs, from the fastest to the most exact."""


class Onnx(Frozen):
    int8: bool
    in_blocks: bool = False
    check: OnnxCheck | None = None
    changes: dict[str, Changes] = {}
    """By the rows: "hard", or the check's source."""
    refused: list[str] = []
    """Why each faster precision was not used, in sentences."""

    @property
    def precision(self) -> Precision:
        if not self.int8:
            return "float32"
        return "int8 in blocks" if self.in_blocks else "int8"


class ClassPrecision(Frozen):
    claims: Natural
    precision: Share


class Answered(Frozen):
    """Some rows under a rule. A claim is a class, a label or an entity that is given in a row that is answered."""

    rows: Natural
    share: Share
    """Of those, which it answers."""
    claims: Natural
    precision: Share | None = None
    """The share of the claims that are right. None without labels or claims."""
    interval: tuple[float, float] | None = None
    classes: dict[str, ClassPrecision] = {}


Outside = Literal["unknown classes", "examples"]
UNKNOWN_CLASSES: Outside = "unknown classes"
EXAMPLES: Outside = "examples"


class Allowance(Frozen):
    """An estimate for one sort of rows that are out of scope."""

    answered: Share
    precision: Share
    """Of all claims, if `out_of_scope_share` of the rows are such."""


class Promise(Frozen):
    min_precision: Share
    rule: AbstentionRule
    dev: Answered
    """From held-out answers to the rows on which the rule was tested."""
    test: Answered | None = None
    rows_for_classes: Natural
    """The other dev rows, which set the thresholds by class."""
    out_of_scope_share: Share
    allowances: dict[Outside, Allowance]
    share_by_confidence: Share | None = None
    """What `dev.share` would be with an `out_of_scope_share` of 0."""


def _is_split_among(names: set[str], parts: dict[str, float]) -> bool:
    return parts.keys() == names and math.isclose(sum(parts.values()), 1, abs_tol=1e-6)


class Ensemble(Frozen):
    format_version: int = FORMAT_VERSION
    metric: str
    chosen: str
    methods: dict[str, MethodResult]
    members: list[MemberResult]
    shares: dict[str, Annotated[float, Field(ge=0)]] | None = None
    """Each member's share of the chosen method's answers on dev. Older ensembles lack it: ask `shares_of`."""
    left_out: list[LeftOut]
    selection: Selection
    expected_score: float | None = None
    """The chosen method's cross-validated score, with the `corrections`. Older ensembles lack it: ask `expected`."""
    corrections: Corrections = Corrections()
    expected_interval: tuple[float, float] | None = None
    """Around that: where its score on test, or else on new rows, should fall 95% of the time. It needs no test labels.
    Older ensembles lack it."""
    other_scores: dict[str, float] = {}
    """The chosen method's, by metric: on test, or else in cross-validation. Classes and options have none."""
    gain: Gain | None
    sizes: list[Size]
    separate: list[Separate]
    task: StoredTask
    rows: dict[str, int]
    """Of each split, with any that overlap."""
    overlaps: dict[str, Overlap] = {}
    groups: dict[str, Natural] = {}
    """How many groups a split's scored rows form, unless each stands alone."""
    data_checks: DataChecks | None = None
    """As in the run, without the ids."""
    findings: list[str] = []
    """Those that bear on the score, in sentences."""
    test_is_subset: bool
    """Whether `--max-eval` cut the test set."""
    runs: list[RunReference]
    search_finished: bool = True
    """Whether every search had finished at the time of the fit. Older ensembles say so only under `runs`."""
    novelty: NoveltyScale | None = None
    """Older ensembles lack it, and so do those without a run or with very few rows."""
    abstention: Promise | None = None
    """What `--min-precision` fitted."""
    onnx: Onnx | None = None
    """Only an export whose models are ONNX graphs has this."""
    folder: Path = Field(exclude=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = {member.name for member in self.members}
        for name, method in self.methods.items():
            combiner_named(name)
            if not _is_split_among(names, method.weights):
                raise ValueError(f"the weights of {name} are not one share for each member")
        if self.shares is not None and not _is_split_among(names, self.shares):
            raise ValueError("its shares are not one for each member")
        if unknown := {self.chosen, self.selection.leader, *self.selection.near_ties} - self.methods.keys():
            raise ValueError(f"it has no method {min(unknown)!r}")
        mentioned = {size.added for size in self.sizes}
        if self.gain is not None:
            mentioned.add(self.gain.over)
        if unknown := mentioned - names:
            raise ValueError(f"it has no member {min(unknown)!r}")
        if any(member.run is not None and member.run >= len(self.runs) for member in self.members):
            raise ValueError("a member is of a run that it does not list")
        if any(each.rows > self.rows.get(split, -1) for split, each in self.overlaps.items()):
            raise ValueError("more rows overlap than it has")
        if "dev" not in self.scored_rows or (self.result.test_interval and "test" not in self.scored_rows):
            raise ValueError("it has scores of rows that it lacks")
        if self.metric != self.task.metric:
            raise ValueError("its metric does not fit its task")
        probes = {member.name for member in self.needed if member.kind in (PROBE, PROBE_TREES)}
        if self.novelty and self.novelty.member not in {None, *probes}:
            raise ValueError("its novelty is not that of a probe with weight")
        if self.abstention and self.abstention.rule.novelty_limit is not None and self.novelty is None:
            raise ValueError("its rule needs a novelty, which it lacks")
        return self

    @classmethod
    def open(cls, place: Place) -> Self:
        """Read the ensemble of a run, an export, or a folder that `fit` wrote."""
        folder = EnsembleFolder.find(fetched(place))
        record = folder.record()
        with reading(folder.record_file, folder.mend):
            return cls.model_validate({**record, "folder": folder.path})

    def __fspath__(self) -> str:
        """An ensemble can be given wherever its folder can."""
        return str(self.folder)

    @property
    def result(self) -> MethodResult:
        return self.methods[self.chosen]

    @property
    def expected(self) -> float:
        """The score to expect on new rows."""
        return self.result.cv if self.expected_score is None else self.expected_score

    @property
    def score(self) -> float:
        """The headline: the score on test, or else the expected one."""
        return self.expected if self.result.test is None else self.result.test

    @property
    def scored_rows(self) -> dict[str, int]:
        """How many rows of each split its figures are of."""
        scored = dict(self.rows)
        for split, overlap in self.overlaps.items():
            scored[split] -= overlap.rows
            if overlap.leaves_too_few:
                del scored[split]
        return scored

    @property
    def needed(self) -> list[MemberResult]:
        """The members that have weight in the chosen method."""
        return [member for member in self.members if self.result.weights[member.name] > 0]

    @property
    def is_best_member_alone(self) -> bool:
        """Whether its one model is the very member that `gain` compares it with."""
        return self.gain is not None and [member.name for member in self.needed] == [self.gain.over]

    @property
    def floor(self) -> MemberResult | None:
        """The best quick member, which fine-tuning has to beat to be worth its time."""
        quick, sign = [member for member in self.members if member.kind in QUICK], metric_of(self.task).sign
        return max(quick, key=lambda member: sign * member.cv, default=None)

    def read_novelty(self) -> Novelty | None:
        """The scale with its landmarks."""
        folder = EnsembleFolder(self.folder)
        with reading(folder.landmarks_file, folder.mend):
            return Novelty.read(self.novelty, folder.landmarks_file) if self.novelty else None

    def run_of(self, origin: Origin) -> Run | None:
        """The run that holds a member, or None if this is an export."""
        try:
            return None if origin.run is None else EnsembleFolder(self.folder).run_at(self.runs[origin.run].path)
        except DamageError:
            raise
        except InputError as error:
            raise InputError(
                f"The run of {origin.name} cannot be opened: {str(error).partition(', so it')[0]}. "
                f"Put it back where it stood relative to {self.folder}, or fit again."
            ) from None

    @property
    def is_of_unfinished_search(self) -> bool:
        return not self.search_finished or not all(run.finished for run in self.runs)

    def _needed_runs(self) -> dict[int, Run]:
        origins = {member.run: member for member in self.needed if member.run is not None}
        return {index: run for index, origin in origins.items() if (run := self.run_of(origin))}

    @property
    def inputs(self) -> list[Path]:
        """What the searches of its members read."""
        return [path for run in self._needed_runs().values() for path in run.inputs]

    def warn_if_stale(self, notify: Notify) -> None:
        if self.is_of_unfinished_search:
            notify(f"Warning: {UNFINISHED}")
        for index, run in self._needed_runs().items():
            try:
                if run.members_digest() != self.runs[index].members_digest:
                    notify(f"Warning: the members of {run.folder} have changed since the fit. A new fit may do better.")
            except DamageError as error:  # Of a member that has no weight.
                notify(f"Warning: {error}")
