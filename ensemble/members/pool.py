"""Members from any source, lined up row by row."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from ensemble.members.scored_rows import ScoredRows, Ties
from ensemble.record import LeftOut, Origin
from tune_almen.store.members import Logits

_IDS_SHOWN = 3
"""In a message: enough to find the fault by."""


@dataclass(frozen=True, eq=False)
class MemberOutputs:
    """A member as it was read: its columns in the pool's label order, and its rows in its own."""

    origin: Origin
    splits: dict[str, Logits]
    fingerprints: dict[str, str] = field(default_factory=dict)
    is_labels_only: bool = False


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that every member must answer."""

    ids: list[str]
    labels: Array | None
    source: str
    """Where they came from, for messages."""
    texts: Split | None = None
    """Known only with a run."""


@dataclass(frozen=True, eq=False)
class Pool:
    task: TaskInfo
    origins: list[Origin]
    dev: Logits
    """Its values, like those of `test`, are members by rows by labels."""
    test: Logits | None
    left_out: list[LeftOut] = field(default_factory=list)
    ties: dict[str, Ties] = field(default_factory=dict)
    """By split."""

    @property
    def splits(self) -> dict[str, Logits]:
        return {"dev": self.dev} if self.test is None else {"dev": self.dev, "test": self.test}

    @cached_property
    def scored_dev(self) -> ScoredRows:
        """All that a choice may look at."""
        return ScoredRows.of(self.task, self.dev, self.ties.get("dev"))

    @cached_property
    def scored_test(self) -> ScoredRows | None:
        """None also if nearly all the test rows overlap."""
        ties = self.ties.get("test")
        if self.test is None or (ties is not None and ties.leave_too_few):
            return None
        return ScoredRows.of(self.task, self.test, ties)

    def without(self, reasons: dict[int, str]) -> "Pool":
        kept = [index for index in range(len(self.origins)) if index not in reasons]
        splits = {name: Logits(each.ids, each.labels, each.values[kept]) for name, each in self.splits.items()}
        gone = [LeftOut(name=self.origins[index].name, reason=reason) for index, reason in reasons.items()]
        origins = [self.origins[index] for index in kept]
        return replace(self, origins=origins, dev=splits["dev"], test=splits.get("test"), left_out=self.left_out + gone)


def line_up(members: list[MemberOutputs], split: str, rows: Rows, notify: Notify) -> Logits:
    """Stack the members' logits in the order of `rows`, or refuse a member that answered other rows."""
    _check_fingerprints(members, split)
    stack = []
    for outputs in members:
        name, logits = outputs.origin.name, outputs.splits[split]
        order = row_order(logits.ids, rows, f"The {split} rows of {name}")
        if logits.labels is not None and rows.labels is not None:
            differing = [rows.ids[row] for row in np.unique(np.nonzero(logits.labels[order] != rows.labels)[0])]
            fault = f"{name} has other {split} labels than {rows.source}, at {some_ids(differing)}."
            if differing and split == "dev":
                raise InputError(f"{fault} Combine only members that were scored on the same data and split.")
            if differing:  # Test labels must not decide what is fitted, or whether it is.
                notify(f"Warning: {fault} The labels of {rows.source} are used.")
        stack.append(logits.values[order])
    stacked = np.array(stack, dtype=float)
    # A probability of zero, or a bare label, cannot show that a row lacks an option. A run's members can.
    reliable = [index for index, outputs in enumerate(members) if split in outputs.fingerprints]
    reliable = reliable or [index for index, outputs in enumerate(members) if not outputs.is_labels_only]
    if reliable:
        absent = ~np.isfinite(stacked)[reliable].any(axis=0) & (stacked == -np.inf)[reliable].any(axis=0)
        leaves_a_choice = (~absent).sum(axis=1, keepdims=True) >= 2
        stacked[:, absent & leaves_a_choice] = -np.inf
    return Logits(rows.ids, rows.labels, stacked)


def row_order(ids: list[str], rows: Rows, subject: str) -> Array:
    if ids == rows.ids:
        return np.arange(len(ids))
    place = {row_id: row for row, row_id in enumerate(ids)}
    expected = set(rows.ids)
    faults = {
        "lack": [row_id for row_id in rows.ids if row_id not in place],
        "add": [row_id for row_id in place if row_id not in expected],
        "repeat": list(dict.fromkeys(row_id for row, row_id in enumerate(ids) if place[row_id] != row)),
    }
    if found := [f"{verb} {some_ids(at_fault)}" for verb, at_fault in faults.items() if at_fault]:
        raise InputError(
            f"{subject} are not those of {rows.source}: they {', and '.join(found)}. "
            "Give each id once, from the same data and split."
        )
    return np.array([place[row_id] for row_id in rows.ids])


def _check_fingerprints(members: list[MemberOutputs], split: str) -> None:
    """Ids alone cannot tell splits apart: ComVE's splits share theirs, and many files just number their rows."""
    first, *others = [outputs for outputs in members if split in outputs.fingerprints] or members[:1]
    for other in others:
        if other.fingerprints[split] != first.fingerprints[split]:
            theirs = Rows(first.splits[split].ids, None, first.origin.name)
            row_order(other.splits[split].ids, theirs, f"The {split} rows of {other.origin.name}")
            raise InputError(
                f"{other.origin.name} was scored on other {split} texts than {first.origin.name}, though they share "
                f"{some_ids(theirs.ids)}. Combine only members that were scored on the same data and split."
            )


def some_ids(ids: list[str]) -> str:
    shown = ", ".join(repr(row_id[:40]) for row_id in ids[:_IDS_SHOWN])
    if len(ids) == 1:
        return f"id {shown}"
    if len(ids) > _IDS_SHOWN:
        shown += ", ..."
    return f"{len(ids):,} ids ({shown})"
