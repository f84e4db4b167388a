"""Running an older model on the rows of an evaluation, so that the two can be compared."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.answers.forms import Columns
from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.readout.lines import lines_of
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import label_key, quoted
from ensemble.display.abstention import lost_rule_warning
from ensemble.display.costs import cost_of
from ensemble.prediction.predictor import Predictor
from ensemble.scoring.comparison import Comparison, Cost, Side, change_columns, compared
from ensemble.scoring.labelled import LabelledRows
from ensemble.scoring.seen import Overlap, Seen, overlap_of
from ensemble.scoring.unknown import widened
from tune_almen.kinds import kind_of, metric_of
from tune_almen.leaks.repeats import merged

_OF_THE_LABELS = ("metric", "label_column", "label_separator", "dropped_labels", "kept_labels", "tag_names", "offsets")
"""The old model takes these from the new one, so that both are scored on the same labels, and alike."""


class Against:
    """Every check is made at the start, before any model runs. `read` reads the evaluation's rows for a task.

    With `has_excluded`, the user has named the train rows, whose word stands for a record that a model lacks.
    """

    def __init__(
        self,
        new: Predictor,
        old: Predictor,
        labelled: LabelledRows,
        overlap: Overlap,
        read: Callable[[TaskInfo], LabelledRows],
        notify: Notify,
        has_excluded: bool,
    ) -> None:
        self._new, self._old, self._labelled, self._old_task = new, old, labelled, _scored_as(new.task, old.task)
        try:
            of_old = _same_rows(read(self._old_task), labelled)
        except InputError as error:
            raise InputError(f"The model of --against cannot read these rows. {error}") from None
        overlaps = overlap, overlap_of(old.ensemble, of_old)
        self._rows = np.intersect1d(_unseen(overlaps[0]), _unseen(overlaps[1]))
        if len(self._rows) < 2:
            raise InputError(
                f"The two models have seen all of {labelled.table.name} between them, or all but one row, so no "
                "comparison on it is fair. Give rows that neither has learnt from."
            )
        self._groups = merged(overlaps[0].groups, overlaps[1].groups)[self._rows]
        self._of_new, self._of_old = labelled.take(self._rows), of_old.take(self._rows)
        self._may_have_seen = []
        for which, model, rows, own in (("new", new, self._of_new, overlap), ("old", old, self._of_old, overlaps[1])):
            # An export's estimate is made again, without the rows that the other model's run has ruled out.
            seen = overlap_of(model.ensemble, rows).seen if own.seen and own.seen.rows is None else own.seen
            self._may_have_seen.append(cause := _why_flattered(seen, has_excluded))
            if cause:
                notify(f"Warning: the {which} model {cause}, which would flatter it in the comparison.")
        if (promise := old.ensemble.abstention) and not new.ensemble.abstention:
            notify(lost_rule_warning("the old model", "the new one", "RUN", promise.min_precision))

    def comparison(self, answers: Answers, min_gain: float | None) -> tuple[Comparison, Columns]:
        """From the new model's answers to all the rows. With it come the rows that were fixed and broken."""
        of_new = answers.lines(lines_of(self._labelled.rows.known_labels, self._rows))
        of_old = widened(self._old.answers_in_blocks(self._of_old.rows), self._old_task, self._of_old.task)
        new = Side(self._new.task, self._of_new, of_new, _cost(self._new), bool(self._may_have_seen[0]))
        old = Side(self._old_task, self._of_old, of_old, _cost(self._old), bool(self._may_have_seen[1]))
        left_out = len(self._labelled.rows) - len(self._rows)
        return compared(new, old, self._groups, left_out, min_gain), change_columns(new, old)


def check_min_gain(min_gain: float | None, task: TaskInfo) -> None:
    if min_gain is not None and not abs(min_gain) < (1 if metric_of(task).higher_is_better else np.inf):
        raise InputError(f"--min-gain is {min_gain:g}. Give it as a fraction: -0.01 allows a loss of one point.")


def _scored_as(new: TaskInfo, old: TaskInfo) -> TaskInfo:
    if new.kind != old.kind:
        raise InputError(
            f"The new model's task is {kind_of(new).title}, and that of --against is {kind_of(old).title}. Compare two "
            "models of one task."
        )
    task = replace(old, **{name: getattr(new, name) for name in _OF_THE_LABELS})
    if kind_of(new).has_options and len(new.labels) >= len(old.labels):  # Positions, whatever they are called.
        task = replace(task, labels=new.labels[: len(old.labels)], labels_are_option_texts=new.labels_are_option_texts)
    if new.positive is None:
        return replace(task, positive=None)
    keys, positive = list(map(label_key, old.labels)), new.labels[new.positive]
    if label_key(positive) not in keys:
        raise InputError(f"The model of --against has no class {quoted(positive)}. Compare two models of one task.")
    return replace(task, positive=keys.index(label_key(positive)))


def _same_rows(own: LabelledRows, wanted: LabelledRows) -> LabelledRows:
    rows = {place: row for row, place in enumerate(own.table.places)}
    if lacking := [row for row, place in enumerate(wanted.table.places) if place not in rows]:
        raise InputError(f"It finds no label in {wanted.table.where(lacking[0])}. Name the labels with --label.")
    return own.take(np.array([rows[place] for place in wanted.table.places]))


def _unseen(overlap: Overlap) -> np.ndarray:
    """An evaluation by itself falls back on all the rows if a run has seen them all."""
    has_seen_all = overlap.seen is not None and overlap.seen.rows is not None and overlap.seen.inflates_score
    return overlap.scored[:0] if has_seen_all else overlap.scored


def _why_flattered(seen: Seen | None, has_excluded: bool) -> str | None:
    if not has_excluded and (seen is None or not seen.knows_train):
        return "has no record of its train rows, and may have seen these"
    if seen is not None and seen.inflates_score:
        return f"is an export that has seen about {seen.share:.0%} of the rows (--exclude can name its train files)"
    return None


def _cost(predictor: Predictor) -> Cost:
    size = sum(model.size() for model in predictor.stored.values())
    return Cost(models=len(predictor.stored), flops_per_row=cost_of(predictor.ensemble, predictor.stored), bytes=size)
