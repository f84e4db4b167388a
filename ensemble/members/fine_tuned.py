"""Members that a search fine-tuned: stock transformers checkpoints, with their logits beside them."""

import hashlib
import json
from pathlib import Path

import numpy as np

from ensemble.fitting.record import Ensemble, Origin
from ensemble.kinds import ensemble_kind
from ensemble.members.base import LoadedModel, MemberKind, StoredModel
from ensemble.members.pool import MemberOutputs
from search_spaces.errors import InputError
from tune_almen.command import Notify
from tune_almen.store.ensembles import SPLITS, EnsembleFolder
from tune_almen.store.members import Logits, Member
from tune_almen.store.run import Run


class FineTuned(MemberKind):
    name = "fine-tuned"

    def in_run(self, run: Run) -> list[MemberOutputs]:
        found = []
        for member in run.members():
            info = member.info
            splits = {split: member.logits(split) for split in SPLITS if split == "dev" or member.has_logits(split)}
            origin = Origin(kind=self.name, name_in_run=info.name, digest=_digest(splits["dev"]), **vars(info))
            found.append(MemberOutputs(origin, splits, info.fingerprints))
        return found

    def model(self, ensemble: Ensemble, origin: Origin) -> StoredModel:
        return _Checkpoint(ensemble, origin)


class _Checkpoint:
    def __init__(self, ensemble: Ensemble, origin: Origin) -> None:
        self._origin, run = origin, ensemble.run_of(origin)
        self._advice = "Fit the ensemble again." if run else "Export the ensemble again."
        export = EnsembleFolder(ensemble.folder)
        member = run.member(str(origin.name_in_run)) if run else export.exported_member(origin.name)
        if member is None:
            raise InputError(f"The member {origin.name} of {ensemble.folder} is gone. {self._advice}")
        self._member, self.task = member, member.info.task
        self._check_unchanged(member)
        if not member.model_folder.is_dir():
            raise InputError(
                f"The member {origin.name} has logits but no model ({member.model_folder} is missing). "
                "To predict or export, search without --no-weights (search.keep_weights = true)."
            )

    def _check_unchanged(self, member: Member) -> None:
        """A search that is still running may replace a member at any time, also while it is loaded or copied."""
        origin, info = self._origin, member.info
        if (info.trial, info.step, _digest(member.logits("dev"))) != (origin.trial, origin.step, origin.digest):
            raise InputError(f"The member {origin.name} was replaced after the ensemble was fitted. {self._advice}")

    def load(self, device: str | None, notify: Notify) -> LoadedModel:
        from ensemble.prediction.torch_backend import TorchModel  # `fit` and `export` do without torch.

        model = TorchModel(self._member, device, notify)
        self._check_unchanged(Member.open(self._member.folder))
        return model

    def export(self, folder: EnsembleFolder) -> None:
        self._check_unchanged(folder.copy_member(self._origin.name, self._member))

    def card_cells(self) -> dict[str, str]:
        info, setting = self._member.info, self._member.info.setting
        others = {key: value for key, value in setting.items() if key not in ("max_length", "cleaning", "template")}
        return {
            # A card gets published, and a local path says more about its author than about the model.
            "backbone": Path(info.backbone).name if Path(info.backbone).is_absolute() else info.backbone,
            "seed": str(info.seed),
            "max length": str(setting["max_length"]),
            "cleaning": str(setting.get("cleaning", "none")),
            "template": setting.get("template", self.task.template) or "none",
            "training": ", ".join(f"{key} = {value}" for key, value in {**others, "step": info.step}.items()),
        }

    def card_example(self) -> str:
        setting, folder = self._member.info.setting, EnsembleFolder(Path()).member_folder(self._origin.name) / "model"
        cut = f'truncation=True, max_length={setting["max_length"]}, return_tensors="pt"'
        return f"""\
## One member in plain transformers

Clean the text and fill in the template as the table says. The outputs are then the member's stored logits, for any \
row within the max length.

```python
from transformers import AutoModelForSequenceClassification, AutoTokenizer

folder = {json.dumps(folder.as_posix(), ensure_ascii=False)}
tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForSequenceClassification.from_pretrained(folder)
{ensemble_kind(self.task).example(self.task, bool(setting.get("template", self.task.template)), cut)}
```"""


def _digest(dev: Logits) -> str:
    return hashlib.sha256(np.ascontiguousarray(dev.values, dtype="<f4").tobytes()).hexdigest()[:32]
