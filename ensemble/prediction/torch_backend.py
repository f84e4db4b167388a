"""Running the members that a search stored. This is the only module of the package that loads torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError

from search_spaces.errors import InputError, WorkError
from tune_almen.command import Notify
from tune_almen.data.task import Split
from tune_almen.data.text.readability import unreadable
from tune_almen.data.text.tokenization import tokenize
from tune_almen.metrics import Array
from tune_almen.quick.encoder import at_depth
from tune_almen.quick.ngrams import Vocabulary
from tune_almen.store.members import Member
from tune_almen.training.encoded import Encoded, full_width
from tune_almen.training.linear import Features, Linear
from tune_almen.training.models import load_backbone
from tune_almen.training.pooling import pooling_scorer
from tune_almen.training.scoring import Scorer, best_device, checkpoints_in, free_gpu_memory, saved_scorer
from tune_almen.training.tokenizer import load_tokenizer

Progress = Callable[[int], None] | None
_ROWS_TO_JUDGE = 10
"""In fewer, one odd word could make the text seem unreadable."""


class _EncoderModel(ABC):
    def __init__(self, member: Member, folders: list[Path], device: str | None, notify: Notify) -> None:
        self._info, self._notify, self.device = member.info, notify, device or best_device()
        try:
            torch.empty(1, device=self.device).cpu()
        except (RuntimeError, AssertionError, ImportError):
            raise InputError(f"There is no device {device!r} here. Leave out --device, or use cpu.") from None
        try:
            self._tokenizer = load_tokenizer(folders[0])
        except ImportError as error:
            raise InputError(f"The tokenizer of {self._info.name} needs another package: {error}") from None
        except Exception as error:  # The tokenizers library raises nothing more exact.
            cause = str(error).partition("\n")[0]
            raise InputError(f"The tokenizer in {folders[0]} is damaged ({cause}). Restore it.") from None
        with self._within_memory():
            self._scorers = [self._scorer(folder) for folder in folders]

    @abstractmethod
    def _scorer(self, folder: Path) -> Scorer: ...

    @abstractmethod
    def _logits(self, rows: Encoded, progress: Progress) -> Array: ...

    def logits(self, rows: Split, progress: Progress) -> Array:
        task, setting = self._info.task, self._info.setting
        tokens = tokenize(
            rows, task, self._tokenizer, cleaning=setting.get("cleaning", "none"), template=setting.get("template")
        )
        for warning in unreadable(self._info.name, self._tokenizer, rows) if len(rows) >= _ROWS_TO_JUDGE else ():
            self._notify(warning)
        with self._within_memory():
            logits = self._logits(tokens.cut(setting["max_length"]), progress)
        for scorer in self._scorers:
            while scorer.notes:
                self._notify(f"{self._info.name}: {scorer.notes.pop(0)}")
        return full_width(logits, len(task.labels))

    def close(self) -> None:
        del self._scorers
        free_gpu_memory()

    @contextmanager
    def _within_memory(self) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            raise WorkError(
                f"{self._info.name} ran out of memory on {self.device}. Free some, or try --device cpu."
            ) from error


class FineTunedModel(_EncoderModel):
    def __init__(self, member: Member, device: str | None, notify: Notify) -> None:
        super().__init__(member, checkpoints_in(member.model_folder), device, notify)

    def _scorer(self, folder: Path) -> Scorer:
        return saved_scorer(folder, self.device)

    def _logits(self, rows: Encoded, progress: Progress) -> Array:
        *others, last = self._scorers
        return np.mean([*(scorer.logits(rows) for scorer in others), last.logits(rows, progress)], axis=0)


class ProbeModel(_EncoderModel):
    def __init__(self, member: Member, device: str | None, notify: Notify) -> None:
        super().__init__(member, [member.encoder_folder], device, notify)
        with _undamaged(member):
            self._linear = Linear.load(member.linear_file)

    def _scorer(self, folder: Path) -> Scorer:
        return pooling_scorer(load_backbone(str(folder), outputs=1, seed=0), self.device, "auto")

    def _logits(self, rows: Encoded, progress: Progress) -> Array:
        features = Features.of(self._scorers[0].outputs(rows, progress), rows)
        return self._linear.logits(at_depth(features, self._info.setting["depth"]))


class NgramModel:
    device = "cpu"

    def __init__(self, member: Member) -> None:
        self._task = member.info.task
        with _undamaged(member):
            self._vocabulary, self._linear = Vocabulary.load(member.vocabulary_file), Linear.load(member.linear_file)

    def logits(self, rows: Split, progress: Progress) -> Array:
        logits = self._linear.logits(self._vocabulary.features(rows, self._task))
        if progress is not None:
            progress(len(rows))
        return full_width(logits, len(self._task.labels))

    def close(self) -> None:
        """It holds no device."""


@contextmanager
def _undamaged(member: Member) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"The model in {member.model_folder} is damaged ({error}). Restore it from a copy.") from None
