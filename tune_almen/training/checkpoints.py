"""A fine-tuning's state as one safetensors file."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from almen_runtime.errors import InputError


def state_tensors(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, torch.Tensor]:
    """The live tensors that training changes, by name."""
    tensors = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            tensors[f"weights/{name}"] = parameter.detach()
            tensors |= {f"{key}/{name}": value for key, value in optimizer.state[parameter].items()}
    return tensors


def write_checkpoint(path: Path, tensors: dict[str, torch.Tensor], counters: dict[str, Any]) -> None:
    with os_errors(path):
        save_file(tensors, path, metadata={"counters": json.dumps(counters)})


def read_checkpoint(path: Path, tensors: dict[str, torch.Tensor]) -> dict[str, Any]:
    """Fill `tensors` in place and return the counters. A file that does not fit is refused before any is changed."""
    advice = "Delete it to train this trial from its start."
    try:
        with safe_open(path, framework="pt") as stored:
            names = stored.keys()
            shapes = {name: tuple(stored.get_slice(name).get_shape()) for name in names}
            metadata = stored.metadata() or {}
            if "counters" not in metadata or shapes != {name: tuple(live.shape) for name, live in tensors.items()}:
                raise InputError(f"The checkpoint {path} is of another model, data or forward pass. {advice}")
            for name, live in tensors.items():
                live.copy_(stored.get_tensor(name))
            return json.loads(metadata["counters"])
    except SafetensorError as error:
        raise InputError(f"The checkpoint {path} is damaged ({error}). {advice}") from error


@contextmanager
def os_errors(path: Path) -> Iterator[None]:
    """safetensors and tokenizers report a failed write, a full disk too, with the errno in the text alone."""
    try:
        yield
    except Exception as error:
        if found := re.search(r"(?:os error|code:) (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from error
        raise
