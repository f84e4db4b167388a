"""An ONNX export's check of itself, against the ensemble that it was made from."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.command import Notify
from almen_runtime.errors import WorkError
from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.split import Split
from almen_runtime.standalone import StandalonePredictor
from ensemble.display.onnx_check import int8_fault
from ensemble.kinds import ensemble_kind, objective_of
from ensemble.prediction.hard_rows import changed_rows, made_up_rows
from ensemble.prediction.predictor import Predictor
from ensemble.prediction.speed import Timed, sample_of, this_cpu
from ensemble.record import Changes, Ensemble, Onnx, OnnxCheck, Precision
from ensemble.scoring.labelled import read_labelled
from tune_almen.store.ensembles import EnsembleFolder

MOST_ROWS = 2000
"""Enough to see a loss of half a point, while the check stays quicker than the conversion."""
CHANGED_ROWS, UNSURE_ROWS = 500, 100
LEAST_AGREEMENT = 0.998
"""Of a float32 export, which may differ from torch only where rounding decides a near tie."""


class Check:
    def __init__(self, fitted: Ensemble, labelled: Any, max_change: float, notify: Notify) -> None:
        """Without a `labelled` source it takes the run's dev rows."""
        self._fitted, self._max_change, self._notify = fitted, max_change, notify
        self._kind, self._source = ensemble_kind(fitted.task), "dev" if labelled is None else "other labelled"
        rows = _dev_rows(fitted) if labelled is None else _known_rows(labelled, fitted, notify)
        self._rows = None if rows is None else sample_of(rows, MOST_ROWS)
        self._refused: list[str] = []
        if rows is None:
            notify("Warning: there are no dev rows here to check the export on. Give labelled ones with --check.")

    def __call__(self, folder: Path, precision: Precision) -> Onnx | None:
        """None where 8 bits change too much. Graphs that disagree even in float32 raise WorkError."""
        own, int8 = StandalonePredictor(folder, lambda _: None), precision != "float32"
        changes, check = {}, None
        if int8:
            self._notify(f"Checking {precision} on {len(self._hard_rows):,} hard rows")
            changes["hard"] = self._changes(own.answers(self._hard_rows), self._on_hard_rows)
            if self._refuses(precision, changes, None):
                return None
        if self._rows is not None:
            self._notify(f"Checking the export on {len(self._rows):,} {self._source} rows")
            timed = Timed.of(own, self._rows)
            check = self._compared(timed, self._rows)
            changes[self._source] = self._changes(timed.answers, self._on_rows.answers)
            if int8 and self._refuses(precision, changes, check):
                return None
            if not int8 and check.agreement < LEAST_AGREEMENT:
                raise WorkError(
                    f"The ONNX graphs agree with the ensemble on only {check.agreement:.1%} of the rows, so nothing "
                    "was written. Leave out --format."
                )
        return Onnx(
            int8=int8, in_blocks=precision == "int8 in blocks", check=check, changes=changes, refused=self._refused
        )

    def _refuses(self, precision: Precision, changes: dict[str, Changes], check: OnnxCheck | None) -> bool:
        if fault := int8_fault(self._fitted, changes, check, self._max_change):
            self._refused.append(f"{precision} was not used, since it {fault}.")
            self._notify(f"{self._refused[-1]} --max-change {self._max_change:g} sets the limits.")
        return fault is not None

    @cached_property
    def _reference(self) -> Predictor:
        return Predictor(self._fitted, "cpu", True, lambda _: None, precision="fp32")

    @cached_property
    def _on_rows(self) -> Timed:
        assert self._rows is not None
        return Timed.of(self._reference, self._rows)

    @cached_property
    def _hard_rows(self) -> Split:
        if self._rows is None:
            return changed_rows(made_up_rows(self._fitted.task), CHANGED_ROWS)
        parts = [changed_rows(self._rows, CHANGED_ROWS)]
        if self._kind.has_confidence:
            unsure_first = np.argsort(self._kind.confidence(self._on_rows.answers))
            parts.append(self._rows.take(unsure_first[: min(UNSURE_ROWS, 1 + len(self._rows) // 10)]))
        return Split.joined(parts)

    @cached_property
    def _on_hard_rows(self) -> Answers:
        return self._reference.answers(self._hard_rows)

    def _changes(self, own: Answers, reference: Answers) -> Changes:
        shifts = self._kind.shifts(own, reference)
        answers = int(self._kind.overturns(own, reference).sum())
        return Changes(
            rows=len(shifts), answers=answers, mean_shift=shifts.mean(), high_shift=np.quantile(shifts, 0.99)
        )

    def _compared(self, own: Timed, rows: Split) -> OnnxCheck:
        reference, labels, objective = self._on_rows, flat_labels(rows.known_labels), objective_of(self._fitted.task)
        return OnnxCheck(
            rows=len(rows),
            source=self._source,
            agreement=float(self._kind.agree(own.answers, reference.answers, labels).mean()),
            score=objective.score(own.answers, labels),
            torch_score=objective.score(reference.answers, labels),
            rows_per_second=own.rows_per_second,
            torch_rows_per_second=reference.rows_per_second,
            single_seconds=own.single_seconds,
            torch_single_seconds=reference.single_seconds,
            machine=this_cpu(),
        )


def _known_rows(source: Any, fitted: Ensemble, notify: Notify) -> Split:
    """Unknown labels are left out, since either format misses them."""
    unknown = read_labelled(source, fitted.task, lambda _: None).unknown
    return read_labelled(source, fitted.task, notify, drop_labels=list(unknown)).rows


def _dev_rows(fitted: Ensemble) -> Split | None:
    """Those of the first run, whose labels are in the ensemble's order."""
    return EnsembleFolder(fitted.folder).run_at(fitted.runs[0].path).split("dev") if fitted.runs else None
