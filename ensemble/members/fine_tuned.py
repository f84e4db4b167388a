"""Members that a search fine-tuned: stock transformers checkpoints, with their logits beside them."""

import json
from pathlib import Path

from ensemble.kinds import ensemble_kind
from ensemble.members.base import LoadedModel
from ensemble.members.stored import MemberFolder
from tune_almen.command import Notify
from tune_almen.store.ensembles import EnsembleFolder


class Checkpoints(MemberFolder):
    """One for each fold. The mean of their logits is the member's."""

    def _load(self, device: str | None, notify: Notify) -> LoadedModel:
        from ensemble.prediction.torch_backend import FineTunedModel

        return FineTunedModel(self._member, device, notify)


class Checkpoint(Checkpoints):
    def card_example(self) -> str:
        setting = self._member.info.setting
        folder = EnsembleFolder(Path()).member_folder(self._origin.name, self._origin.kind) / "model"
        cut = f'truncation=True, max_length={setting["max_length"]}, return_tensors="pt"'
        return f"""\
## One member in plain transformers

Clean the text and fill in the template as the table says. The outputs are then the member's stored test logits, for \
any row within the max length.

```python
from transformers import AutoModelForSequenceClassification, AutoTokenizer

folder = {json.dumps(folder.as_posix(), ensure_ascii=False)}
tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForSequenceClassification.from_pretrained(folder)
{ensemble_kind(self.task).example(self.task, bool(setting.get("template", self.task.template)), cut)}
```"""
