"""From what the user named, to a pool of members that answer the same rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.readout.kinds import readout_of
from almen_runtime.tables.table import listed
from ensemble.kinds import ensemble_kind, objective_of
from ensemble.members.external.label_files import read_labels
from ensemble.members.external.readers import readers_of
from ensemble.members.external_files import ExternalFiles
from ensemble.members.kinds import MEMBER_KINDS
from ensemble.members.pool import MemberOutputs, Pool, Rows, line_up
from ensemble.members.scored_rows import Ties
from ensemble.members.screening import screened
from ensemble.record import LeftOut
from tune_almen.kinds import kind_of
from tune_almen.store.damage import lost_members
from tune_almen.store.ensembles import SPLITS
from tune_almen.store.members import MAKE_AGAIN
from tune_almen.store.records import DamageError
from tune_almen.store.run import Run

LEAST_DEV_ROWS = 2
"""Cross-validation needs one row to fit to, and one to hold out."""


def gather(runs: list[Run], files: ExternalFiles, metric: str | None, positive: str | None, notify: Notify) -> Pool:
    if not runs and not files.members:
        raise InputError("There is nothing to combine. Name a run, or give --dev-labels and --member.")
    if runs and (files.dev_labels is not None or files.classes is not None or files.kind is not None):
        raise InputError("A run has its own dev labels and label order. Leave out --dev-labels, --classes and --kind.")
    members, left_out = _members_of(runs)
    for run in runs:
        for folder in lost_members(run):
            notify(f"Warning: {folder} is missing, so the ensemble goes without it. {MAKE_AGAIN}")
            left_out.append(LeftOut(name=folder.name, reason="its folder is missing"))
    rows = {split: _rows_of(members, split) for split in SPLITS if any(split in each.splits for each in members)}
    if runs:
        task = runs[0].task
        if files.members or files.test_labels is not None:
            rows = {split: replace(each, texts=runs[0].split(split)) for split, each in rows.items()}
    else:
        task, rows["dev"] = read_labels(files, "dev", None, notify)
    if rows["dev"].labels is None or len(readout_of(task).row_ids(rows["dev"].ids)) < LEAST_DEV_ROWS:
        raise InputError(f"An ensemble needs at least {LEAST_DEV_ROWS} labelled dev rows, and more to be of use.")
    task = kind_of(task).with_metric(task, rows["dev"].labels, metric, positive)
    if not runs:
        favoured = "" if task.positive is None else f" (positive: {task.labels[task.positive]!r})"
        noun = "classes" if kind_of(task).has_classes else "labels"
        notify(f"The {noun} are {listed(task.labels)}{favoured}, and the metric is {task.metric}.")
    if files.answers_file is not None:
        task = replace(task, answers_file=files.answers_file)
    if files.test_labels is not None:
        rows["test"] = readers_of(task).test_labels(files, task, rows.get("test"), notify)

    members += [outputs for kind in MEMBER_KINDS.values() for outputs in kind.in_files(files, task, rows, notify)]
    names = [outputs.origin.name for outputs in members]
    if len(set(names)) < len(names):
        raise InputError(f"Two members are called {max(names, key=names.count)}. Give --member another name.")

    on_dev, test = line_up(members, "dev", rows["dev"], notify), None
    untested = [outputs.origin.name for outputs in members if "test" not in outputs.splits]
    if not untested:
        test = line_up(members, "test", rows.get("test") or _rows_of(members, "test"), notify)
    elif files.test_labels is not None:
        raise InputError(
            f"{untested[0]} has no test logits. Give each member as NAME=DEV_FILE,TEST_FILE, or no --test-labels."
        )
    elif any("test" in outputs.splits or "test" in outputs.fingerprints for outputs in members):
        notify(f"Warning: {untested[0]} has no test logits, so there are no test scores or predictions.")
    origins = [outputs.origin for outputs in members]
    if not runs:
        given, task = task, ensemble_kind(task).without_a_run(task, on_dev.values, np.asarray(on_dev.labels))
        aligned = partial(ensemble_kind(task).aligned, name="", own=given, task=task)
        on_dev, test = aligned(on_dev), test and aligned(test)
    pool = _with_ties(Pool(task, origins, on_dev, test, left_out), runs)
    return screened(pool, objective_of(task), ensemble_kind(task).why_useless, notify)


def _with_ties(pool: Pool, runs: list[Run]) -> Pool:
    row_ids = readout_of(pool.task).row_ids
    ties = {split: Ties.of(runs, split, row_ids(rows.ids)) for split, rows in pool.splits.items()}
    if (~ties["dev"].overlaps).sum() < LEAST_DEV_ROWS:
        raise InputError("Nearly every dev row repeats a train row of one of these runs. Combine fewer runs.")
    return replace(pool, ties=ties)


def _rows_of(members: list[MemberOutputs], split: str) -> Rows:
    """The rows of the first member that has labels for them, or else of the first that has them at all."""
    answering = [outputs for outputs in members if split in outputs.splits]
    first = min(answering, key=lambda outputs: outputs.splits[split].labels is None)
    return Rows(first.splits[split].ids, first.splits[split].labels, first.origin.name)


def _members_of(runs: list[Run]) -> tuple[list[MemberOutputs], list[LeftOut]]:
    """The members of some runs. Those that still wait for their test logits are left out, unless all do."""
    folders = [run.folder.resolve() for run in runs]
    prefixes = [folder.name for folder in folders]
    if len(set(folders)) < len(runs):
        raise InputError(f"The run {max(folders, key=folders.count)} is named twice. Name it once.")
    if len(set(prefixes)) < len(runs):
        prefixes = [f"run{number}" for number in range(1, len(runs) + 1)]
    members = []
    for index, run in enumerate(runs):
        if not (found := [outputs for kind in MEMBER_KINDS.values() for outputs in kind.in_run(run)]):
            if lost := lost_members(run):
                raise DamageError(lost[0], None, MAKE_AGAIN)
            raise InputError(f"{run.folder} has no member yet. Let its search go on until a trial has ended.")
        for outputs in found:
            name = outputs.origin.name if len(runs) == 1 else f"{prefixes[index]}.{outputs.origin.name}"
            aligned = partial(ensemble_kind(runs[0].task).aligned, name=name, own=run.task, task=runs[0].task)
            origin = outputs.origin.model_copy(update={"name": name, "run": index})
            splits = {split: aligned(logits) for split, logits in outputs.splits.items()}
            members.append(replace(outputs, origin=origin, splits=splits))
    waiting = [outputs for outputs in members if "test" in outputs.fingerprints and "test" not in outputs.splits]
    if len(waiting) == len(members):
        return members, []
    reason = "its search has not ended, so it has no test logits yet"
    left_out = [LeftOut(name=each.origin.name, reason=reason) for each in waiting]
    return [each for each in members if each not in waiting], left_out
