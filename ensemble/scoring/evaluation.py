"""What is found by scoring answers against labels. Scores are fractions."""

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.arrays import Array
from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.task_info import TaskInfo
from ensemble.evaluation.bootstrap import INTERVAL_DRAWS, interval, resampled_scores
from ensemble.kinds import ensemble_kind, objective_of
from ensemble.record import Frozen
from ensemble.scoring.labelled import LabelledRows

ABSTAINED_SHARES = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
"""The lines of the table of abstention. They are closest at the start, where abstaining buys the most."""


class ClassScores(Frozen):
    label: str
    right: int
    predicted: int
    rows: int
    """How often it is the true label."""
    precision: float | None
    recall: float | None
    f1: float | None


class Confusion(Frozen):
    label: str
    predicted: str
    count: int


class Abstention(Frozen):
    share: float
    abstain_below: float
    accuracy: float
    """The share of the answered rows whose whole answer is right."""


class Evaluation(Frozen):
    metric: str
    score: float
    interval: tuple[float, float]
    rows: int
    other_scores: dict[str, float]
    classes: list[ClassScores]
    confusions: list[Confusion]
    unknown_labels: dict[str, int]
    rows_left_out: int
    """Those whose label is unknown."""
    abstention: list[Abstention]
    suspects: int
    """The rows on which the ensemble and the label disagree."""
    suspects_file: str | None = None


def evaluated(task: TaskInfo, labelled: LabelledRows, answers: Answers, suspects: int) -> Evaluation:
    kind, objective, labels = ensemble_kind(task), objective_of(task), flat_labels(labelled.rows.known_labels)
    names, *counts = kind.label_counts(task, answers.predictions, labels)
    confused = kind.confusions(task, answers.predictions, labels).most_common()
    right = kind.same_answers(answers.predictions, labels, kind.probabilities(answers))
    return Evaluation(
        metric=task.metric,
        score=objective.score(answers, labels),
        interval=interval(resampled_scores([answers], labels, objective, INTERVAL_DRAWS, 0)[0]),
        rows=len(labelled.rows),
        other_scores=kind.other_scores(task, answers, labels),
        classes=[_class_scores(*each) for each in zip(names, *(own.tolist() for own in counts), strict=True)],
        confusions=[Confusion(label=true, predicted=given, count=count) for (true, given), count in confused],
        unknown_labels=labelled.unknown,
        rows_left_out=labelled.left_out,
        abstention=abstention(kind.confidence(answers), right) if kind.has_confidence else [],
        suspects=suspects,
    )


def _class_scores(label: str, right: int, given: int, actual: int) -> ClassScores:
    pairs = ((right, given), (right, actual), (2 * right, given + actual))
    precision, recall, f1 = (part / whole if whole else None for part, whole in pairs)
    return ClassScores(
        label=label, right=right, predicted=given, rows=actual, precision=precision, recall=recall, f1=f1
    )


def abstention(confidence: Array, is_right: Array) -> list[Abstention]:
    """Each bound has four decimals, and its figures are those of `--abstain-below` with just that number."""
    found: dict[int, Abstention] = {}
    for share in ABSTAINED_SHARES:
        quantile = np.sort(confidence)[int(share * len(confidence))] if share else 0.0
        bound = float(np.floor(quantile * 1e4) / 1e4)
        if (is_answered := confidence >= bound).any():
            point = Abstention(share=1 - is_answered.mean(), abstain_below=bound, accuracy=is_right[is_answered].mean())
            found.setdefault(int(is_answered.sum()), point)
    return list(found.values())
