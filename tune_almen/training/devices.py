"""What differs between a CPU and a GPU: precision, random state, uploads and running out of memory."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from almen_runtime.errors import InputError
from tune_almen.training.torch_internals import has_avx512_bf16

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# Only CUDA's own allocator has an exception class. The rest are plain RuntimeErrors.
_ALLOCATOR_MESSAGES = ("out of memory", "defaultcpuallocator", "bad_alloc", "_alloc_failed", "cannot allocate memory")
_NARROWEST_IN_BF16 = 256
"""In a narrower encoder, the dense layers are too small a part of a step for bf16 to save time."""


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The type of the matrix products. Weights are always float32."""
    if precision in ("auto", "fast"):
        if device.type == "mps":  # Its mixed precision depends on the version of macOS.
            return torch.float32
        if device.type != "cuda":
            return torch.bfloat16 if precision == "fast" and cpu_has_bf16() else torch.float32
        # Cards before Ampere only emulate bf16, slowly.
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if precision not in _DTYPES:
        raise InputError(f"Unknown precision {precision!r}. Use auto, fast, {', '.join(_DTYPES)}.")
    return _DTYPES[precision]


def training_dtype(precision: str, device: torch.device, width: int) -> torch.dtype:
    """With `auto` a CPU trains in bf16 and scores in float32, so that stored logits are those of plain transformers."""
    return compute_dtype("fast" if precision == "auto" and width >= _NARROWEST_IN_BF16 else precision, device)


@functools.cache
def cpu_has_bf16() -> bool:
    """Without these instructions torch emulates bf16, which is slower than float32."""
    return torch.backends.mkldnn.is_available() and has_avx512_bf16()


@functools.cache
def onednn_can_use(*instructions: str) -> bool:
    """Before 2.11, torch cannot tell which instructions the CPU has."""
    has = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return torch.backends.mkldnn.is_available() and all(map(has.get, instructions))


def cpu_has_int8() -> bool:
    """Without AVX-512 VNNI, torch's product of integers is far slower than that of floats."""
    return onednn_can_use("avx512_vnni")


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    mixed = dtype != torch.float32
    return torch.autocast(device.type, dtype if mixed else None, enabled=mixed)


@contextmanager
def seeded(device: torch.device, *keys: int) -> Iterator[None]:
    """Draw torch's random numbers from `keys` alone, and leave the caller's random state as it was."""
    seed = int(np.random.SeedSequence([key % 2**64 for key in keys]).generate_state(1)[0])
    devices, kind = ([], "cuda") if device.type == "cpu" else ([device], device.type)
    with torch.random.fork_rng(devices, device_type=kind):
        torch.default_generator.manual_seed(seed)
        if device.type == "mps":
            torch.mps.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Hand a small array to the device without waiting for the work that is queued on it."""
    tensor = torch.from_numpy(array)
    if device.type == "mps" and tensor.dtype == torch.float64:  # It has no such type.
        tensor = tensor.float()
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(message in str(error).lower() for message in _ALLOCATOR_MESSAGES)


def too_large(what: str, device: torch.device) -> MemoryError:
    return MemoryError(
        f"{what} does not fit in the memory of {device}. "
        "Use a smaller backbone or max length, run fewer trials at once, or use a device with more memory."
    )


@contextmanager
def must_fit(what: str, device: torch.device) -> Iterator[None]:
    """For work that can't be cut into smaller parts."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise too_large(what, device) from error
        raise
