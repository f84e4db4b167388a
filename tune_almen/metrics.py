"""Metrics over logits. They take a stack of candidates at once, so that an optimiser can score a whole population.

Logits have the shape (..., rows, classes). An option that a row lacks has the logit minus infinity.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from almen_runtime.arrays import Array, log_softmax
from almen_runtime.errors import InputError


def class_counts(predictions: Array, labels: Array, classes: int) -> tuple[Array, Array, Array]:
    """For each class: the rows rightly given it, all rows given it, and the rows that have it."""
    stacked = predictions.reshape(-1, len(labels))
    cells = stacked + classes * np.arange(len(stacked))[:, None]
    size, shape = classes * len(stacked), (*predictions.shape[:-1], classes)
    right = np.bincount(cells[stacked == labels], minlength=size).reshape(shape)
    given = np.bincount(cells.ravel(), minlength=size).reshape(shape)
    return right, given, np.bincount(labels, minlength=classes)


def _share(part: Array, whole: Array) -> Array:
    return part / np.where(whole == 0, 1, whole)


def _accuracy(right: Array, given: Array, actual: Array, positive: int) -> Array:
    return right.sum(axis=-1) / actual.sum(axis=-1)


def _f1(right: Array, given: Array, actual: Array, positive: int) -> Array:
    return _share(2 * right, given + actual)[..., positive]


def _macro_f1(right: Array, given: Array, actual: Array, positive: int) -> Array:
    return _share(2 * right, given + actual).sum(axis=-1) / (given + actual > 0).sum(axis=-1)


def _mcc(right: Array, given: Array, actual: Array, positive: int) -> Array:
    given, actual = given.astype(float), actual.astype(float)
    rows = actual.sum(axis=-1)
    covariance = right.sum(axis=-1) * rows - (given * actual).sum(axis=-1)
    variances = (rows**2 - (given**2).sum(axis=-1)) * (rows**2 - (actual**2).sum(axis=-1))
    return _share(covariance, np.sqrt(np.maximum(variances, 0)))  # Smoothed counts may round to below 0.


def _roc_auc(logits: Array, labels: Array) -> Array:
    """The area for two classes; for more, the mean of each present class against the rest."""
    from scipy.stats import rankdata  # Slow to import, and only this metric needs it.

    present = np.unique(labels)
    if len(present) < 2:
        return np.full(logits.shape[:-2], 0.5)
    if logits.shape[-1] == 2:
        columns = {1: logits[..., 1] - logits[..., 0]}
    else:
        log_probabilities = log_softmax(logits)
        columns = {label: log_probabilities[..., label] for label in present}
    areas = []
    for label, column in columns.items():
        hits = labels == label
        count = hits.sum()
        rank_sum = rankdata(column, axis=-1)[..., hits].sum(axis=-1)
        areas.append((rank_sum - count * (count + 1) / 2) / (count * (len(labels) - count)))
    return np.mean(areas, axis=0)


def log_loss(logits: Array, labels: Array) -> Array:
    """The mean negative log-probability of the right answers. One row costs at most -log(1e-15)."""
    chosen = log_softmax(np.asarray(logits, dtype=float))[..., np.arange(len(labels)), labels]
    return -np.maximum(chosen, np.log(1e-15)).mean(axis=-1)


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    from_counts: Callable[[Array, Array, Array, int], Array] | None = None
    """For a metric of the predicted classes alone: its value, from `class_counts` and the positive class."""
    from_logits: Callable[[Array, Array], Array] | None = None
    higher_is_better: bool = True

    def scores(self, logits: Array, labels: Array, positive: int | None = None) -> Array:
        """One score for each candidate in a stack."""
        if self.from_counts is not None:
            counts = class_counts(logits.argmax(axis=-1), labels, logits.shape[-1])
            return self.from_counts(*counts, 1 if positive is None else positive)
        assert self.from_logits is not None
        return self.from_logits(logits, labels)

    def score(self, logits: Array, labels: Array, positive: int | None = None) -> float:
        return float(self.scores(logits, labels, positive))

    @property
    def sign(self) -> int:
        """A score times this is larger when it is better."""
        return 1 if self.higher_is_better else -1

    def points(self, score: float) -> float:
        """A score as people read it: in points (87.5), or a loss as it is (0.3125)."""
        return 100 * score if self.higher_is_better else score

    def show(self, score: float | None) -> str:
        if score is None:
            return "-"
        if not self.higher_is_better and 0 < abs(score) < 1e-3:
            return f"{score:.2e}"
        return f"{self.points(score):.{1 if self.higher_is_better else 4}f}"

    def show_difference(self, difference: float) -> str:
        return ("+" if difference >= 0 else "") + self.show(difference)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "accuracy", from_counts=_accuracy),
        Metric("f1", "F1", from_counts=_f1),
        Metric("macro-f1", "macro F1", from_counts=_macro_f1),
        Metric("mcc", "MCC", from_counts=_mcc),
        Metric("roc-auc", "ROC AUC", from_logits=_roc_auc),
        Metric("log-loss", "log loss", from_logits=log_loss, higher_is_better=False),
    )
}


def metric_named(name: str, among: Mapping[str, Metric] = METRICS) -> Metric:
    """Find a metric. Case does not matter, and `macro_f1` is `macro-f1`."""
    key = name.strip().lower().replace("_", "-").replace(" ", "-")
    if key not in among:
        raise InputError(f"There is no metric {name!r}. Use one of: {', '.join(among)}.")
    return among[key]


def precision_recall_f1(predictions: Array, labels: Array, classes: int, positive: int) -> tuple[float, float, float]:
    right, given, actual = class_counts(predictions, labels, classes)
    precision, recall = _share(right, given)[positive], _share(right, actual)[positive]
    return float(precision), float(recall), float(_f1(right, given, actual, positive))


def at_chance(logits: Array, labels: Array) -> bool:
    """Whether logits rank the rows no better than guessing: the ROC AUC is within two standard errors of a half.

    The ranking shows learning before the predictions do, also on skewed classes. On few rows the error is large, so
    an area of 0.6 always counts as learning.
    """
    counts = np.bincount(labels)
    counts = counts[(counts > 0) & (counts < len(labels))].astype(float)
    if not len(counts):
        return False
    variances = (len(labels) + 1) / (12 * counts * (len(labels) - counts))
    error = np.sqrt(variances[0]) if len(counts) == 2 else np.sqrt(variances.sum()) / len(counts)
    # Which options a row lacks tells something of its answer, but that is not the model's doing.
    if not np.isfinite(logits).all():
        chances = 1 / np.isfinite(logits).sum(axis=-1)
        excess = (logits.argmax(axis=-1) == labels).mean() - chances.mean()
        return bool(excess < min(2 * np.sqrt((chances * (1 - chances)).sum()) / len(labels), 0.1))
    return bool(_roc_auc(logits, labels) - 0.5 < min(2 * error, 0.1))
