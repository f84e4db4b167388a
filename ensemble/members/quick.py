"""Quick members: linear models on n-grams, and on a frozen encoder's vectors."""

from ensemble.members.base import LoadedModel
from ensemble.members.stored import MemberFolder
from tune_almen.command import Notify


class Ngrams(MemberFolder):
    def _load(self, device: str | None, notify: Notify) -> LoadedModel:
        from ensemble.prediction.torch_backend import NgramModel

        return NgramModel(self._member)


class Probe(MemberFolder):
    def _load(self, device: str | None, notify: Notify) -> LoadedModel:
        from ensemble.prediction.torch_backend import ProbeModel

        return ProbeModel(self._member, device, notify)
