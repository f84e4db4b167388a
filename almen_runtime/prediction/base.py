"""Rows in, answers out, with nothing but NumPy. The `Predictor` and an ONNX export's script are both built on this."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..answers.abstention import AbstentionRule
from ..answers.calibrations import Answers, Calibration
from ..answers.forms import AnswerForm, Columns
from ..answers.merges import Merge
from ..answers.novelty import LEAST_ROWS_TO_DRIFT, Drift, Novelty, word_vectors
from ..answers.routing import Routing
from ..arrays import Array
from ..command import Notify
from ..errors import InputError, WorkError
from ..keywords import Rows, checked_keywords
from ..paths import Place, user_path
from ..readout.kinds import readout_of
from ..rows.split import Split
from ..rows.task_info import TaskInfo
from .destination import check_destination, check_fits
from .inputs import Inputs
from .models import LoadedModel, outputs_of
from .options import PredictionOptions
from .progress import Progress
from .reading import Reading
from .writers import records, write_predictions

Advance = Callable[[float], None]
Answering = Callable[[Inputs, Advance], Iterable[Answers]]
"""Gives the answers to each block of the inputs, in order."""
_ROUTING_OPTIONS = ("confidence", "top_k", "abstain_below", "novelty")


@dataclass(frozen=True)
class WeightedModel:
    name: str
    weight: float
    task: TaskInfo
    """Its labels are in the order of the model's logits."""
    ready: Callable[[], AbstractContextManager[LoadedModel]]
    """Gives the model, which it may first have to load."""


def kept(model: LoadedModel) -> Callable[[], AbstractContextManager[LoadedModel]]:
    """The `ready` of a model that stays loaded."""
    return lambda: nullcontext(model)


class BasePredictor:
    """One may be called from several threads. They take turns at the models, each of which uses all the cores."""

    def __init__(
        self,
        task: TaskInfo,
        form: AnswerForm,
        models: Sequence[WeightedModel],
        merge: Merge,
        calibration: Calibration,
        notify: Notify,
        novelty: Novelty | None = None,
        rule: AbstentionRule | None = None,
    ) -> None:
        self.task, self.form, self.novelty, self.rule = task, form, novelty, rule
        self._models, self._merge, self._calibration, self._notify = models, merge, calibration, notify
        self._turn = threading.RLock()
        self.answering: Answering | None = None
        """What answers the rows in place of the models here, such as a cluster."""

    @checked_keywords
    def records(
        self, source: Rows, *, out: Place | None = None, answers: bool = False, **options: Unpack[PredictionOptions]
    ) -> list[dict[str, Any]]:
        """Label rows, and give a dict for each. For one text this is quicker than a DataFrame.

        Args:
            source: A list of texts, a file, a DataFrame or a Dataset.
            out: A file to write the predictions to as well.
            answers: Write only `id,answer` with no header, as official scorers want.
            **options: How the rows are read, and what is added to their predictions.
        """
        return [row for block in self._all_blocks(source, out, answers, **options) for row in records(block)]

    @checked_keywords
    def write(self, source: Rows, out: Place, *, answers: bool = False, **options: Unpack[PredictionOptions]) -> int:
        """Label a source of any size into the file `out`. It takes the arguments of `records`.

        Returns:
            The number of rows.
        """
        with self._writing_to(out) as path:
            inputs, blocks = self._checked(source, path, answers, shows_progress=True, **options)
            write_predictions(path, blocks, answers_only=answers)
        return inputs.rows

    def answers(self, rows: Split, advance: Advance | None = None, with_novelty: bool = False) -> Answers:
        """The calibrated answers to rows that have been read. `advance` may itself ask for answers to others.

        Where the ensemble can measure their novelty, they have it if that is asked for, or if its rule needs it.
        """
        logits, vectors = self.member_outputs(rows, advance)
        answers = self.combined(logits)
        if self.novelty is None or not (with_novelty or self.rule):
            return answers
        return self.form.with_novelty(answers, self.novelty.of(word_vectors(rows) if vectors is None else vectors))

    def member_outputs(self, rows: Split, advance: Advance | None = None) -> tuple[Array, Array | None]:
        """The logits, as members by lines by the task's labels. And the rows' vectors, if novelty goes by a probe."""
        share = advance and (lambda count: advance(count / len(self._models)))
        with self._turn:
            outputs = {model.name: self._outputs(model, rows, share) for model in self._models}
        probe = self.novelty.scale.member if self.novelty else None
        return np.array([logits for logits, _ in outputs.values()], dtype=float), outputs[probe][1] if probe else None

    def combined(self, logits: Array) -> Answers:
        weights = np.array([model.weight for model in self._models])
        return self._calibration.answers(self._calibration.merged(self._merge, logits, weights))

    def routing(self, asked: Routing) -> Routing:
        """Checked, and under the ensemble's own rule."""
        asked.check(self.form, self.task)
        if asked.novelty and self.novelty is None:
            raise InputError(
                "This ensemble has no measure of novelty, since it is an older one or dev is too small. Fit it again, "
                "or leave out --novelty."
            )
        return asked.under(self.rule)

    def _outputs(self, model: WeightedModel, rows: Split, advance: Advance | None) -> tuple[Array, Array | None]:
        with model.ready() as loaded:
            logits, vectors = outputs_of(loaded, rows, advance)
        if (broken := ~np.isfinite(logits.max(axis=1))).any():
            where = readout_of(model.task).line_ids(rows)[broken.argmax()]
            raise WorkError(f"{model.name} gave no finite score for the id {where}. Try --device cpu.")
        return self.form.in_terms_of(self.task, model.task, logits), vectors

    def _local(self, source: Any) -> Any:
        """What to read in place of a source that is not on this machine."""
        return source

    def _writing_to(self, out: Place | None) -> AbstractContextManager[Any]:
        """Gives the path at which to write."""
        return nullcontext(None if out is None else user_path(out))

    def _protected_files(self) -> list[Path]:
        """Further files that predictions must not replace."""
        return []

    def _all_blocks(
        self, source: Any, out: Place | None = None, answers: bool = False, **options: Any
    ) -> list[Columns]:
        with self._writing_to(out) as path:
            blocks = list(self._checked(source, path, answers, **options)[1])
            if path is not None:
                write_predictions(path, blocks, answers_only=answers)
        return blocks

    def _checked(
        self,
        source: Any,
        path: Path | None,
        answers_only: bool,
        shows_progress: bool = False,
        **options: Any,
    ) -> tuple[Inputs, Iterator[Columns]]:
        """Every check is made here. The models run only as the blocks are taken."""
        routing = self.routing(Routing(**{name: options.pop(name) for name in _ROUTING_OPTIONS if name in options}))
        source = self._local(source)
        if path is not None:
            read = [user_path(source)] if isinstance(source, str | os.PathLike) else []
            check_destination(path, [*read, *self._protected_files()], any_format=answers_only)
        inputs = Inputs(source, self.task, Reading.of(options))
        for note in inputs.notes:
            self._notify(note)
        if path is not None and not answers_only:
            check_fits(path, inputs.rows, inputs.longest_cells)
        progress = Progress(inputs.rows, self._notify) if shows_progress else None
        return inputs, self._blocks(inputs, routing, progress)

    def _blocks(self, inputs: Inputs, routing: Routing, progress: Progress | None) -> Iterator[Columns]:
        advance = progress.advance if progress else lambda _: None
        ours = {"id", "prediction", *routing.names(self.task), *self.form.added_columns(self.task)}
        elsewhere = iter(self.answering(inputs, advance)) if self.answering else None
        measures, far_rows = routing.novelty or inputs.rows >= LEAST_ROWS_TO_DRIFT, 0
        for table, rows in inputs:
            answers = next(elsewhere) if elsewhere else self.answers(rows, advance if progress else None, measures)
            if self.novelty and measures:
                far_rows += int((self.form.novelty(answers) > self.novelty.scale.far).sum())
            columns = routing.columns(self.form, self.task, rows, answers)
            for column, cells in zip(table.columns, table.cells, strict=True):
                name = column if table.has_header else f"column_{column}"
                if name != "id" or not inputs.holds_its_ids:
                    while name in ours or name in columns:
                        name = f"input_{name}"
                    columns[name] = cells
            yield columns
        if progress:
            progress.finish()
        for warning in Drift.of(self.novelty.scale, far_rows, inputs.rows).warnings() if self.novelty else ():
            self._notify(warning)


def each_once(notify: Notify) -> Notify:
    """A model would repeat its warnings for each block, with other figures."""
    said: set[str] = set()

    def once(message: str) -> None:
        if (key := re.sub(r"[\d.]+", "", message)) not in said:
            said.add(key)
            notify(message)

    return once
