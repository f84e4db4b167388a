"""Quick members that may also read a task's features: by a linear term, and the members of trees by those too."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from almen_runtime.command import Notify
from almen_runtime.features.head import FeatureHead
from almen_runtime.features.trees import Trees
from almen_runtime.prediction.models import LoadedModel, WithFeatures
from almen_runtime.prediction.onnx_backend import FEATURES
from ensemble.members.quick import Ngrams, Probe, stored_arrays
from ensemble.members.stored import MemberFolder
from ensemble.record import Precision
from tune_almen.store.members import WITH_TREES


class _WithFeatures(MemberFolder):
    """It stands before the class of the text's model."""

    def _head_arrays(self) -> dict[str, np.ndarray]:
        of_trees = [each.name for each in fields(Trees)] if self._member.info.kind in WITH_TREES.values() else []
        return stored_arrays(self._member.features_file, "weight", "bias", *of_trees)

    def load(self, device: str | None, notify: Notify) -> LoadedModel:
        if not self.task.features:
            return super().load(device, notify)
        head = FeatureHead.of(self.task.features, self._head_arrays())
        return WithFeatures(super().load(device, notify), head)

    def _convert(self, out: Path, precision: Precision) -> dict[str, Any]:
        if self.task.features:
            np.savez(out / FEATURES, allow_pickle=False, **self._head_arrays())
        return super()._convert(out, precision)  # type: ignore[safe-super]


class NgramsWithFeatures(_WithFeatures, Ngrams):
    pass


class ProbeWithFeatures(_WithFeatures, Probe):
    pass
