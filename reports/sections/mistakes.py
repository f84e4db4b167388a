"""Where the ensemble goes wrong: confusion, precision against recall, calibration, and its surest mistakes."""

from collections.abc import Iterator

import numpy as np

from reports.blocks import COLOURS, Block, Picture, Table, new_figure
from reports.report_data import AnswersShown
from reports.short_names import short_names
from tune_almen.data.task import Split, TaskInfo
from tune_almen.formatting import TextTable, counted

_MOST_CLASSES = 20
_MISTAKES = 15
_LONGEST_TEXT = 400


def class_blocks(data: AnswersShown) -> Iterator[Block]:
    task, labels, predictions = data.ensemble.task, data.labels, data.predictions
    yield _confusion(task.labels, labels, predictions, data.split)
    if task.positive is not None and (labels == task.positive).any():
        chances, name = data.answered.probabilities[:, task.positive], task.labels[task.positive]
        yield _precision_recall(name, chances, labels == task.positive, predictions == task.positive)


def mistake_blocks(data: AnswersShown) -> Iterator[Block]:
    (ensemble, answered, split, texts), labels, predictions = data, data.labels, data.predictions
    task = ensemble.task
    confidence = answered.probabilities[np.arange(len(labels)), predictions]
    yield _calibration(confidence, predictions == labels)
    wrong = np.flatnonzero(predictions != labels)
    if len(wrong):
        places = {name: row for row, name in enumerate(texts.ids)} if texts else {}
        rows = [
            {
                "id": answered.ids[row],
                "text": _text(task, texts, places[answered.ids[row]]) if texts else "-",
                "label": task.labels[labels[row]],
                "predicted": task.labels[predictions[row]],
                "probability": f"{confidence[row]:.3f}",
            }
            for row in wrong[np.argsort(-confidence[wrong], kind="stable")][:_MISTAKES]
        ]
        yield Table("mistakes", TextTable(f"The most confident of {counted(len(wrong), 'mistake')} on {split}", rows))


def _text(task: TaskInfo, texts: Split, row: int) -> str:
    options = zip(task.labels, texts.choices[row] if texts.choices else (), strict=False)
    parts = [*texts.texts[row], *(f"{name}: {option}" for name, option in options)]
    return "\n".join(part if len(part) <= _LONGEST_TEXT else f"{part[:_LONGEST_TEXT]}…" for part in parts)


def _confusion(names: tuple[str, ...], labels: np.ndarray, predictions: np.ndarray, split: str) -> Picture:
    shown = np.sort(np.argsort(-np.bincount(labels, minlength=len(names)), kind="stable")[:_MOST_CLASSES])
    counts = np.array([np.bincount(predictions[labels == label], minlength=len(names))[shown] for label in shown])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(9.4, 2.4 + 0.5 * len(shown))
    figure = new_figure(side, side)
    axes = figure.add_subplot()
    axes.pcolormesh(*[np.arange(len(shown))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour, fontsize=8)
    ticks = short_names((names[label] for label in shown), 20)
    axes.set_xticks(range(len(shown)), ticks, rotation=90 if max(map(len, ticks)) > 4 else 0)
    axes.set_yticks(range(len(shown)), ticks)
    axes.set(xlabel="predicted", ylabel="label", ylim=(len(shown) - 0.5, -0.5), aspect="equal")
    note = f"Only the {len(shown)} commonest of the {len(names)} classes are shown." if len(shown) < len(names) else ""
    return Picture("confusion", f"Confusion matrix on {split}", figure, note)


def precision_recall_curve(chances: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each distinct threshold, from the highest down."""
    order = np.argsort(-chances, kind="stable")
    last_of_a_value = np.append(np.flatnonzero(np.diff(chances[order])), len(order) - 1)
    hits = np.cumsum(positive[order])[last_of_a_value]
    return hits / (last_of_a_value + 1), hits / positive.sum()


def _precision_recall(name: str, chances: np.ndarray, positive: np.ndarray, predicted: np.ndarray) -> Picture:
    precision, recall = precision_recall_curve(chances, positive)
    figure = new_figure(4.4, 3.6)
    axes = figure.add_subplot(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="recall", ylabel="precision")
    axes.step([0, *recall], [precision[0], *precision], where="pre", color=COLOURS[0])
    hits = (positive & predicted).sum()
    axes.plot(hits / positive.sum(), hits / max(predicted.sum(), 1), "o", color=COLOURS[1])
    note = "The line shows every threshold. The point is the one in use, which was chosen without the test rows."
    return Picture("precision-recall", f"Precision and recall of the class {name}", figure, note)


def _calibration(confidence: np.ndarray, right: np.ndarray) -> Picture:
    bins = np.array_split(np.argsort(confidence, kind="stable"), min(10, max(1, len(confidence) // 20)))
    stated, found = (np.array([values[rows].mean() for rows in bins]) for values in (confidence, right))
    low = max(0.0, min(stated.min(), found.min()) - 0.05)
    figure = new_figure(4.4, 3.6)
    axes = figure.add_subplot(xlabel="stated probability of the answer", ylabel="share of answers that are right")
    axes.plot([low, 1], [low, 1], "--", color="#c9ccd1")
    axes.plot(stated, found, "o-", color=COLOURS[0])
    gap = 100 * np.abs(stated - found).mean()
    note = (
        f"The rows are sorted by the probability of their answer into {counted(len(bins), 'equal bin')}. On the dashed "
        f"line, probabilities mean what they say. The bins lie {gap:.1f} points from it on average."
    )
    return Picture("calibration", "Calibration", figure, note)
