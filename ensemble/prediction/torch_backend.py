"""Running the members' models. This is the only module of the package that loads torch."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress
from transformers import AutoTokenizer

from ensemble.fitting.record import Ensemble, Origin
from ensemble.members.fine_tuned import column_order, fitted_member
from search_spaces.errors import InputError, WorkError
from tune_almen.command import Notify, say
from tune_almen.data.task import Split
from tune_almen.data.text.tokenization import tokenize
from tune_almen.metrics import Array
from tune_almen.training.scoring import best_device, full_width, score_saved

SECONDS_BETWEEN_LINES = 15


def member_logits(ensemble: Ensemble, rows: Split, device: str | None, notify: Notify) -> Array:
    """Needed members by rows by labels. One model is in memory at a time."""
    device = _checked_device(device)
    needed = ensemble.needed
    logits = np.full((len(needed), len(rows), len(ensemble.task.labels)), -np.inf)
    for index, origin in enumerate(needed):
        with _progress(f"{origin.name} ({index + 1} of {len(needed)}, {device})", len(rows), notify) as advance:
            logits[index] = _score(ensemble, origin, rows, device, advance)
    return logits


def _checked_device(name: str | None) -> str:
    if name is None:
        return best_device()
    try:
        torch.empty(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"There is no device {name!r} here. Leave out --device, or use cpu.") from None
    return name


def _score(ensemble: Ensemble, origin: Origin, rows: Split, device: str, advance: Callable[[int], None]) -> Array:
    member = fitted_member(ensemble, origin)
    setting, task = member.info.setting, member.info.task
    try:
        tokenizer = AutoTokenizer.from_pretrained(member.model_folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"The tokenizer in {member.model_folder} is damaged ({cause}). Restore it.") from None
    tokens = tokenize(rows, task, tokenizer, cleaning=setting.get("cleaning", "none"), template=setting.get("template"))
    try:
        scores = score_saved(member.model_folder, tokens.cut(setting["max_length"]), device=device, progress=advance)
    except MemoryError as error:
        raise WorkError(f"{origin.name} ran out of memory on {device}. Free some, or try --device cpu.") from error
    fitted_member(ensemble, origin)  # A live search may have replaced the model while we loaded it.
    if (broken := ~np.isfinite(scores.max(axis=1))).any():
        raise WorkError(f"{origin.name} gave no finite score for the id {rows.ids[broken.argmax()]}. Try --device cpu.")
    return full_width(scores, len(task.labels))[:, column_order(origin.name, task, ensemble.task)]


@contextmanager
def _progress(title: str, total: int, notify: Notify) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and otherwise a plain line now and then."""
    if notify is say and sys.stderr.isatty():
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
            task = bar.add_task(escape(title), total=total)
            yield lambda rows: bar.advance(task, rows)
        return
    done, last_line = 0, time.monotonic()

    def advance(rows: int) -> None:
        nonlocal done, last_line
        done += rows
        if rows and (done == total or time.monotonic() - last_line > SECONDS_BETWEEN_LINES):
            last_line = time.monotonic()
            notify(f"{title}: {done:,} of {total:,} rows")

    yield advance
