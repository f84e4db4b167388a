"""What the driver asks of a worker, and what the worker answers."""

import pickle
import time
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from almen_runtime.readout.long_sequences import Windowing
from tune_almen.backbone import CheckedBackbone
from tune_almen.quick.reading import LongTexts, Need
from tune_almen.store.run import Run
from tune_almen.store.trials import Evaluation, Trial
from tune_almen.task import Task
from tune_almen.training.frozen_store import Store
from tune_almen.tuning.planning.trial_data import TrialConfig, TrialData

if TYPE_CHECKING:
    from tune_almen.training.data_parallel import Team

REPORT_SECONDS = 2.0
"""About how long a worker trains between two reports."""


class RunFiles:
    """How a worker reaches the run and the backbones. On the driver's machine they are simply there."""

    def fetch(self, path: Path) -> None:
        """Before a file or folder of the run is read."""

    def fetch_quickly(self, file: Path) -> None:
        """The same for a small file, whose folder the driver may be replacing."""

    def send(self, path: Path) -> None:
        """After a file or folder of the run has been written."""

    def backbone(self, folder: Path) -> Path:
        return folder

    def clear(self) -> None:
        """After a job."""


@dataclass(frozen=True)
class WorkerContext:
    """The same for all jobs of a search, but that a worker gets only the rows that its job needs."""

    run: Run
    data: TrialData
    threads: int
    use_gpu: bool
    checkpoint_seconds: float
    keeps_weights: bool
    refits: bool = False
    task: Task | None = None
    """The rows as text, for the quick jobs."""
    files: RunFiles = field(default_factory=RunFiles)
    workers: int = 1
    """How many work at once."""
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:8])
    """It names this search's folders on the nodes."""
    frozen_store: Store | None = None
    """Each worker opens that of its machine."""
    shares_gpu: bool = False
    """Whether a job that runs out of memory in this worker can be run again with more of the card."""
    team: "Team | None" = None
    """With several GPUs a trial, this worker's followers."""

    @property
    def needs_weights(self) -> bool:
        """To keep them, or to score test."""
        return self.keeps_weights or "test" in self.data.ids

    def without_rows(self) -> "WorkerContext":
        return replace(self, data=self.data.for_tokenizer(None), task=None)

    def size(self) -> int:
        """The bytes that it takes in Ray's object store. Arrays are measured without being copied."""
        arrays: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(self, protocol=5, buffer_callback=arrays.append)
        return len(rest) + sum(memoryview(array).nbytes for array in arrays)


@dataclass(frozen=True)
class TimeShare:
    """One of `parts` equal parts of the time up to `end`, which is as `time.time` gives it."""

    end: float
    parts: int
    slack: float | None = None
    """If given, a trial is shortened so that it ends, cooled down, in time. It may run late by so many seconds."""

    def deadline(self) -> float:
        """Asked when the work begins, so that starting Ray and its workers is not charged to the first trials."""
        now = time.time()
        return now + (self.end - now) / self.parts


@dataclass(frozen=True)
class TrainJob:
    """Train a trial, from its checkpoint if it has one."""

    trial: Trial
    backbone_folder: Path
    tokenizer_digest: str
    flops_per_token: int
    separate: TrialConfig
    share: TimeShare | None = None
    """Under a budget, the time within which the trial must be evaluated and could be scored on test."""
    halvings: int = 0
    """How often to halve the micro-batch at the start, after workers that died for lack of memory."""

    @property
    def group(self) -> str:
        return self.trial.group

    @property
    def name(self) -> str:
        return self.trial.name


@dataclass(frozen=True)
class ScoreJob:
    """Compute the test logits of a group's member."""

    group: str
    tokenizer_digest: str

    @property
    def name(self) -> str:
        return f"{self.group}-test"


@dataclass(frozen=True)
class RefitJob:
    """Train a group's member again on train and dev together, and score that model on test."""

    group: str
    tokenizer_digest: str
    backbone_folder: Path

    @property
    def name(self) -> str:
        return f"{self.group}-refit"


@dataclass(frozen=True)
class SurveyJob:
    """Measure a worker's speed, and find where in long texts the labels are decided."""

    long_texts: LongTexts | None
    name: str = "survey"


@dataclass(frozen=True)
class NgramJob:
    name: str
    """That of its member."""
    rows: int | None
    """The most train rows."""


@dataclass(frozen=True)
class Pace:
    """The time within which a probe must end, and what the driver expects of it."""

    end: float
    slack: float
    """It may run late by so many seconds, if it would otherwise have too few rows."""
    seconds_a_row: float
    fitting_seconds: float
    scored_rows: int
    least_rows: int


@dataclass(frozen=True)
class EncoderJob:
    """Fit a probe to a frozen encoder."""

    name: str
    backbone: CheckedBackbone
    """Without its tokenizer, which the worker reads from its folder."""
    windowing: Windowing
    rows: int
    """The most train rows."""
    pace: Pace | None = None
    is_scouting: bool = False
    """Whether only its loss on the sample of dev is wanted, and no member."""
    old_probe: Path | None = None
    """The folder of an older run's probe on this encoder, whose vectors need not be computed again."""


QuickJob = SurveyJob | NgramJob | EncoderJob
GroupJob = TrainJob | ScoreJob | RefitJob
Job = GroupJob | QuickJob


@dataclass(frozen=True)
class Finding:
    """What a quick job has found out."""

    speed: float = 0.0
    """Of a matrix product, in FLOP a second."""
    need: Need | None = None
    rows: int = 0
    """Those that a probe has learnt from. 0 if it was given up as too slow."""
    loss: float | None = None
    seconds_a_row: float = 0.0
    """Of encoding."""


@dataclass(frozen=True)
class Timing:
    """Seconds, as a worker measured or expects them."""

    load: float
    step: float
    dev: float
    test: float
    """All that follows a trial: scoring test, and any refit."""


@dataclass(frozen=True)
class Report:
    """A worker reports every few seconds, and waits for the driver's word before it goes on."""

    seconds: float
    step: int = 0
    loss: float | None = None
    learning_rate: float | None = None
    evaluation: Evaluation | None = None
    timing: Timing | None = None
    notes: tuple[str, ...] = ()
    out_of_time: bool = False
    diverged: str | None = None
    failure: str | None = None
    disk_full: bool = False
    out_of_memory: bool = False
    total_steps: int | None = None
    """The length of a trial that is fitted to its time."""
    goes_on: bool = False
    """Set by a refit that has not ended."""
    finding: Finding | None = None
