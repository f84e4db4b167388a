"""Two models' answers to the same labelled rows. Each is scored among its own labels, which may differ."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.answers.forms import Columns
from almen_runtime.arrays import Array
from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import label_key
from ensemble.evaluation.bootstrap import INTERVAL_DRAWS, paired_scores
from ensemble.evaluation.intervals import Intervals
from ensemble.kinds import ensemble_kind
from ensemble.record import Frozen
from ensemble.scoring.labelled import LabelledRows
from ensemble.scoring.suspects import shown_answers, with_inputs
from ensemble.scoring.unknown import as_scored
from tune_almen.kinds import metric_of


class Cost(Frozen):
    models: int
    flops_per_row: float | None
    bytes: int


class Contender(Frozen):
    score: float
    cost: Cost
    may_have_seen: bool
    """Whether it has seen some of the compared rows, or cannot tell, so that its score may be too good."""


class ClassChange(Frozen):
    label: str
    rows: int
    """How often it is the true label."""
    old_f1: float
    new_f1: float


class Comparison(Frozen):
    """On the rows that neither model has seen, and by the new one's metric."""

    new: Contender
    old: Contender
    difference: float
    """The new score less the old."""
    interval: tuple[float, float]
    verdict: Literal["better", "worse", "unclear"]
    rows: int
    groups: int
    rows_left_out: int
    classes: list[ClassChange]
    """From the largest loss to the largest gain."""
    fixed: int
    broken: int
    min_gain: float | None = None
    passes: bool | None = None
    """With a `min_gain`: whether the whole interval reaches it, and the new model surely has seen none of the rows."""
    changes_file: str | None = None


@dataclass(frozen=True, eq=False)
class Side:
    """One model's part. Its answers are among the labels of `labelled.task`."""

    task: TaskInfo
    labelled: LabelledRows
    answers: Answers
    cost: Cost
    may_have_seen: bool

    @property
    def labels(self) -> Array:
        return flat_labels(self.labelled.rows.known_labels)


def compared(new: Side, old: Side, groups: Array, rows_left_out: int, min_gain: float | None) -> Comparison:
    scored = [as_scored(side.task, side.labelled.task, side.answers, side.labels) for side in (new, old)]
    new_score, old_score = (objective.score(answers, labels) for objective, answers, labels in scored)
    new_draws, old_draws = paired_scores(scored, INTERVAL_DRAWS, 0, groups)
    objective, _, labels = scored[0]
    interval = Intervals.of(objective, labels, groups).of_difference(new_score - old_score, new_draws - old_draws)
    least, most = sorted(metric_of(new.task).sign * end for end in interval)
    gains = _gains(new, old)
    return Comparison(
        new=Contender(score=new_score, cost=new.cost, may_have_seen=new.may_have_seen),
        old=Contender(score=old_score, cost=old.cost, may_have_seen=old.may_have_seen),
        difference=new_score - old_score,
        interval=interval,
        verdict="better" if least > 0 else "worse" if most < 0 else "unclear",
        rows=len(groups),
        groups=len(np.unique(groups)),
        rows_left_out=rows_left_out,
        classes=_class_changes(new, old),
        fixed=(gains > 0).sum(),
        broken=(gains < 0).sum(),
        min_gain=min_gain,
        passes=None if min_gain is None else least >= min_gain and not new.may_have_seen,
    )


def _gains(new: Side, old: Side) -> Array:
    """By how much each row's error fell. Nearly every number moves, so under the two models' mean error it is 0."""
    new_errors, old_errors = (ensemble_kind(side.task).row_errors(side.answers, side.labels) for side in (new, old))
    gains = old_errors - new_errors
    return np.where(np.abs(gains) > (old_errors + new_errors).mean() / 2, gains, 0)


def _class_changes(new: Side, old: Side) -> list[ClassChange]:
    """Of the labels that the rows have. Both sides know those, though one may never give them."""
    by_side: list[dict[str, tuple[str, int, float]]] = []
    for side in (new, old):
        names, *counts = ensemble_kind(side.task).label_counts(
            side.labelled.task, side.answers.predictions, side.labels
        )
        by_label = zip(names, *(own.tolist() for own in counts), strict=True)
        by_side.append(
            {label_key(name): (name, rows, 2 * right / (given + rows)) for name, right, given, rows in by_label if rows}
        )
    changes = [
        ClassChange(label=name, rows=rows, old_f1=by_side[1][key][-1], new_f1=f1)
        for key, (name, rows, f1) in by_side[0].items()
        if key in by_side[1]
    ]
    return sorted(changes, key=lambda each: each.new_f1 - each.old_f1)


def change_columns(new: Side, old: Side) -> Columns:
    """The rows that were broken, and then those that were fixed."""
    gains, (predicted, given) = _gains(new, old), shown_answers(new.labelled, new.answers)
    whole: Columns = {
        "id": new.labelled.rows.ids,
        "prediction": predicted,
        "old_prediction": shown_answers(old.labelled, old.answers)[0],
        "given_label": given,
        "change": np.where(gains > 0, "fixed", "broken").tolist(),
    }
    rows = np.argsort(gains, kind="stable")
    return with_inputs(whole, new.labelled.table, rows[gains[rows] != 0])
