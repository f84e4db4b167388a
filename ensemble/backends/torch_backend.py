"""Running the encoders that a search stored, in torch."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from almen_runtime.arrays import Array
from almen_runtime.command import Notify
from almen_runtime.errors import InputError, WorkError
from almen_runtime.prediction.models import EncoderModel, Progress, Running
from almen_runtime.readout.encoded import Encoded
from almen_runtime.rows.split import Split
from almen_runtime.text.plain_tokenizer import PlainTokenizer
from tune_almen.quick.encoder import probe_inputs
from tune_almen.quick.row_vectors import deepest
from tune_almen.store.members import Member
from tune_almen.training.frozen_store import MemoryStore, current_store, keeping_frozen_outputs
from tune_almen.training.gpus import best_device, tried_gpus
from tune_almen.training.linear import Features, Linear
from tune_almen.training.models import load_backbone
from tune_almen.training.pooling import pooling_scorer
from tune_almen.training.scoring import Scorer, checkpoints_in, free_gpu_memory, saved_scorer
from tune_almen.training.tokenizer import load_tokenizer


def member_tokenizer(name: str, folder: Path) -> Any:
    try:
        tokenizer = load_tokenizer(folder)
    except ImportError as error:
        raise InputError(f"The tokenizer of {name} needs another package: {error}") from None
    except Exception as error:  # The tokenizers library raises nothing more exact.
        cause = str(error).partition("\n")[0]
        raise InputError(f"The tokenizer in {folder} is damaged ({cause}). Restore it.") from None
    return PlainTokenizer.of(tokenizer) if tokenizer.is_fast else tokenizer


class _TorchModel(EncoderModel):
    def __init__(self, member: Member, folders: list[Path], running: Running, notify: Notify) -> None:
        self.device, info = running.device or best_device(), member.info
        for note in () if running.device else tried_gpus().notes:
            notify(note)
        try:
            torch.empty(1, device=self.device).cpu()
        except (RuntimeError, AssertionError, ImportError):
            raise InputError(f"There is no device {self.device!r} here. Leave out --device, or use cpu.") from None
        super().__init__(info.name, info.task, info.setting, member_tokenizer(info.name, folders[0]), notify)
        with self._within_memory():
            self._scorers = [self._scorer(folder, running) for folder in folders]

    @abstractmethod
    def _scorer(self, folder: Path, running: Running) -> Scorer: ...

    def logits_and_vectors(self, rows: Split, progress: Progress) -> tuple[Array, Array | None]:
        with self._within_memory(), torch.inference_mode(self.device == "cpu"):
            outputs = super().logits_and_vectors(rows, progress)
        for scorer in self._scorers:
            while scorer.notes:
                self._notify(f"{self._name}: {scorer.notes.pop(0)}")
        return outputs

    def close(self) -> None:
        del self._scorers
        free_gpu_memory()

    @contextmanager
    def _within_memory(self) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            raise WorkError(
                f"{self._name} ran out of memory on {self.device}. Free some, or try --device cpu."
            ) from error


class FineTunedModel(_TorchModel):
    def __init__(self, member: Member, running: Running, notify: Notify) -> None:
        super().__init__(member, checkpoints_in(member.model_folder), running, notify)

    def _scorer(self, folder: Path, running: Running) -> Scorer:
        return saved_scorer(
            folder, self.device, running.precision, running.forward, self._setting.get("frozen_layers", 0)
        )

    def _outputs(self, rows: Encoded, progress: Progress) -> tuple[Array, None]:
        *others, last = self._scorers
        with keeping_frozen_outputs(current_store.get() or (MemoryStore() if others else None)):
            return np.mean([*(scorer.logits(rows) for scorer in others), last.logits(rows, progress)], axis=0), None


class ProbeModel(_TorchModel):
    def __init__(self, member: Member, linear: dict[str, Array], running: Running, notify: Notify) -> None:
        super().__init__(member, [member.encoder_folder], running, notify)
        self._linear = Linear(**linear)

    def _scorer(self, folder: Path, running: Running) -> Scorer:
        return pooling_scorer(load_backbone(str(folder), outputs=1, seed=0), self.device, running.precision)

    def _outputs(self, rows: Encoded, progress: Progress) -> tuple[Array, Array]:
        features = Features.of(self._scorers[0].outputs(rows, progress), rows)
        return self._linear.logits(probe_inputs(features, self._setting)), deepest(features, self._setting["depth"])
