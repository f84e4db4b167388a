"""Members that a search fine-tuned: stock transformers checkpoints, with their logits beside them."""

from pathlib import Path

from ensemble.members.base import LoadedModel, PlainCheckpoint
from ensemble.members.stored import MemberFolder
from tune_almen.command import Notify
from tune_almen.store.ensembles import EnsembleFolder


class Checkpoints(MemberFolder):
    """One for each fold. The mean of their logits is the member's."""

    def _load(self, device: str | None, notify: Notify) -> LoadedModel:
        from ensemble.prediction.torch_backend import FineTunedModel

        return FineTunedModel(self._member, device, notify)


class Checkpoint(Checkpoints):
    def plain_checkpoint(self) -> PlainCheckpoint:
        setting = self._member.info.setting
        folder = EnsembleFolder(Path()).member_folder(self._origin.name, self._origin.kind) / "model"
        template = setting.get("template", self.task.template) or ""
        return PlainCheckpoint(folder.as_posix(), setting["max_length"], template, setting.get("cleaning", "none"))
