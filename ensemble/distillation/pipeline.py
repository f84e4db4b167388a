"""One whole distillation: ask the teacher, search for the student, do the same without the teacher, and compare."""

import math
from pathlib import Path
from typing import Any, Unpack

from almen_runtime.command import Notify, say
from almen_runtime.errors import InputError
from almen_runtime.files.atomic import write_json
from almen_runtime.keywords import Rows, checked_keywords
from almen_runtime.paths import Place, is_address, user_path
from almen_runtime.prediction.options import ReadingOptions
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.long_sequences import windows_to_cover
from ensemble.display.abstention import lost_rule_warning
from ensemble.distillation.comparison import Distillation, ModelResult, gain_interval
from ensemble.distillation.rows import teachers_task, unlabelled_rows
from ensemble.distillation.soft_labels import soft_labelled_task
from ensemble.fitting.pipeline import fit
from ensemble.prediction.predictor import Predictor
from ensemble.record import Ensemble
from search_spaces.loading import load_space
from search_spaces.options import TuningOptions
from search_spaces.schema import TUNING_OPTIONS, Training
from tune_almen.search import plan, search
from tune_almen.store.remote import fetched
from tune_almen.store.run import Run
from tune_almen.store.writer import existing_run
from tune_almen.task import Task
from tune_almen.training.recipe import steps_per_epoch
from tune_almen.tuning.planning.trial_data import TrialData

DEFAULT_STUDENT = "sentence-transformers/all-MiniLM-L6-v2"
_EPOCHS_ALONE = 10
"""Alone, the student gets as many steps as with its teacher, up to so many passes over train."""


class DistilOptions(TuningOptions, ReadingOptions, total=False):
    """How the student is searched for, and how the unlabelled rows are read."""


@checked_keywords
def distil(
    run: Place,
    *,
    out: Place,
    student: Place = DEFAULT_STUDENT,
    unlabelled: Rows | None = None,
    train: Rows | None = None,
    dev: Rows | None = None,
    alone: bool = True,
    device: str | None = None,
    notify: Notify = say,
    **keywords: Unpack[DistilOptions],
) -> Distillation:
    """Train one small model on an ensemble's answers, and compare the two.

    Args:
        run: The teacher: a run with a fitted ensemble, or the folder of a fit.
        out: The student's run, in a local folder. The same call goes on with it.
        student: The encoder to train, as a Hub name or a folder.
        unlabelled: More text of the same kind. It needs no labels.
        train: The teacher's train rows, if they are not where its search found them.
        dev: The same for its dev rows.
        alone: Also train the student without the teacher, to compare.
        device: Where the teacher runs, such as `cpu` or `cuda:1`. By default, on a GPU if there is one.
        notify: Receives every message. The default prints them to standard error.
        **keywords: The flags of the student's search, and those that say how `unlabelled` is read.

    Returns:
        The fields of `distillation.json`. It can be given wherever the student's run can.
    """
    given: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
    options = {name: value for name, value in given.items() if name in TUNING_OPTIONS}
    reading = {name: value for name, value in given.items() if name not in TUNING_OPTIONS}
    if budget := load_space(None, **options).search.time_budget:
        options["time_budget"] = budget / 2 if alone else budget
    if is_address(out):
        raise InputError(
            f"distil keeps two runs in --out, which must be a local folder. Export the student to {out} afterwards."
        )
    teacher, folder = Predictor.load(run, device=device, keep_models=False, notify=notify), user_path(out)
    if (earlier := existing_run(folder)) and earlier.record["space"]["data"].get("train") != f"<{Task.__name__}>":
        raise InputError(f"{folder} holds a search that is no student's. Give --out a new or empty folder.")
    task = teachers_task(
        _run_of(teacher.ensemble), teacher.task, {"train": fetched(train), "dev": fetched(dev)}, notify
    )
    as_teacher = _reading_of(teacher.ensemble)
    if "max_lengths" in as_teacher and "max_lengths" not in options:
        as_teacher |= _within_limit(as_teacher, _length_limit(str(student), task, earlier, notify), task)
    options = {"backbones": [str(student)], "head": ["probe"]} | as_teacher | options
    more = None if unlabelled is None else unlabelled_rows(fetched(unlabelled), task, reading, notify)
    if earlier is None:
        # A fault shows before the teacher's long work.
        plan(out=folder, notify=lambda _: None, **_with_rows(options, task))
    with soft_labelled_task(teacher, task, more, folder, notify) as soft_labelled:
        student_run, distilled = _searched(soft_labelled, folder, notify, options)
    on_its_own = None
    if alone:
        notify("Now the same student without the teacher, to compare")
        steps = _steps_alone(student_run, distilled, len(task.train) / len(soft_labelled.train))
        own = {key: value for key, value in options.items() if key not in ("epochs", "evals_per_epoch")}
        _, on_its_own = _searched(task, folder / "alone", notify, own | steps)
    notify("Timing the models")
    rows = task.test or task.dev
    result = Distillation(
        metric=task.info.metric,
        teacher=ModelResult.of(teacher.ensemble, rows, device),
        student=ModelResult.of(distilled, rows, device),
        alone=ModelResult.of(on_its_own, rows, device) if on_its_own else None,
        gain_interval=gain_interval(distilled, on_its_own) if on_its_own else None,
        unlabelled_rows=len(more or ()),
        folder=folder,
    )
    write_json(folder / "distillation.json", result.model_dump(mode="json"))
    if promise := teacher.ensemble.abstention:
        notify(lost_rule_warning("the teacher", "the student", str(folder), promise.min_precision))
    return result


def _run_of(teacher: Ensemble) -> Run:
    if (run := teacher.run_of(teacher.needed[0])) is None:
        raise InputError(f"{teacher.folder} is an export, which has no rows to learn from. Name its run.")
    return run


def _reading_of(teacher: Ensemble) -> dict[str, Any]:
    """The student reads a row as the teacher's weightiest fine-tuned member does."""
    trained = [member for member in teacher.needed if member.trial]
    setting = max(trained, key=lambda member: teacher.result.weights[member.name]).setting if trained else {}
    keywords = {"max_length": "max_lengths"} | {key: key for key in ("windows", "pooling", "cleaning", "template")}
    return {keyword: [setting[key]] for key, keyword in keywords.items() if key in setting}


def _length_limit(student: str, task: Task, earlier: Run | None, notify: Notify) -> int:
    from tune_almen.tuning.planning.backbones import check_backbone  # It takes seconds to import.

    revision, head = earlier.revisions.get(student) if earlier else None, TrialData.of(task, Training()).head
    return check_backbone(student, head, download_weights=False, revision=revision, notify=notify).length_limit


def _within_limit(reading: dict[str, Any], limit: int, task: Task) -> dict[str, Any]:
    """A student that takes fewer tokens at once reads as much of a text in more windows."""
    (length,), (windows,) = reading["max_lengths"], reading.get("windows", [1])
    if length <= limit:
        return {}
    if readout_of(task.info).reads_whole_text:
        return {"max_lengths": [limit]}
    return {"max_lengths": [limit], "windows": [windows_to_cover(length * windows, limit)]}


def _with_rows(options: dict[str, Any], task: Task) -> dict[str, Any]:
    """A search takes a task that is loaded already in the place of its train rows."""
    return options | {"train": task}


def _searched(task: Task, folder: Path, notify: Notify, options: dict[str, Any]) -> tuple[Run, Ensemble]:
    run = search(out=folder, notify=notify, **_with_rows(options, task))
    return run, fit(run, method="best", skip=["de", "greedy"], notify=notify)


def _steps_alone(run: Run, student: Ensemble, labelled_share: float) -> dict[str, int]:
    training, size = Training(**run.record["space"]["training"]), student.needed[0].setting["batch_size"]
    epoch = steps_per_epoch(run.record["rows"]["train"], size)
    steps = training.steps or training.epochs * epoch
    most = math.ceil(labelled_share * max(_EPOCHS_ALONE * epoch, steps))
    return {"steps": min(steps, most), "evaluations": training.evaluation_count}
