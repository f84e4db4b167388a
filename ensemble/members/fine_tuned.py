"""Members that come from runs: reading them for a fit, and finding them again to predict."""

import hashlib
from dataclasses import replace

import numpy as np

from ensemble.fitting.record import Ensemble, LeftOut, Origin
from ensemble.members.pool import MemberOutputs
from search_spaces.errors import InputError
from tune_almen.command import Notify
from tune_almen.data.task import TaskInfo
from tune_almen.metrics import Array
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.members import Logits, Member
from tune_almen.store.run import Run


def read_runs(runs: list[Run], task: TaskInfo) -> tuple[list[MemberOutputs], list[LeftOut]]:
    """The members of some runs. Those that still wait for their test logits are left out, unless all do."""
    folders = [run.folder.resolve() for run in runs]
    prefixes = [folder.name for folder in folders]
    if len(set(folders)) < len(runs):
        raise InputError(f"The run {max(folders, key=folders.count)} is named twice. Name it once.")
    if len(set(prefixes)) < len(runs):
        prefixes = [f"run{number}" for number in range(1, len(runs) + 1)]

    ready: list[MemberOutputs] = []
    waiting: list[MemberOutputs] = []
    for index, run in enumerate(runs):
        members = run.members()
        if not members:
            raise InputError(f"{run.folder} has no member yet. Let its search go on until a trial has ended.")
        for member in members:
            name = member.info.name if len(runs) == 1 else f"{prefixes[index]}.{member.info.name}"
            outputs = _outputs(member, name, index, task)
            (waiting if "test" in outputs.fingerprints and "test" not in outputs.splits else ready).append(outputs)
    if not ready:
        return waiting, []
    reason = "its search has not ended, so it has no test logits yet"
    return ready, [LeftOut(name=outputs.origin.name, reason=reason) for outputs in waiting]


def _outputs(member: Member, name: str, run: int, task: TaskInfo) -> MemberOutputs:
    info = member.info
    stored = {split: member.logits(split) for split in ("dev", "test") if split == "dev" or member.has_logits(split)}
    origin = Origin(
        name=name,
        run=run,
        name_in_run=info.name,
        backbone=info.backbone,
        seed=info.seed,
        trial=info.trial,
        step=info.step,
        setting=info.setting,
        separate=info.separate,
        digest=_digest(stored["dev"]),
    )
    splits = {split: in_label_order(logits, name, info.task, task) for split, logits in stored.items()}
    return MemberOutputs(origin, splits, info.fingerprints)


def column_order(name: str, own: TaskInfo, task: TaskInfo) -> Array:
    """For each of the task's labels, the member's column. Options are positions, whatever they are called."""
    if own.kind == task.kind == "choice" and len(own.labels) == len(task.labels):
        return np.arange(len(task.labels))
    if sorted(own.labels) != sorted(task.labels):
        raise InputError(
            f"{name} has the labels {', '.join(own.labels)}, and the others have {', '.join(task.labels)}. "
            "Combine only members of one task."
        )
    return np.array([own.labels.index(label) for label in task.labels])


def in_label_order(logits: Logits, name: str, own: TaskInfo, task: TaskInfo) -> Logits:
    columns = column_order(name, own, task)
    labels = None if logits.labels is None else np.argsort(columns)[logits.labels]
    return replace(logits, labels=labels, values=logits.values[:, columns])


def _digest(dev: Logits) -> str:
    return hashlib.sha256(np.ascontiguousarray(dev.values, dtype="<f4").tobytes()).hexdigest()[:32]


def fitted_member(ensemble: Ensemble, origin: Origin) -> Member:
    """The member as it was at the fit, with its model, or a refusal."""
    folder = EnsembleFolder(ensemble.folder)
    if origin.name_in_run is None:
        raise InputError(
            f"The member {origin.name} came from another tool's files, so there is no model to run. "
            "Fit without it, or give its answers to the new rows to ensemble.fit as its test file."
        )
    if origin.run is None:
        member, advice = folder.exported_member(origin.name), "Export the ensemble again."
    else:
        try:
            member = folder.run_at(ensemble.runs[origin.run].path).member(origin.name_in_run)
        except InputError as error:
            raise InputError(
                f"The run of {origin.name} cannot be opened: {str(error).partition(', so it')[0]}. "
                f"Put it back where it stood relative to {ensemble.folder}, or fit again."
            ) from None
        advice = "Run ensemble.fit again."
    if member is None:
        raise InputError(f"The member {origin.name} of {ensemble.folder} is gone. {advice}")
    check_unchanged(origin, member, advice)
    if not member.model_folder.is_dir():
        raise InputError(
            f"The member {origin.name} has logits but no model ({member.model_folder} is missing). "
            "To predict or export, search with search.keep_weights = true."
        )
    return member


def check_unchanged(origin: Origin, member: Member, advice: str) -> None:
    now = (member.info.trial, member.info.step, _digest(member.logits("dev")))
    if now != (origin.trial, origin.step, origin.digest):
        raise InputError(f"The member {origin.name} was replaced after the ensemble was fitted. {advice}")


def warn_if_stale(ensemble: Ensemble, notify: Notify) -> None:
    for index in sorted({member.run for member in ensemble.needed if member.run is not None}):
        run = EnsembleFolder(ensemble.folder).run_at(ensemble.runs[index].path)
        if run.members_digest() != ensemble.runs[index].members_digest:
            notify(f"Warning: the members of {run.folder} have changed since the fit. A new fit may do better.")
