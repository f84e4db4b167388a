"""Rows in, answers out, with nothing but NumPy. The `Predictor` and an ONNX export's script are both built on this."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..answers.calibrations import Answers, Calibration
from ..answers.forms import AnswerForm, Columns
from ..answers.merges import Merge
from ..answers.routing import Routing
from ..arrays import Array
from ..command import Notify
from ..errors import WorkError
from ..keywords import Rows, checked_keywords
from ..paths import Place, user_path
from ..readout.kinds import readout_of
from ..rows.split import Split
from ..rows.task_info import TaskInfo
from .destination import check_destination, check_fits
from .inputs import Inputs
from .models import LoadedModel
from .options import PredictionOptions
from .progress import Progress
from .reading import Reading
from .writers import records, write_predictions

Advance = Callable[[float], None]
Answering = Callable[[Inputs, Advance], Iterable[Answers]]
"""Gives the answers to each block of the inputs, in order."""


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
    ) -> None:
        self.task, self.form = task, form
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

    def answers(self, rows: Split, advance: Advance | None = None) -> Answers:
        """The calibrated answers to rows that have been read. `advance` may itself ask for answers to others."""
        return self.combined(self.member_logits(rows, advance))

    def member_logits(self, rows: Split, advance: Advance | None = None) -> Array:
        """Members by lines by outputs, in the task's order of labels."""
        share = advance and (lambda count: advance(count / len(self._models)))
        with self._turn:
            return np.array([self._logits(model, rows, share) for model in self._models], dtype=float)

    def combined(self, logits: Array) -> Answers:
        weights = np.array([model.weight for model in self._models])
        return self._calibration.answers(self._calibration.merged(self._merge, logits, weights))

    def _logits(self, model: WeightedModel, rows: Split, advance: Advance | None) -> Array:
        with model.ready() as loaded:
            logits = loaded.logits(rows, advance)
        if (broken := ~np.isfinite(logits.max(axis=1))).any():
            where = readout_of(model.task).line_ids(rows)[broken.argmax()]
            raise WorkError(f"{model.name} gave no finite score for the id {where}. Try --device cpu.")
        return self.form.in_terms_of(self.task, model.task, logits)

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
        routing = Routing(**{each.name: options.pop(each.name) for each in fields(Routing) if each.name in options})
        routing.check(self.form, self.task)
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
        for table, rows in inputs:
            answers = next(elsewhere) if elsewhere else self.answers(rows, advance if progress else None)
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


def each_once(notify: Notify) -> Notify:
    """A model would repeat its warnings for each block, with other figures."""
    said: set[str] = set()

    def once(message: str) -> None:
        if (key := re.sub(r"[\d.]+", "", message)) not in said:
            said.add(key)
            notify(message)

    return once
