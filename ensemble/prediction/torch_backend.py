"""Running a fine-tuned member. This is the only module of the package that loads torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from transformers import AutoTokenizer

from search_spaces.errors import InputError, WorkError
from tune_almen.command import Notify
from tune_almen.data.task import Split
from tune_almen.data.text.tokenization import tokenize
from tune_almen.metrics import Array
from tune_almen.store.members import Member
from tune_almen.training.scoring import best_device, free_gpu_memory, full_width, saved_scorer


class TorchModel:
    def __init__(self, member: Member, device: str | None, notify: Notify) -> None:
        self._info, self._notify, self.device = member.info, notify, device or best_device()
        try:
            torch.empty(1, device=self.device).cpu()
        except (RuntimeError, AssertionError, ImportError):
            raise InputError(f"There is no device {device!r} here. Leave out --device, or use cpu.") from None
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(member.model_folder, trust_remote_code=False)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"The tokenizer in {member.model_folder} is damaged ({cause}). Restore it.") from None
        with self._within_memory():
            self._scorer = saved_scorer(member.model_folder, self.device)

    def logits(self, rows: Split, progress: Callable[[int], None] | None) -> Array:
        task, setting = self._info.task, self._info.setting
        tokens = tokenize(
            rows, task, self._tokenizer, cleaning=setting.get("cleaning", "none"), template=setting.get("template")
        )
        with self._within_memory():
            logits = self._scorer.logits(tokens.cut(setting["max_length"]), progress)
        while self._scorer.notes:
            self._notify(f"{self._info.name}: {self._scorer.notes.pop(0)}")
        return full_width(logits, len(task.labels))

    def close(self) -> None:
        del self._scorer
        free_gpu_memory()

    @contextmanager
    def _within_memory(self) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            raise WorkError(
                f"{self._info.name} ran out of memory on {self.device}. Free some, or try --device cpu."
            ) from error
