"""What is found by scoring answers against labels. Scores are fractions."""

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.answers.novelty import Drift
from almen_runtime.arrays import Array
from almen_runtime.readout.lines import flat_labels, lines_of
from almen_runtime.rows.task_info import TaskInfo
from ensemble.evaluation.bootstrap import INTERVAL_DRAWS, resampled_scores
from ensemble.evaluation.intervals import Intervals
from ensemble.kinds import ensemble_kind
from ensemble.record import Answered, Frozen
from ensemble.scoring.comparison import Comparison
from ensemble.scoring.labelled import LabelledRows
from ensemble.scoring.seen import Overlap, Seen
from ensemble.scoring.unknown import as_scored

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


class Score(Frozen):
    score: float
    interval: tuple[float, float]
    rows: int


class Evaluation(Frozen):
    """Its figures are on the rows that the ensemble has not seen, unless `seen.inflates_score`."""

    metric: str
    score: float
    interval: tuple[float, float]
    rows: int
    groups: int
    """How many independent ones those rows make. The interval resamples these."""
    rows_left_out: int
    """Those that the ensemble has seen."""
    seen: Seen | None
    """None for an older export, which has no record of its rows."""
    whole_file: Score | None
    """With the rows that are left out, if there are any."""
    other_scores: dict[str, float]
    classes: list[ClassScores]
    confusions: list[Confusion]
    unknown_labels: dict[str, int]
    """How often each stands in the whole file. They count as mistakes."""
    abstention: list[Abstention]
    answered: Answered | None = None
    """Under the rule of `fit --min-precision`, if it has one. The other figures count every row as answered."""
    min_precision: float | None = None
    drift: Drift | None = None
    """Of the whole file. None if the ensemble has no measure of novelty."""
    suspects: int
    """The rows of the whole file on which the ensemble and the label disagree."""
    suspects_file: str | None = None
    comparison: Comparison | None = None
    """With the model of `against`."""


def evaluated(task: TaskInfo, labelled: LabelledRows, answers: Answers, overlap: Overlap, suspects: int) -> Evaluation:
    """`task` is the ensemble's, and the answers are among the labels of `labelled.task`."""
    wider, kind, every_label = labelled.task, ensemble_kind(task), labelled.rows.known_labels
    left_out, groups = len(labelled.rows) - len(overlap.scored), overlap.groups[overlap.scored]
    whole_file = _score(task, wider, answers, flat_labels(every_label), overlap.groups) if left_out else None
    lines = lines_of(every_label, overlap.scored)
    answers, labels = answers.lines(lines), flat_labels(every_label)[lines]
    names, *counts = kind.label_counts(wider, answers.predictions, labels)
    confused = kind.confusions(wider, answers.predictions, labels).most_common()
    right = kind.same_answers(answers.predictions, labels, kind.probabilities(answers))
    return Evaluation(
        metric=task.metric,
        **dict(_score(task, wider, answers, labels, groups)),
        groups=len(np.unique(groups)),
        rows_left_out=left_out,
        seen=overlap.seen,
        whole_file=whole_file,
        other_scores=kind.other_scores(wider, answers, labels),
        classes=[_class_scores(*each) for each in zip(names, *(own.tolist() for own in counts), strict=True)],
        confusions=[Confusion(label=true, predicted=given, count=count) for (true, given), count in confused],
        unknown_labels=labelled.unknown,
        abstention=abstention(kind.confidence(answers), right) if kind.has_confidence else [],
        suspects=suspects,
    )


def _score(task: TaskInfo, wider: TaskInfo, answers: Answers, labels: Array, groups: Array) -> Score:
    objective, answers, labels = as_scored(task, wider, answers, labels)
    score = objective.score(answers, labels)
    (draws,) = resampled_scores([answers], labels, objective, INTERVAL_DRAWS, 0, groups)
    return Score(score=score, interval=Intervals.of(objective, labels, groups).of_score(score, draws), rows=len(groups))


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
