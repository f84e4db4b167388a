"""Quick members: linear models on n-grams, and on a frozen encoder's vectors."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.prediction.models import LoadedModel, NgramModel
from almen_runtime.prediction.onnx_backend import NGRAMS
from ensemble.members.stored import MemberFolder
from ensemble.record import Precision


def stored_arrays(path: Path, *names: str) -> dict[str, np.ndarray]:
    try:
        stored = load_file(path)
        return {name: stored[name] for name in names}
    except (OSError, SafetensorError, KeyError) as error:
        raise InputError(f"The model in {path.parent} is damaged ({error}). Restore it from a copy.") from None


class Ngrams(MemberFolder):
    def _all_arrays(self) -> dict[str, Any]:
        member = self._member
        return stored_arrays(member.vocabulary_file, "hashes", "idf") | stored_arrays(
            member.linear_file, "weight", "bias"
        )

    def _load(self, device: str | None, notify: Notify) -> LoadedModel:
        return NgramModel(self.task, self._member.info.setting, self._all_arrays())

    def _convert(self, out: Path, precision: Precision) -> dict[str, Any]:
        np.savez(out / NGRAMS, **self._all_arrays())
        return {}


class Probe(MemberFolder):
    def _load(self, device: str | None, notify: Notify) -> LoadedModel:
        from ensemble.backends.torch_backend import ProbeModel

        linear = stored_arrays(self._member.linear_file, "weight", "bias")
        return ProbeModel(self._member, linear, self._running(device), notify)

    def _convert(self, out: Path, precision: Precision) -> dict[str, Any]:
        from ensemble.backends.graphs import convert_probe

        return convert_probe(self._member, stored_arrays(self._member.linear_file, "weight", "bias"), out, precision)
