"""What `--min-precision` asks of a fit: its checks, its examples, and its refusal."""

import os
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.paths import is_address, user_path
from almen_runtime.prediction.inputs import read_inputs
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import listed
from almen_runtime.wording import counted
from ensemble.abstention.held_out import HeldOut
from ensemble.abstention.novelty import FittedNovelty
from ensemble.abstention.rule import promise_of
from ensemble.evaluation.binomial import least_count
from ensemble.evaluation.groups import effective_count
from ensemble.kinds import ensemble_kind
from ensemble.prediction.predictor import Predictor
from ensemble.record import Ensemble, Promise
from tune_almen.data.sources import local_source

OUT_OF_SCOPE_SHARE = 1 / 6


def check_flags(min_precision: float | None, out_of_scope: Any, out_of_scope_share: float | None) -> None:
    """Before any work, and in `train` before the search."""
    if min_precision is None:
        if out_of_scope is not None or out_of_scope_share is not None:
            raise InputError("Rows that are out of scope bear only on when to abstain. Add --min-precision, say 0.95.")
        return
    if not isinstance(min_precision, Real) or not 0 < min_precision < 1:
        raise InputError(f"--min-precision is {min_precision!r}. Give a share above 0 and under 1, such as 0.95.")
    if out_of_scope_share is not None and not (isinstance(out_of_scope_share, Real) and 0 <= out_of_scope_share < 1):
        raise InputError(f"--out-of-scope-share is {out_of_scope_share!r}. Give a share from 0 to under 1, say 0.1.")
    if out_of_scope is not None and out_of_scope_share == 0:
        raise InputError("--out-of-scope-share 0 leaves no room for the rows of --out-of-scope. Leave one of them out.")
    is_a_name = isinstance(out_of_scope, str | os.PathLike) and not is_address(out_of_scope)
    if is_a_name and not user_path(out_of_scope).exists():
        raise InputError(f"--out-of-scope {out_of_scope} does not exist. Name a file of rows, which need no labels.")


def _rows_of(source: Any, task: TaskInfo, text_format: dict[str, Any]) -> Split:
    try:
        return read_inputs(source, task, **text_format)[1]
    except InputError as error:
        fault = str(error).partition(" Name the columns")[0]  # `fit` has no flags for that.
        raise InputError(f"--out-of-scope needs rows like train's, with {listed(task.inputs)}. {fault}") from None


@dataclass(frozen=True, eq=False)
class Request:
    target: float
    share: float
    examples: Split | None

    @classmethod
    def of(cls, task: TaskInfo, target: float, examples: Any, share: float | None, **text_format: Any) -> "Request":
        if not ensemble_kind(task).has_confidence:
            raise InputError(
                f"An answer of the kind {task.kind} has an interval, and no precision. Leave out --min-precision."
            )
        if examples is not None and not task.inputs:
            raise InputError("Other tools' members cannot answer the rows of --out-of-scope. Leave it out.")
        rows = None if examples is None else _rows_of(local_source(examples), task, text_format)
        return cls(float(target), OUT_OF_SCOPE_SHARE if share is None else float(share), rows)

    def answered_examples(self, ensemble: Ensemble, novelty: FittedNovelty | None, notify: Notify) -> Answers | None:
        """Only this makes a fit load models."""
        if self.examples is None:
            return None
        notify(f"Answering the {counted(len(self.examples), 'row')} of --out-of-scope")
        predictor = Predictor(ensemble.model_copy(update={"novelty": None}), None, False, notify)
        predictor.novelty = novelty.measure if novelty else None  # Its file is not written yet.
        return predictor.answers_in_blocks(self.examples, with_novelty=True)

    def promise(self, dev: HeldOut, examples: Answers | None, seed: int) -> Promise:
        if found := promise_of(dev, self.target, examples, self.share, seed):
            plain = promise_of(dev, self.target, None, 0, seed) if self.share else found
            return found.model_copy(update={"share_by_confidence": plain and plain.dev.share})
        lower = (percent / 100 for percent in range(int(np.ceil(100 * self.target - 1e-9)) - 1, 49, -1))
        best = next((each for each in lower if promise_of(dev, each, examples, self.share, seed)), None)
        mend = "" if best is None else f"--min-precision {best:g} can be promised. "
        raise InputError(
            f"A precision of {self.target:g} cannot be promised: {self._obstacle(dev)}. {mend}For more, label more "
            "rows, or search with --folds 5, which makes all of train count as dev."
        )

    def _obstacle(self, dev: HeldOut) -> str:
        groups, least = dev.groups[dev.claims.rows], least_count(self.target)
        given = counted(len(groups), ensemble_kind(dev.task).claim_noun)
        if not len(groups):
            return f"the ensemble gives {given} on dev"
        if (count := int(effective_count(groups))) < len(groups):
            given += f", which count as {count:,} independent ones"
        if count < least:
            return f"dev is too small. It has {given}, and that takes {least:,} even if all are right"
        return f"dev has {given}, of which {dev.is_right.mean():.1%} are right, and not even the surest show it"
