"""One whole fit: gather the members, fit and choose on dev, score on test, and write the ensemble's folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ensemble.evaluation.selection import Settings
from ensemble.fitting.record import Ensemble, RunReference, Selection
from ensemble.fitting.results import Results, fit_everything, separate_groups
from ensemble.members.external.sources import ExternalFiles
from ensemble.members.gathering import gather
from ensemble.methods.calibration import Objective
from ensemble.methods.combiners import COMBINERS, Combiner, combiner_named
from ensemble.methods.sample import Sample
from ensemble.prediction.columns import prediction_columns
from search_spaces.errors import InputError
from search_spaces.paths import user_path
from tune_almen.command import Notify, say
from tune_almen.store.ensembles import AnsweredRows, EnsembleFolder
from tune_almen.store.run import Run


def fit(
    *runs: str | Path | Run,
    out: str | Path | None = None,
    method: str | None = None,
    skip: Sequence[str] = (),
    max_members: int | None = None,
    metric: str | None = None,
    positive: str | None = None,
    members: Mapping[str, Any] | None = None,
    dev_labels: Any = None,
    test_labels: Any = None,
    label: str | None = None,
    classes: Sequence[str] | None = None,
    answers_file: str | None = None,
    folds: int = Settings.folds,
    repeats: int = Settings.repeats,
    seed: int = Settings.seed,
    notify: Notify = say,
) -> Ensemble:
    """Fit an ensemble and write its folder. The arguments are the command's flags.

    `members` maps a name to a dev source, or to a pair of a dev and a test source. A source, there and for the labels,
    is a path, a DataFrame or a Dataset; a member's may also be an array in row order.
    """
    forced = None if method is None else combiner_named(method)
    settings = Settings(_compared(forced, skip), max_members, folds, repeats, seed)
    opened = [Run.open(run.folder if isinstance(run, Run) else run) for run in runs]
    outside = ExternalFiles.of(members or {}, dev_labels, test_labels, label, classes, answers_file)
    if out is None and not opened and outside.members:
        raise InputError("Without a run there is no place for the results. Give --out a folder.")
    # Taken first, so that a member which a live search replaces during the fit shows the ensemble as stale.
    digests = [run.members_digest() for run in opened]
    pool = gather(opened, outside, metric, positive, notify)
    folder = EnsembleFolder(opened[0].ensemble_folder if out is None else user_path(out))
    folder.check_writable(pool.task.answers_file, outside.paths())
    for run in opened:
        if not run.finished:
            notify(f"The search in {run.folder} has not finished. Fit again when it has.")

    assert pool.dev.labels is not None
    fitted = fit_everything(
        Sample(pool.dev.logits, pool.dev.labels, Objective.of(pool.task)), separate_groups(pool), settings
    )
    chosen = fitted.choice.method if forced is None else forced.name
    results = Results(pool, fitted, seed)
    ensemble = Ensemble(
        metric=pool.task.metric,
        chosen=chosen,
        methods=results.methods(),
        members=results.members(),
        left_out=pool.left_out,
        selection=Selection(
            forced=forced is not None,
            leader=fitted.choice.leader,
            near_ties=fitted.choice.near_ties,
            max_members=max_members,
            folds=min(folds, len(pool.dev.ids)),
            repeats=repeats,
            seed=seed,
        ),
        gain=results.gain(chosen),
        sizes=results.sizes(),
        separate=results.separate(),
        task=pool.task,
        rows={split: len(rows.ids) for split, rows in pool.splits.items()},
        test_is_subset=pool.test is not None and any(run.is_subset("test") for run in opened),
        runs=[
            RunReference(path=folder.path_to(run), members_digest=digest, finished=run.finished)
            for run, digest in zip(opened, digests, strict=True)
        ],
        folder=folder.path.absolute(),
    )
    _write(ensemble, {split: results.answered(rows, chosen) for split, rows in pool.splits.items()}, opened, notify)
    return ensemble


def _compared(forced: Combiner | None, skip: Sequence[str]) -> tuple[Combiner, ...]:
    skipped = [combiner_named(name) for name in ([skip] if isinstance(skip, str) else skip)]
    compared = tuple(each for each in COMBINERS.values() if each is forced or each not in skipped)
    if not compared:
        raise InputError("--skip leaves no method. Skip fewer.")
    return compared


def _write(ensemble: Ensemble, answered: dict[str, AnsweredRows], runs: list[Run], notify: Notify) -> None:
    task, predictions = ensemble.task, None
    if test := answered.get("test"):
        choices = None
        if task.labels_are_option_texts and (texts := runs[0].split("test")) and texts.choices:
            options = dict(zip(texts.ids, texts.choices, strict=True))
            choices = [options[row_id] for row_id in test.ids]
        predictions = prediction_columns(task, test.ids, test.methods[ensemble.chosen], test.probabilities, choices)
    EnsembleFolder(ensemble.folder).write(ensemble.model_dump(mode="json"), answered, predictions)
    if ensemble.test_is_subset and task.answers_file:
        notify(
            f"Warning: --max-eval cut the test set to {ensemble.rows['test']:,} rows, so the official scorer will "
            f"refuse {task.answers_file}. For a complete one, run ensemble.predict on the whole test file with "
            "--answers."
        )
