"""What the student learns from: the teacher's answers, which are kept for a distillation that is resumed."""

import hashlib
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.files.atomic import atomic_write
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.split import Split
from ensemble.kinds import calibration_of, ensemble_kind
from ensemble.prediction.predictor import Predictor
from tune_almen.kinds import kind_of
from tune_almen.store.writer import existing_run
from tune_almen.task import Task

GOLD_SHARE = 0.5
"""Of a labelled row's soft label, so much is its own label, so that the teacher's mistakes cannot outweigh it."""


@contextmanager
def soft_labelled_task(
    teacher: Predictor, task: Task, unlabelled: Split | None, out: Path, notify: Notify
) -> Iterator[Task]:
    """The task with soft labels. Inside, a search makes the run `out`."""
    train, rows = task.train, Split.joined([task.train, unlabelled] if unlabelled else [task.train])
    fitted, path = teacher.ensemble, out / "teacher.npz"
    identity = [
        rows.fingerprint,
        rows.ids,
        fitted.chosen,
        fitted.result.weights,
        calibration_of(fitted),
        [member.digest for member in fitted.needed],
    ]
    key = hashlib.sha256(repr(identity).encode()).hexdigest()
    if (answers := _kept(path, key)) is None:
        notify(f"The teacher answers {len(train):,} train rows and {len(rows) - len(train):,} unlabelled ones")
        answers = teacher.answers_in_blocks(rows)
    soft_labelled = _with_soft_labels(task, rows, answers)
    try:
        yield replace(task, train=soft_labelled)
    finally:
        # Only now, since a search wants its folder empty at the start.
        own = soft_labelled.label_fingerprint(lambda labels: kind_of(task.info).label_values(task.info, labels))
        if (run := existing_run(out)) and run.record["label_fingerprints"]["train"] == own and not path.exists():
            with atomic_write(path) as partial:
                np.savez(partial, key=key, **vars(answers))


def _kept(path: Path, key: str) -> Answers | None:
    try:
        with np.load(path) as stored:
            kept_key, answers = str(stored["key"]), Answers(stored["predictions"], stored["log_probabilities"])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
    if kept_key != key:
        raise InputError(f"{path.parent} holds a student of another teacher or of other rows. Give a new --out.")
    return answers


def _with_soft_labels(task: Task, rows: Split, answers: Answers) -> Split:
    """Beside the soft labels each row has a plain one, for whatever counts or samples the rows."""
    kind, gold = ensemble_kind(task.info), flat_labels(task.train.known_labels)
    soft, plain = kind.soft_labels(answers), answers.predictions.copy()
    soft[: len(gold)] += GOLD_SHARE * (kind.as_soft_labels(task.info, gold) - soft[: len(gold)])
    plain[: len(gold)] = gold
    by_row, lines = readout_of(task.info).by_row, readout_of(task.info).line_ids(rows)
    keys = task.train.group_keys and task.train.group_keys + [""] * (len(rows) - len(task.train))
    return replace(rows, labels=by_row(plain, lines), soft_labels=by_row(soft, lines), group_keys=keys)
