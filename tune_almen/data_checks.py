"""What the checks of a task's rows have found. A run stores it, and its ensembles repeat it beside their scores."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class SplitTest:
    """A quick model's score on a sample of train: with rows held out at random, and held out by a column."""

    role: Literal["group", "time"]
    column: str | None
    """None stands for the signature with which the texts end."""
    random_score: float
    score: float
    flatters: bool
    """Whether the random split does better, beyond chance."""
    is_used: bool = False


@dataclass(frozen=True)
class DataChecks:
    rows: int
    """Of train, before dev was held out."""
    repeats: int
    """How many of them repeat an earlier one, exactly or nearly."""
    repeated_ids: list[list[str]] = field(default_factory=list)
    """A few ids from each of the largest sets of repeats."""
    conflicts: int = 0
    """How many rows have the words of an earlier one, and another label."""
    conflicting_ids: list[list[str]] = field(default_factory=list)
    """The first few such pairs."""
    groups: int | None = None
    """How many customers, authors or the like train has, if its rows are kept together by those."""
    tests: list[SplitTest] = field(default_factory=list)
    overlaps: dict[str, int] = field(default_factory=dict)
    """For dev and test, how many rows repeat an earlier split or share a group with it."""
    dev_replaced: bool = False
    """Whether the given dev rows overlapped train so much that others were held out in their place."""
    dev_from: str | None = None
    """The earliest date in dev, if the latest rows were held out."""
    is_inherited: bool = False
    """Whether the run began with `--from`. Then `overlaps` also counts rows of the old run, and suggested ones."""
