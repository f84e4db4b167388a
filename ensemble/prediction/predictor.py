"""Rows in, answers out. Every way to predict goes through the `Predictor`."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ensemble.fitting.record import Ensemble
from ensemble.kinds import calibration_of, ensemble_kind
from ensemble.members.kinds import stored_models
from ensemble.methods.calibration import Answers
from ensemble.methods.combiners import Rule, combiner_named
from ensemble.prediction.writers import Columns, check_destination, check_fits, write_predictions
from search_spaces.errors import WorkError
from search_spaces.paths import Place, user_path
from tune_almen.command import Notify, say
from tune_almen.data.inputs import read_inputs
from tune_almen.data.tables import Table
from tune_almen.data.tables.table import tidy
from tune_almen.data.task import Split, TaskInfo
from tune_almen.formatting import counted
from tune_almen.kinds import kind_of
from tune_almen.metrics import Array
from tune_almen.store.members import Logits

if TYPE_CHECKING:
    import pandas as pd

SECONDS_BETWEEN_LINES = 15


class Predictor:
    """A fitted ensemble that is ready to label rows. Make one with `load`."""

    def __init__(self, ensemble: Ensemble, device: str | None, keep_models: bool, notify: Notify) -> None:
        self.ensemble, self._kind, self._device, self._notify = ensemble, ensemble_kind(ensemble.task), device, notify
        self._stored = stored_models(ensemble)
        ensemble.warn_if_stale(notify)
        weights = np.array([ensemble.result.weights[name] for name in self._stored])
        self._rule = Rule(combiner_named(ensemble.chosen), weights, calibration_of(ensemble))
        self._loaded = {name: model.load(device, notify) for name, model in self._stored.items() if keep_models}

    @classmethod
    def load(
        cls, ensemble: Place, *, device: str | None = None, keep_models: bool = True, notify: Notify = say
    ) -> Self:
        """Open the ensemble of a run, a fit or an export, and load the models that have weight.

        Without `keep_models`, each call loads them one at a time instead, which needs less memory.
        """
        return cls(Ensemble.open(ensemble), device, keep_models, notify)

    def predict(
        self, source: Any, *, out: Place | None = None, answers: bool = False, **reading: Any
    ) -> "pd.DataFrame":
        """Label a list of texts, a file, a DataFrame or a Dataset. `reading` are the keywords of `read_inputs`.

        Returns, in the rows' order: `id`, `prediction`, `probability_LABEL` for each label, and the input's columns.
        """
        task, path = self.ensemble.task, None if out is None else user_path(out)
        if path is not None:
            read = [user_path(source)] if isinstance(source, str | os.PathLike) else []
            check_destination(path, [*read, *self.ensemble.inputs], any_format=answers)
        table, rows = read_inputs(source, task, **reading)
        for note in (*table.notes, *_empty_texts(table, rows)):
            self._notify(note)
        echoed = _echoed(table, rows.ids, task)
        if path is not None and not answers:
            check_fits(path, echoed, len(rows))

        import pandas as pd  # It is slow to import, so every check comes first.

        columns = self._kind.columns(task, rows.ids, self.answers(rows), rows) | echoed
        if path is not None:
            write_predictions(path, columns, answers_only=answers)
        # With the input's own index, `frame["guess"] = predict(...)["prediction"]` lines up.
        keeps_index = isinstance(source, pd.DataFrame) and len(source) == len(rows)
        return pd.DataFrame(columns, index=source.index if keeps_index else None)

    def answers(self, rows: Split) -> Answers:
        return self._rule.answers(np.array([self._logits(name, rows) for name in self._stored], dtype=float))

    def _logits(self, name: str, rows: Split) -> Array:
        stored = self._stored[name]
        if name in self._loaded:
            logits = self._loaded[name].logits(rows, None)
        else:
            with closing(stored.load(self._device, self._notify)) as model:
                title = f"{name} ({list(self._stored).index(name) + 1} of {len(self._stored)}, {model.device})"
                with _progress(title, len(rows), self._notify) as advance:
                    logits = model.logits(rows, advance)
        if (broken := ~np.isfinite(logits.max(axis=1))).any():
            where = kind_of(stored.task).line_ids(rows)[broken.argmax()]
            raise WorkError(f"{name} gave no finite score for the id {where}. Try --device cpu.")
        return self._kind.aligned(Logits(rows.ids, None, logits), name, stored.task, self.ensemble.task).values


def _empty_texts(table: Table, rows: Split) -> Iterator[str]:
    if empty := [row for row, texts in enumerate(rows.texts) if not all(map(tidy, texts))]:
        yield (
            f"Warning: {table.where(empty[0])} has an empty or missing text ({counted(len(empty), 'row')} in all). "
            "Such rows get an answer too, but it means little."
        )


def _echoed(table: Table, ids: list[str], task: TaskInfo) -> Columns:
    """The input's columns, renamed where a column of ours has the name."""
    ours = {"id", "prediction", *ensemble_kind(task).added_columns(task)}
    echoed: Columns = {}
    for column in table.columns:
        name, cells = column if table.has_header else f"column_{column}", table.column(column)
        if name == "id" and [cell.strip() for cell in cells] == ids:
            continue
        while name in ours or name in echoed:
            name = f"input_{name}"
        echoed[name] = cells
    return echoed


@contextmanager
def _progress(title: str, total: int, notify: Notify) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and otherwise a plain line now and then."""
    if notify is say and sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import MofNCompleteColumn, Progress

        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
            task = bar.add_task(escape(title), total=total)
            yield lambda rows: bar.advance(task, rows)
        return
    done, last_line = 0, time.monotonic()

    def advance(rows: int) -> None:
        nonlocal done, last_line
        done += rows
        if rows and (done == total or time.monotonic() - last_line > SECONDS_BETWEEN_LINES):
            last_line = time.monotonic()
            notify(f"{title}: {done:,} of {total:,} rows")

    yield advance
