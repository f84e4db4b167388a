"""Members that a search fine-tuned: stock transformers checkpoints, with their logits beside them."""

from pathlib import Path
from typing import Any

from almen_runtime.command import Notify
from almen_runtime.prediction.models import LoadedModel
from ensemble.members.base import PlainCheckpoint
from ensemble.members.stored import MemberFolder
from ensemble.record import Precision
from tune_almen.store.ensembles import EnsembleFolder


class Checkpoints(MemberFolder):
    """One for each fold. The mean of their logits is the member's."""

    def _load(self, device: str | None, notify: Notify) -> LoadedModel:
        from ensemble.backends.torch_backend import FineTunedModel

        return FineTunedModel(self._member, self._running(device), notify)

    def _convert(self, out: Path, precision: Precision) -> dict[str, Any]:
        from ensemble.backends.graphs import convert_checkpoints

        return convert_checkpoints(self._member, out, precision)


class Checkpoint(Checkpoints):
    def plain_checkpoint(self) -> PlainCheckpoint | None:
        setting = self._member.info.setting
        if self.task.features or setting["windows"] > 1:  # The card's code reads only the start of the text.
            return None
        folder = EnsembleFolder(Path()).member_folder(self._origin.name, self._origin.kind) / "model"
        template = setting.get("template", self.task.template) or ""
        return PlainCheckpoint(folder.as_posix(), setting["max_length"], template, setting.get("cleaning", "none"))
