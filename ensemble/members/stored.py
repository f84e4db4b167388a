"""What the members that a search stores have in common: a folder of logits and a model, in a run or an export."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.files.checksums import bytes_in
from almen_runtime.prediction.models import READING, LoadedModel, Running
from almen_runtime.rows.task_info import TaskInfo
from ensemble.kinds import ensemble_kind
from ensemble.members.base import MemberKind, PlainCheckpoint, StoredModel
from ensemble.members.onnx_members import write_onnx_member
from ensemble.members.pool import MemberOutputs
from ensemble.record import Ensemble, Origin, Precision
from search_spaces.schema import with_older_values
from tune_almen.store.ensembles import SPLITS, EnsembleFolder
from tune_almen.store.members import Logits, Member
from tune_almen.store.model_files import check_model
from tune_almen.store.public_copies import public_name
from tune_almen.store.records import DamageError
from tune_almen.store.run import Run


def _reading(setting: dict[str, Any]) -> list[Any]:
    whole = with_older_values("grid", setting)
    return [whole.get(key) for key in (*READING, "depth")]


class MemberFolder(ABC):
    def __init__(self, ensemble: Ensemble, origin: Origin) -> None:
        self._origin, run = origin, ensemble.run_of(origin)
        self._advice = "Fit the ensemble again." if run else "Export the ensemble again."
        export = EnsembleFolder(ensemble.folder)
        member = (
            run.member(str(origin.name_in_run), origin.kind)
            if run
            else export.exported_member(origin.name, origin.kind)
        )
        if member is None:
            raise InputError(f"The member {origin.name} of {ensemble.folder} is gone. {self._advice}")
        self._member, self.task = member, member.info.task
        self._public_backbone = public_name(member.info.backbone, run.revisions if run else None)
        self._check_unchanged(member)
        if not member.model_folder.is_dir():
            keep = "To predict or export, search without --no-weights (search.keep_weights = true)."
            raise InputError(
                f"The member {origin.name} has logits but no model ({member.model_folder} is missing). "
                + (keep if run and not run.keeps_weights else member.mend)
            )
        self._check_read_alike(ensemble.task)
        check_model(member.model_folder, member.mend)

    def _check_read_alike(self, task: TaskInfo) -> None:
        """The member's record and the ensemble's both say how it reads a row, so a change to either shows."""
        info, fitted = self._member.info, self._origin.setting
        own = (info.kind, info.task.kind, _reading(info.setting))
        is_alike = ensemble_kind(task).can_combine(info.task, task)
        if own != (self._origin.kind, task.kind, _reading(fitted)) or not is_alike:
            cause = "it reads a row otherwise than ensemble.json says"
            raise DamageError(self._member.folder / "member.json", cause, f"Restore both from a copy. {self._advice}")

    def _check_unchanged(self, member: Member) -> None:
        """A search that is still running may replace a member at any time, also while it is loaded or copied."""
        origin, info = self._origin, member.info
        digest = info.dev_digest or logits_digest(member.logits("dev"))
        if (info.trial, info.step, digest) != (origin.trial, origin.step, origin.digest):
            raise InputError(f"The member {origin.name} was replaced after the ensemble was fitted. {self._advice}")

    def load(self, device: str | None, notify: Notify) -> LoadedModel:
        model = self._load(device, notify)
        self._check_unchanged(Member.open(self._member.folder))
        return model

    @abstractmethod
    def _load(self, device: str | None, notify: Notify) -> LoadedModel:
        """Import the back end here, since `fit` and `export` do without torch."""

    def export(self, folder: EnsembleFolder) -> None:
        folder.copy_member(self._origin.name, self._member, str(self._origin.digest), self._public_backbone)
        self._check_unchanged(Member.open(self._member.folder))

    def _running(self, device: str | None) -> Running:
        return Running(device, self._origin.precision_setting, self._origin.forward_setting)

    def export_onnx(self, folder: EnsembleFolder, precision: Precision) -> None:
        write_onnx_member(
            folder.onnx_folder(self._origin.name), self._member.info, lambda out: self._convert(out, precision)
        )
        self._check_unchanged(Member.open(self._member.folder))

    @abstractmethod
    def _convert(self, out: Path, precision: Precision) -> dict[str, Any]:
        """As `write_onnx_member` asks."""

    def size(self) -> int:
        return bytes_in(self._member.model_folder)

    def card_cells(self) -> dict[str, str]:
        info, setting = self._member.info, self._member.info.setting
        others = {key: value for key, value in setting.items() if key not in ("max_length", "cleaning", "template")}
        return {
            "kind": info.kind,
            "backbone": self._public_backbone or "-",
            "seed": str(info.seed),
            "max length": str(setting.get("max_length", "-")),
            "cleaning": str(setting.get("cleaning", "none")),
            "template": setting.get("template", self.task.template) or "none",
            "training": ", ".join(f"{key} = {value}" for key, value in {**others, "step": info.step}.items()),
        }

    def plain_checkpoint(self) -> PlainCheckpoint | None:
        return None


@dataclass(frozen=True)
class StoredKind(MemberKind):
    name: str
    folder: type[MemberFolder]

    def in_run(self, run: Run) -> list[MemberOutputs]:
        found = []
        for member in (each for each in run.all_members() if each.info.kind == self.name):
            info = member.info
            # Only a member of an unfinished search may still lack its test logits.
            is_scored = member.has_logits("test") or ("test" in info.fingerprints and run.finished)
            splits = {split: member.logits(split) for split in SPLITS if split == "dev" or is_scored}
            origin = Origin(name_in_run=info.name, digest=logits_digest(splits["dev"]), **vars(info))
            found.append(MemberOutputs(origin, splits, info.fingerprints))
        return found

    def model(self, ensemble: Ensemble, origin: Origin) -> StoredModel:
        return self.folder(ensemble, origin)


def logits_digest(dev: Logits) -> str:
    return hashlib.sha256(np.ascontiguousarray(dev.values, dtype="<f4").tobytes()).hexdigest()[:32]
