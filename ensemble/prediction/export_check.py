"""An ONNX export's check of itself, against the ensemble that it was made from."""

from pathlib import Path
from typing import Any

from almen_runtime.command import Notify
from almen_runtime.errors import WorkError
from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.split import Split
from almen_runtime.standalone import StandalonePredictor
from ensemble.display.onnx_check import loss_warning
from ensemble.kinds import ensemble_kind, objective_of
from ensemble.prediction.predictor import Predictor
from ensemble.prediction.speed import Timed, sample_of, this_cpu
from ensemble.record import Ensemble, OnnxCheck, Origin
from ensemble.scoring.labelled import read_labelled
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.members import FOLDS

MOST_ROWS = 2000
"""Enough to see a loss of half a point, while the check stays quicker than the conversion."""
LEAST_AGREEMENT = 0.998
"""Of a float32 export, which may differ from torch only where rounding decides a near tie."""


class Check:
    def __init__(self, fitted: Ensemble, labelled: Any, int8: bool, notify: Notify) -> None:
        """Without a `labelled` source it takes the run's dev rows."""
        self._fitted, self._int8, self._notify = fitted, int8, notify
        self._source = "dev" if labelled is None else "other labelled"
        self._rows = _dev_rows(fitted) if labelled is None else _known_rows(labelled, fitted, notify)

    def __call__(self, folder: Path) -> OnnxCheck | None:
        if self._rows is None:
            self._notify("Warning: there are no dev rows here to check the export on. Give labelled ones with --check.")
            return None
        task, rows = self._fitted.task, sample_of(self._rows, MOST_ROWS)
        self._notify(f"Checking the export on {len(rows):,} {self._source} rows")
        own = Timed.of(StandalonePredictor(folder, self._notify), rows)
        reference = Timed.of(Predictor(self._fitted, "cpu", True, lambda _: None, precision="fp32"), rows)
        labels, objective = flat_labels(rows.known_labels), objective_of(task)
        check = OnnxCheck(
            rows=len(rows),
            source=self._source,
            agreement=float(ensemble_kind(task).agree(own.answers, reference.answers, labels).mean()),
            score=objective.score(own.answers, labels),
            torch_score=objective.score(reference.answers, labels),
            rows_per_second=own.rows_per_second,
            torch_rows_per_second=reference.rows_per_second,
            single_seconds=own.single_seconds,
            torch_single_seconds=reference.single_seconds,
            machine=this_cpu(),
        )
        self._judge(check)
        return check

    def _judge(self, check: OnnxCheck) -> None:
        if not self._int8 and check.agreement < LEAST_AGREEMENT:
            raise WorkError(
                f"The ONNX graphs agree with the ensemble on only {check.agreement:.1%} of the rows, so nothing was "
                "written. Leave out --format."
            )
        if self._int8 and check.source == "dev" and any(map(_has_learnt_dev, self._fitted.needed)):
            self._notify("Some members have learnt the dev rows, which can hide a loss. --check names other rows.")
        if self._int8 and (warning := loss_warning(self._fitted, check)):
            self._notify(f"Warning: {warning}")


def _has_learnt_dev(member: Origin) -> bool:
    return member.learnt_from_dev or member.kind == FOLDS


def _known_rows(source: Any, fitted: Ensemble, notify: Notify) -> Split:
    """Unknown labels are left out: either format misses them."""
    found = read_labelled(source, fitted.task, lambda _: None)
    return read_labelled(source, fitted.task, notify, drop_labels=list(found.unknown)).rows


def _dev_rows(fitted: Ensemble) -> Split | None:
    """Those of the first run, whose labels are in the ensemble's order."""
    return EnsembleFolder(fitted.folder).run_at(fitted.runs[0].path).split("dev") if fitted.runs else None
