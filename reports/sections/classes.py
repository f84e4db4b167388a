"""How the ensemble does on each class, and which classes it takes for one another."""

from collections.abc import Iterator

import numpy as np

from almen_runtime.wording import counted
from ensemble.display.class_scores import score_rows
from reports.blocks import COLOURS, Block, Picture, Table, new_figure
from reports.report_data import AnswersShown
from reports.short_names import short_names
from tune_almen.formatting import TextTable

_MOST_CLASSES = 20
"""In the matrix, whose counts would not fit their cells with more."""
_ALWAYS_SHOWN = 5
"""The classes in the most mistakes, which a reader looks for whatever they are taken for."""
_PAIRS = 15
"""As many lines as the table of mistakes has."""
_DARK_SHARE = 0.6
"""Above it a cell is too dark for black text."""


def class_blocks(data: AnswersShown) -> Iterator[Block]:
    task, labels, predictions = data.ensemble.task, data.labels, data.predictions
    counts = np.zeros((len(task.labels),) * 2, dtype=int)
    np.add.at(counts, (labels, predictions), 1)
    yield class_scores(task.labels, counts, data.split)
    # Two classes are one pair, which the matrix shows.
    if len(counts) > 2 and _mistakes(counts).any():
        yield confused_pairs(task.labels, counts, data.split)
    yield confusion_matrix(task.labels, counts, data.split)
    if task.positive is not None and (labels == task.positive).any():
        chances, name = data.answered.probabilities[:, task.positive], task.labels[task.positive]
        yield _precision_recall(name, chances, labels == task.positive, predictions == task.positive)


def class_scores(names: tuple[str, ...], counts: np.ndarray, split: str) -> Table:
    """`counts`, here and below, are rows by label and prediction."""
    right, given, actual = np.diag(counts), counts.sum(axis=0), counts.sum(axis=1)
    rows = score_rows("class", names, right, given, actual, {})
    note = ""
    if not (given.all() and actual.all()):
        note = "A class has no precision if never predicted, and no recall without rows."
    return Table("classes", TextTable(f"Every class on {split}, from the lowest F1", rows), note)


def _mistakes(counts: np.ndarray) -> np.ndarray:
    return counts - np.diag(np.diag(counts))


def confused_pairs(names: tuple[str, ...], counts: np.ndarray, split: str) -> Table:
    mistakes = _mistakes(counts)
    between = np.triu(mistakes + mistakes.T)
    pairs = np.argwhere(between)[np.argsort(-between[between > 0], kind="stable")]
    rows = []
    for pair in pairs[:_PAIRS]:
        label, other = pair if mistakes[pair[0], pair[1]] >= mistakes[pair[1], pair[0]] else pair[::-1]
        rows.append(
            {
                "label": names[label],
                "taken for": names[other],
                "rows": str(mistakes[label, other]),
                "the other way": str(mistakes[other, label]),
                "together": str(between[tuple(pair)]),
            }
        )
    note = ""
    if len(pairs) > _PAIRS:
        held = _share_of_mistakes(between[tuple(pairs[:_PAIRS].T)].sum(), mistakes.sum())
        note = f"These {_PAIRS} of the {len(pairs):,} confused pairs hold {held}."
    return Table("confused-pairs", TextTable(f"The pairs of classes most confused on {split}", rows), note)


def _share_of_mistakes(held: int, total: int) -> str:
    return f"{held:,} of the {counted(total, 'mistake')} ({held / total:.0%})"


def _most_involved(counts: np.ndarray) -> list[int]:
    """The classes for the matrix, in their own order.

    Those in the most mistakes come first. A mistake shows only if both its classes do, so the others join singly or in
    pairs, by the mistakes that they add for each place. Places that are left go to the commonest classes.
    """
    mistakes = _mistakes(counts)
    between, shown = mistakes + mistakes.T, np.zeros(len(counts), dtype=bool)
    involved = between.sum(axis=1)
    worst = np.argsort(-involved, kind="stable")[:_ALWAYS_SHOWN]
    shown[worst[involved[worst] > 0]] = True
    while (places := min(_MOST_CLASSES, len(counts)) - shown.sum()) > 0:
        rest = np.flatnonzero(~shown)
        added = between[np.ix_(rest, shown)].sum(axis=1)
        # On the diagonal, this is what one class adds alone.
        gains = (added[:, None] + added + between[np.ix_(rest, rest)]) / 2 if places > 1 else np.diag(added)
        if not gains.any():
            shown[rest[np.argsort(-counts[rest].sum(axis=1), kind="stable")[:places]]] = True
        else:
            shown[rest[list(np.unravel_index(gains.argmax(), gains.shape))]] = True
    return np.flatnonzero(shown).tolist()


def confusion_matrix(names: tuple[str, ...], counts: np.ndarray, split: str) -> Picture:
    shown = _most_involved(counts)
    cells = counts[np.ix_(shown, shown)]
    # Of all a label's rows, or a class whose mistakes lie outside the matrix would look perfect.
    shares = cells / np.maximum(counts[shown].sum(axis=1, keepdims=True), 1)
    side = min(9.4, 2.4 + 0.5 * len(shown))
    figure = new_figure(side, side)
    axes = figure.add_subplot()
    axes.pcolormesh(*[np.arange(len(shown))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(cells):
        colour = "black" if count else "#aab0b8"
        if shares[row, column] > _DARK_SHARE:
            colour = "white"
        axes.text(column, row, str(count), ha="center", va="center", color=colour, fontsize=8)
    ticks = short_names((names[label] for label in shown), 20 if len(shown) < _MOST_CLASSES else 28)
    axes.set_xticks(range(len(shown)), ticks, rotation=90 if max(map(len, ticks)) > 4 else 0)
    axes.set_yticks(range(len(shown)), ticks)
    axes.set(xlabel="predicted", ylabel="label", ylim=(len(shown) - 0.5, -0.5), aspect="equal")
    note = ""
    if len(shown) < len(names):
        note = f"There are no mistakes, so the {len(shown)} commonest of the {len(names):,} classes are shown."
        if total := _mistakes(counts).sum():
            note = (
                f"Of the {len(names):,} classes, the {len(shown)} most involved in mistakes are shown. "
                f"The matrix holds {_share_of_mistakes(_mistakes(cells).sum(), total)}."
            )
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
