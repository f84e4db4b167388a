"""How many rows an ensemble answers under its rule, and how well. And whether the rows have drifted."""

from typing import Any

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.arrays import Array
from almen_runtime.command import Notify
from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.task_info import TaskInfo
from ensemble.evaluation.binomial import precision_interval
from ensemble.kinds import ensemble_kind
from ensemble.record import Answered, ClassPrecision, Ensemble
from ensemble.scoring.labelled import LabelledRows
from ensemble.scoring.seen import Overlap
from ensemble.scoring.unknown import widened


def answered(
    task: TaskInfo, answers: Answers, is_answered: Array, labels: Array | None, groups: Array, is_scored: Array
) -> Answered:
    """`labels` has a value for each line, and the other arrays one for each row."""
    kind = ensemble_kind(task)
    claims, names = kind.claims(answers), kind.class_names(task)
    counts = (is_answered & is_scored)[claims.rows]
    found = Answered(rows=is_scored.sum(), share=is_answered[is_scored].mean(), claims=counts.sum())
    if labels is None or not counts.any():
        return found
    is_right, classes = kind.right_claims(answers.predictions, labels, task)[counts], claims.classes[counts]
    tallies = zip(names, np.bincount(classes).tolist(), np.bincount(classes, is_right).tolist(), strict=False)
    judged = {
        "precision": float(is_right.mean()),
        "interval": precision_interval(is_right, groups[claims.rows[counts]]),
        "classes": {name: ClassPrecision(claims=all_, precision=right / all_) for name, all_, right in tallies if all_},
    }
    return found.model_copy(update=judged)


def rule_and_drift(
    ensemble: Ensemble, labelled: LabelledRows, answers: Answers, overlap: Overlap, notify: Notify
) -> dict[str, Any]:
    """Those fields of an `Evaluation`, from the ensemble's own answers with their novelty."""
    task, kind, found = ensemble.task, ensemble_kind(ensemble.task), dict[str, Any]()
    if scale := ensemble.novelty:
        found["drift"] = scale.drift(kind.novelty(answers))
        for warning in found["drift"].warnings():
            notify(warning)
    if promise := ensemble.abstention:
        is_answered, labels = ~promise.rule.abstains(kind, task, answers), flat_labels(labelled.rows.known_labels)
        is_scored, wider = np.isin(np.arange(len(is_answered)), overlap.scored), widened(answers, task, labelled.task)
        found["answered"] = answered(labelled.task, wider, is_answered, labels, overlap.groups, is_scored)
        found["min_precision"] = promise.min_precision
    return found
