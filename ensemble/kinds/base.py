"""What a kind of task defines for ensembles."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from almen_runtime.answers.calibrations import Answers, Calibration
from almen_runtime.answers.forms import AnswerForm
from almen_runtime.answers.merges import Merge, count_votes, largest_probability, sum_logits, sum_probabilities
from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.readout.kinds import readout_of
from almen_runtime.rows.task_info import TaskInfo
from ensemble.kinds.collapse import collapse
from ensemble.kinds.label_errors import class_error_scores
from ensemble.methods.calibration import Objective
from ensemble.methods.combiners import COMBINERS
from tune_almen.kinds import kind_of, metric_of
from tune_almen.metrics import METRICS, class_counts
from tune_almen.store.members import Logits

LabelCounts = tuple[tuple[str, ...], Array, Array, Array]
"""The names, and for each how often it is rightly given, given at all, and true."""
_MERGES: dict[Merge, str] = {
    sum_logits: "weights @ each",
    sum_probabilities: "(weights @ each.softmax(-1)).log()",
    largest_probability: "each.log_softmax(-1).amax(0)",
    count_votes: "(each.argmax(-1).bincount(minlength=each.shape[1]) + each.softmax(-1).mean(0) / 2).log()",
}
_GUESS = 1 / 3
"""An answer with a lower probability is one of several that are nearly as likely."""


class EnsembleKind(AnswerForm):
    """The defaults suit logits that a softmax turns into the probability of each label."""

    job: str
    """What such an ensemble does, for its model card."""
    counted_unit = "rows"
    """What `label_counts` and `confusions` count."""
    claim_noun = "answer"
    """What precision counts."""
    methods: Sequence[str] = tuple(COMBINERS)
    example_merges: Mapping[Merge, str] = _MERGES
    """For the model card: code that merges the logits of `each` member by their `weights`."""

    def for_task(self, task: TaskInfo) -> "EnsembleKind":
        """For a kind whose logits mean something else from task to task."""
        return self

    def without_a_run(self, task: TaskInfo, dev_logits: Array, labels: Array) -> TaskInfo:
        """The task with what a search would have chosen for it, from the logits of other tools' members."""
        return task

    def why_useless(self, logits: Array, labels: Array, objective: Objective) -> str | None:
        return collapse(logits, labels, objective)

    def objective(self, task: TaskInfo) -> Objective:
        return Objective(metric_of(task), task.positive, kind_of(task).strata)

    def aligned(self, logits: Logits, name: str, own: TaskInfo, task: TaskInfo) -> Logits:
        """The logits of a member whose task is `own`, in the label order of `task`."""
        if own.kind != task.kind and "choice" not in (own.kind, task.kind):
            raise InputError(f"{name} is of the kind {own.kind}, and the others of {task.kind}. Combine only one task.")
        if own.labels == task.labels:
            return logits
        if sorted(own.labels) != sorted(task.labels):
            raise InputError(
                f"{name} has the labels {', '.join(own.labels)}, and the others have {', '.join(task.labels)}. "
                "Combine only members of one task."
            )
        columns = [own.labels.index(label) for label in task.labels]
        labels = None if logits.labels is None else self.reordered_labels(logits.labels, columns)
        return Logits(logits.ids, labels, logits.values[:, columns])

    def reordered_labels(self, labels: Array, columns: list[int]) -> Array:
        return np.argsort(columns)[labels]

    def detail_count(self, task: TaskInfo) -> int:
        """How many `details` its calibration has."""
        return 0

    def other_scores(self, task: TaskInfo, answers: Answers, labels: Array) -> dict[str, float]:
        """The answers' scores by the kind's other metrics, and any further figures that `remarks` needs."""
        objective, metrics = self.objective(task), kind_of(task).metrics
        own = {} if metrics is METRICS else metrics
        return {name: replace(objective, metric=metric).score(answers, labels) for name, metric in own.items()}

    def remarks(self, task: TaskInfo, calibration: Calibration, scores: dict[str, float], where: str) -> list[str]:
        """Sentences for the details of a fit. `where` says which rows the `other_scores` are of."""
        metrics = kind_of(task).metrics
        shown = [f"{metrics[name].title} {metrics[name].show(scores[name])}" for name in scores if name in metrics]
        return [f"All its scores {where}: {', '.join(shown)}."] if shown else []

    def describe_calibration(self, calibration: Calibration) -> str:
        bias = f", and {calibration.bias:.4g} is added to the positive class's," if calibration.bias else ""
        return (
            f"The combined logits are divided by {calibration.temperature:.4g}{bias} to give calibrated probabilities."
        )

    def example_of_one_member(self, folder: str) -> str | None:
        """For the model card: code of its own, if a row's logits are not simply those of its sequences."""
        return None

    # Scoring new rows. `predictions` and `labels` have a line as the logits do, and what is returned has one a row.

    def answers_from(self, predictions: Array, probabilities: Array) -> Answers:
        """The way back from `probabilities`, which is what a fit stores."""
        with np.errstate(divide="ignore"):
            return Answers(predictions, np.log(probabilities))

    def same_answers(self, one: Array, other: Array, probabilities: Array) -> Array:
        return (one == other).reshape(len(one), -1).all(axis=1)

    def agree(self, one: Answers, other: Answers, labels: Array) -> Array:
        """Whether two ways to run the same models give a row the same answer."""
        return self.same_answers(one.predictions, other.predictions, self.probabilities(one))

    def shifts(self, one: Answers, other: Answers) -> Array:
        """How far apart two such ways are on a row: the largest difference in a probability."""
        return np.abs(self.probabilities(one) - self.probabilities(other)).max(axis=1)

    def overturns(self, one: Answers, other: Answers) -> Array:
        """Whether they give a row different answers, of which one at least is more than a guess."""
        if not self.has_confidence:
            return np.zeros(len(one.predictions), bool)
        is_meant = np.maximum(self.confidence(one), self.confidence(other)) >= _GUESS
        return is_meant & ~self.same_answers(one.predictions, other.predictions, self.probabilities(one))

    def right_claims(self, predictions: Array, labels: Array, task: TaskInfo) -> Array:
        """For each of the `claims`, and not each row."""
        return predictions == labels

    def contradicts(self, predictions: Array, probabilities: Array, labels: Array) -> Array:
        return ~self.same_answers(predictions, labels, probabilities)

    def label_error_scores(self, predictions: Array, probabilities: Array, labels: Array) -> Array:
        """Higher where a label is likelier to be wrong."""
        return class_error_scores(probabilities, labels)

    def label_counts(self, task: TaskInfo, predictions: Array, labels: Array) -> LabelCounts:
        return task.labels, *class_counts(predictions, labels, len(task.labels))

    def confusions(self, task: TaskInfo, predictions: Array, labels: Array) -> Counter[tuple[str, str]]:
        """By the true label, and the one that was given in its place."""
        pairs = sorted(zip(labels.tolist(), predictions.tolist(), strict=True))
        return Counter((task.labels[true], task.labels[given]) for true, given in pairs if true != given)

    def row_errors(self, answers: Answers, labels: Array) -> Array:
        """How wrong each row's answer is, by a measure that means the same for any model."""
        return 1.0 - self.same_answers(answers.predictions, labels, self.probabilities(answers))

    # Choosing rows to label

    def doubts(self, answers: Answers, logits: Array) -> Array:
        """For each row, from 0 up: 1 less the lead of its likeliest label over the next. `logits` has each member's.

        A row that is like no label at all has a low confidence too, but teaches less than one between two labels.
        """
        second, first = np.partition(self.probabilities(answers), -2, axis=1)[:, -2:].T
        return 1 - (first - second)

    # Teaching a student

    def soft_labels(self, answers: Answers) -> Array:
        return self.probabilities(answers).astype(np.float32)

    def as_soft_labels(self, task: TaskInfo, labels: Array) -> Array:
        return np.eye(len(task.labels), dtype=np.float32)[labels]

    # The model card

    def example_row(self, task: TaskInfo) -> list[dict[str, str]]:
        """For the model card: the sequences of one row, each with the parts that a template names."""
        return [dict(zip(readout_of(task).placeholders(task), ("a text", "a second text"), strict=False))]

    def example_answer(self, task: TaskInfo, calibration: Calibration) -> str:
        """For the model card: code that turns a row's combined `logits` into what `predict` gives."""
        labels, scaled = f"labels = {list(task.labels)!r}", f"logits / {calibration.temperature!r}"
        if calibration.shifted_class is None:
            return f"probabilities = ({scaled}).softmax(-1)\n{labels}\nprediction = labels[torch.argmax(logits)]"
        return (
            f"positive = torch.eye({len(task.labels)})[{calibration.shifted_class}]\n"
            f"probabilities = ({scaled} + {calibration.bias!r} * positive).softmax(-1)\n"
            f"{labels}\nprediction = labels[torch.argmax(logits - {calibration.cutoff!r} * positive)]"
        )
