"""One whole fit: gather the members, fit and choose on dev, score on test, and write the ensemble's folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from almen_runtime.answers.novelty import landmarks_file
from almen_runtime.answers.routing import Routing
from almen_runtime.command import Notify, say
from almen_runtime.errors import InputError
from almen_runtime.files.safe_paths import check_no_links, relative_path
from almen_runtime.paths import Place, user_path
from almen_runtime.readout.kinds import readout_of
from almen_runtime.rows.split import Split
from ensemble.abstention.held_out import held_out
from ensemble.abstention.novelty import fit_novelty
from ensemble.abstention.request import Request, check_flags
from ensemble.display.costs import show_cost
from ensemble.display.displayed import DisplayedEnsemble
from ensemble.evaluation.claim import claim
from ensemble.evaluation.selection import Settings
from ensemble.fitting.abstaining import warn_of_a_lost_rule, with_test
from ensemble.fitting.checked_data import checks_of
from ensemble.fitting.histories import histories_of
from ensemble.fitting.results import Fitted, Results, separate_groups
from ensemble.kinds import ensemble_kind
from ensemble.members.external_files import ExternalFiles
from ensemble.members.gathering import gather
from ensemble.members.scored_rows import ScoredRows
from ensemble.methods.combiners import COMBINERS, Combiner, combiner_named
from ensemble.methods.many_classes import with_shortcuts
from ensemble.methods.sample import Sample
from ensemble.record import Corrections, Ensemble, Origin, RunReference, Selection
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.run import Run


def fit(
    *runs: Place,
    out: Place | None = None,
    method: str | None = None,
    skip: Sequence[str] = (),
    max_members: int | None = None,
    max_cost: float | None = None,
    metric: str | None = None,
    positive: str | None = None,
    min_precision: float | None = None,
    out_of_scope: Any = None,
    out_of_scope_share: float | None = None,
    members: Mapping[str, Any] | None = None,
    dev_labels: Any = None,
    test_labels: Any = None,
    label: str | None = None,
    kind: str | None = None,
    classes: Sequence[str] | None = None,
    answers_file: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    folds: int = Settings.folds,
    repeats: int = Settings.repeats,
    seed: int = Settings.seed,
    notify: Notify = say,
) -> Ensemble:
    """Fit an ensemble and write its folder. The arguments are the command's flags.

    `members` maps a name to a dev source, or to a pair of a dev and a test source. A source, there and for the labels,
    is a path, a DataFrame or a Dataset; a member's may also be an array in row order.
    """
    check_flags(min_precision, out_of_scope, out_of_scope_share)
    forced = None if method is None else combiner_named(method)
    settings = Settings(_compared(forced, skip), max_members, folds, repeats, seed, max_cost)
    opened = [Run.open(run) for run in runs]
    sources = {str(name): _as_list(each) for name, each in (members or {}).items()}
    text_format = {"encoding": encoding, "separator": separator}
    files = ExternalFiles(sources, dev_labels, test_labels, label, classes, answers_file, text_format, kind)
    if out is None and not opened and files.members:
        raise InputError("Without a run there is no place for the results. Give --out a folder.")
    # Taken first, so that a member which a live search replaces during the fit shows the ensemble as stale.
    digests = [run.members_digest() for run in opened]
    pool = gather(opened, files, metric, positive, notify)
    folder = EnsembleFolder(opened[0].ensemble_folder if out is None else user_path(out))
    if out is None:
        check_no_links(folder.path, below=False)
    folder.check_writable(pool.task.answers_file, [*files.paths(), *(path for run in opened for path in run.inputs)])
    for run in opened:
        if not run.finished:
            notify(f"The search in {run.folder} has not finished. Fit again when it has.")

    request = None
    if min_precision is not None:
        request = Request.of(pool.task, min_precision, out_of_scope, out_of_scope_share, **text_format)
    own = ensemble_kind(pool.task)
    row_ids = readout_of(pool.task).row_ids
    offered = tuple(each for each in settings.combiners if each.name in own.methods)
    if not offered or (forced and forced not in offered):
        raise InputError(f"This kind of task has only the methods {', '.join(own.methods)}. Leave one of them in.")
    scored = pool.scored_dev
    settings = replace(settings, combiners=offered, folds=min(folds, _most_folds(scored)))
    settings = replace(settings, costs=None if max_cost is None else _relative_costs(max_cost, pool.origins))
    as_stored = bool(opened) and all(map(_is_of_a_release, opened))
    objective = replace(own.objective(pool.task), shrinks=not as_stored)
    dev = Sample(scored.values, scored.known_labels, objective, groups=scored.groups)
    fitted = Fitted(quick_dev := with_shortcuts(dev), separate_groups(pool), settings, notify)
    chosen = fitted.choice.method if forced is None else forced.name
    results = Results(pool, fitted, seed, as_stored)
    size_ratio = scored.independent_rows / pool.scored_test.independent_rows if pool.scored_test else 0.0
    histories = {} if as_stored else histories_of(opened, pool.origins)
    claimed = claim(dev, fitted.methods[chosen], histories, size_ratio, seed)
    checks, findings = checks_of(opened, pool)
    rule = fitted.methods[chosen].rule
    novelty = fit_novelty(opened, pool, rule.weights, of_every_row=request is not None)
    ensemble = DisplayedEnsemble(
        metric=pool.task.metric,
        chosen=chosen,
        methods=results.methods(),
        members=results.members(),
        shares=results.shares(chosen),
        left_out=pool.left_out,
        selection=Selection(forced=forced is not None, **vars(fitted.choice), **vars(settings)),
        expected_score=claimed.score,
        corrections=Corrections(**vars(claimed)),
        expected_interval=claimed.interval,
        other_scores=results.other_scores(chosen),
        gain=results.gain(chosen),
        sizes=results.sizes(),
        separate=results.separate(),
        task=pool.task,
        rows={split: len(row_ids(rows.ids)) for split, rows in pool.splits.items()},
        overlaps=results.overlaps(chosen),
        groups=results.groups(),
        data_checks=checks,
        findings=findings,
        test_is_subset=pool.test is not None and any(run.is_subset("test") for run in opened),
        search_finished=all(run.finished for run in opened),
        runs=[
            RunReference(path=relative_path(run.folder, folder.path), members_digest=digest, finished=run.finished)
            for run, digest in zip(opened, digests, strict=True)
        ],
        novelty=novelty.measure.scale if novelty else None,
        folder=folder.path.absolute(),
    )
    promise = predictions = None
    if request is None:
        warn_of_a_lost_rule(folder, opened, notify)
    else:
        judged = held_out(pool.task, quick_dev, replace(settings, combiners=(rule.combiner,)), novelty)
        promise = request.promise(judged, request.answered_examples(ensemble, novelty, notify), seed)
    if test := pool.test:
        answers, rows = rule.answers(test.values), _test_rows(opened, row_ids(test.ids))
        if promise:
            answers = own.with_novelty(answers, novelty.of_test(pool)) if novelty else answers
            promise = with_test(promise, pool, answers)
        routing = Routing().under(promise.rule if promise else None)
        predictions = routing.added_to(own.columns(pool.task, test.ids, answers, rows), own, pool.task, rows, answers)
    ensemble = ensemble.model_copy(update={"abstention": promise})
    answered = {split: results.answered(split, chosen) for split in pool.splits}
    landmarks = landmarks_file(novelty.measure.landmarks) if novelty else None
    folder.write(ensemble.model_dump(mode="json"), answered, predictions, landmarks)
    if ensemble.test_is_subset and pool.task.answers_file:
        notify(
            f"Warning: --max-eval cut the test set to {ensemble.rows['test']:,} rows, so the official scorer will "
            f"refuse {pool.task.answers_file}. For a complete one, predict the whole test file with --answers."
        )
    return ensemble


def _most_folds(dev: ScoredRows) -> int:
    """A single group is cut by its rows."""
    return dev.rows if dev.groups is None or not dev.groups.any() else int(dev.groups.max()) + 1


def _is_of_a_release(run: Run) -> bool:
    """Whether it was stored before rows were checked. A new fit of such a run repeats the figures that it had."""
    return "data_checks" not in run.record


def _as_list(sources: Any) -> Sequence[Any]:
    return sources if isinstance(sources, tuple | list) else [sources]


def _compared(forced: Combiner | None, skip: Sequence[str]) -> tuple[Combiner, ...]:
    names = [skip] if isinstance(skip, str) else skip
    skipped = [combiner_named(name) for name in names]
    compared = tuple(each for each in COMBINERS.values() if each is forced or each not in skipped)
    if not compared:
        raise InputError("--skip leaves no method. Skip fewer.")
    return compared


def _relative_costs(max_cost: float, origins: list[Origin]) -> tuple[float, ...]:
    if unknown := [origin.name for origin in origins if origin.flops_per_row is None]:
        raise InputError(f"The cost of {unknown[0]} is not known, so --max-cost cannot be kept. Use --max-members.")
    costs = [(origin.flops_per_row or 0) / 1e9 for origin in origins]
    if min(costs) > max_cost:
        raise InputError(
            f"The cheapest member costs {show_cost(min(costs) * 1e9)} GFLOP a row. Raise --max-cost to that."
        )
    return tuple(cost / max_cost for cost in costs)


def _test_rows(runs: list[Run], ids: list[str]) -> Split | None:
    if not runs or (rows := runs[0].split("test")) is None:
        return None
    places = {row_id: row for row, row_id in enumerate(rows.ids)}
    return rows.take(np.array([places[row_id] for row_id in ids])) if places.keys() >= set(ids) else None
