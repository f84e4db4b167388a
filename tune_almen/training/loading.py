"""Reading a checkpoint with transformers, in float32 and without running any code that it brings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    PreTrainedModel,
)
from transformers.utils import logging as transformers_logging

from almen_runtime.errors import InputError
from almen_runtime.readout.outputs import Level
from tune_almen.training.configs import saved_level, with_padding_id
from tune_almen.training.devices import is_out_of_memory, seeded
from tune_almen.training.targets import answer_in_float32

AUTO_CLASSES: dict[Level, Any] = {
    "sequence": AutoModelForSequenceClassification,
    "token": AutoModelForTokenClassification,
}
# By default transformers takes the checkpoint's own dtype, and may swap in kernels that it fetches from the Hub.
LOADING_OPTIONS = {"dtype": torch.float32, "use_kernels": False}


def load_saved(folder: Path) -> PreTrainedModel:
    """Load a fine-tuned model with the head that it was saved with."""
    model, absent = read_model(str(folder))
    if absent:
        raise InputError(
            f"The model in {folder} lacks weights, or they have the wrong shape: {first_few(absent)}. "
            "Use a member's model folder as the search wrote it."
        )
    if model.config.problem_type == "regression":
        answer_in_float32(model)
    return model


def read_model(source: str, level: Level | None = None) -> tuple[PreTrainedModel, set[str]]:
    """The model, and the names of the weights that the checkpoint could not supply. By default, as it was saved."""
    try:
        with quiet(), seeded(torch.device("cpu"), 0):
            config = with_padding_id(AutoConfig.from_pretrained(source, trust_remote_code=False))
            model, report = AUTO_CLASSES[level or saved_level(config)].from_pretrained(
                source,
                config=config,
                trust_remote_code=False,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **LOADING_OPTIONS,
            )
    except (OSError, ValueError, RuntimeError, SafetensorError, EOFError, UnpicklingError) as error:
        if is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0]
        advice = "Give the Hub name of a text encoder, or a folder written by save_pretrained."
        if not isinstance(error, ValueError) and (Path(source) / "config.json").exists():
            advice = "Its files are damaged or incomplete: download or copy them again."
        raise InputError(f"Cannot load the model {source}: {cause} {advice}") from error
    return model, set(report["missing_keys"]) | {name for name, *_ in report["mismatched_keys"]}


def first_few(names: set[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(sorted(names)[:3]) + more


@contextmanager
def quiet() -> Iterator[None]:
    """transformers warns of the new head, which is intended, and draws a progress bar for each trial."""
    verbosity, bars = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    if bars:
        transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()
