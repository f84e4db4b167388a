"""The recorded tables: `curves.csv`, the sizes of its tasks in `tasks.csv`, and ensembles of two in `mixes.csv`."""

import csv
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from tune_almen.tuning.strategies.automatic.belief import TaskShape
from tune_almen.tuning.strategies.automatic.pieces import Method, Piece, Result
from tune_almen.tuning.strategies.automatic.shortlist import KNOWN, NO_ENCODER, Candidate

CURVES, FACTS, MIXES = (Path(__file__).with_name(f"{name}.csv") for name in ("curves", "tasks", "mixes"))
E5 = Candidate("intfloat/e5-small-v2", 12, 384, "retrieval")
ENCODERS = {each.name: each for each in (NO_ENCODER, E5)} | KNOWN

Record = TypeVar("Record")


@dataclass(frozen=True)
class Curve:
    task: str
    method: Method
    encoder: str
    length: int
    """The train rows of its last point, counting each once an epoch."""
    frozen: float = 0.0
    """The share of the layers."""
    rate: float = 1.0
    """As a multiple of the usual one."""
    together: int = 0
    """1 if a probe reads a pair as one sequence, as it would in windows or with a checkpoint that is a classifier."""


@dataclass(frozen=True)
class Point:
    rows: int
    loss: float
    score: float
    seconds: float
    """Of learning from the rows so far."""
    dev_seconds: float
    """Of scoring the dev rows for the first time."""
    tokens_a_row: float


@dataclass(frozen=True)
class Facts:
    task: str
    shape: str
    classes: int
    outputs: int
    train: int
    dev: int
    test: int
    guessing_loss: float

    @property
    def data_set(self) -> str:
        return self.task.partition("/")[0]

    @property
    def task_shape(self) -> TaskShape:
        return TaskShape(self.shape, self.classes, self.train)


@dataclass(frozen=True)
class Mix:
    """The losses of two models, and of their ensemble."""

    task: str
    better: float
    worse: float
    mixed: float


def read(path: Path, kind: type[Record]) -> list[Record]:
    types: dict[str, Any] = {each.name: each.type for each in fields(kind)}  # type: ignore[arg-type]
    parse = {name: each if each in (int, float) else str for name, each in types.items()}
    with path.open(newline="") as file:
        return [kind(**{name: parse[name](line[name]) for name in parse}) for line in csv.DictReader(file)]


def write(path: Path, records: Sequence[Any]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(asdict(records[0])), lineterminator="\n")
        writer.writeheader()
        writer.writerows(map(asdict, records))


def points() -> list[tuple[Curve, Point]]:
    return list(zip(read(CURVES, Curve), read(CURVES, Point), strict=True))


def piece_of(curve: Curve, rows: int) -> Piece:
    encoder = replace(ENCODERS[curve.encoder], is_classifier=True) if curve.together else ENCODERS[curve.encoder]
    return Piece(curve.method, encoder, rows, curve.frozen > 0, round(math.log2(curve.rate)))


def results() -> dict[Facts, list[Result]]:
    """A fine-tuning's earlier points had not cooled down."""
    facts = {each.task: each for each in read(FACTS, Facts)}
    found: dict[Facts, list[Result]] = {each: [] for each in facts.values()}
    for curve, point in points():
        stopped_at = point.rows if curve.method == "tune" and point.rows < curve.length else None
        loss = point.loss / facts[curve.task].guessing_loss
        found[facts[curve.task]].append(Result(piece_of(curve, point.rows), loss, stopped_at))
    return found
